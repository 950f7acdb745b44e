"""Starts the work whose time has come: committed submissions, jobs with a `run_at`, and schedules' firings.

Every orchestrator runs one. Each start looks again under a lock, so any number may run at once.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from toolq.core.errors import DatabaseUnavailable, Refused
from toolq.orchestrator.admission.bodies import JobRequest, validated
from toolq.orchestrator.admission.committed import CommittedSubmissions
from toolq.orchestrator.runtime import Alarm, Runtime, repeat
from toolq.store.engine.due import DueRows
from toolq.store.engine.store import Store
from toolq.store.jobs import committed, due, schedules
from toolq.store.queries import reads

log = logging.getLogger("toolq.starter")

# An application's commit sends no notice, so this interval decides how soon its job starts.
_POLL_SECONDS = 0.25
# A pass takes one of the loop's threads, so it is kept short.
_AT_ONCE = 10


class Starter:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._alarm = runtime, Alarm()
        self._set_aside: dict[str, float] = {}
        self._kinds: dict[DueRows, Callable[[str], object]] = {
            committed.DUE: CommittedSubmissions(runtime).admit,
            due.DUE: lambda job_id: runtime.store.run(due.start, job_id),
            schedules.DUE: self._fire,
        }

    async def run(self) -> None:
        await repeat("starter", self._start_and_set_alarm, self._alarm, _POLL_SECONDS)

    async def _start_and_set_alarm(self) -> None:
        if await self._runtime.for_loop.call(self.start_due):
            self._alarm.ring()

    def start_due(self, store: Store) -> bool:
        """Make one pass, and return whether more may be due."""
        self._set_aside = {key: until for key, until in self._set_aside.items() if until > time.monotonic()}
        count, more = _AT_ONCE + len(self._set_aside), False
        found = store.read_all([rows.earliest(count) for rows in self._kinds])
        for (rows, start), keys in zip(self._kinds.items(), found, strict=True):
            if len(keys) == count:
                more, keys = True, [*filter(None, store.rows(rows.first_of_each_owner())), *keys]
            for key in dict.fromkeys(keys):
                if key not in self._set_aside:
                    self._start(store, start, key)
        return more

    def _start(self, store: Store, start: Callable[[str], object], key: str) -> None:
        """A row that is locked or broken must not hold up the others."""
        try:
            start(key)
        except Exception as error:
            store.rows(reads.PING())  # which ends the pass if it is the database that has failed
            is_fault = not isinstance(error, DatabaseUnavailable)
            log.error("Could not start %r: %s", key[:400], error, exc_info=is_fault)
            self._set_aside[key] = time.monotonic() + (
                self._runtime.settings.lease_seconds if is_fault else 1
            )

    def _fire(self, schedule_id: str) -> None:
        runtime = self._runtime
        if not (schedule := runtime.store.first(schedules.READ_IF_DUE(id=schedule_id))):
            return
        with suppress(schedules.Superseded):
            try:
                draft = validated(JobRequest, schedule.job, runtime.settings).draft()
                draft = replace(draft, schedule=schedule.name, run_at=schedule.firing_time)
                runtime.admission.admit(draft, schedule.tenant, partial(schedules.fire, schedule=schedule))
            except Refused as refused:
                runtime.store.run(schedules.skip, schedule, refused)
                log.warning("The schedule %r made no job (%s).", schedule.id, refused.code)
