"""Mends what crashes and lost messages leave, and acts on what is due. Every orchestrator runs one."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from toolq import logs
from toolq.broker.publishers import BrokerUnavailable
from toolq.core.errors import DatabaseUnavailable
from toolq.core.outcome import Effect, Failure
from toolq.orchestrator.runtime import Alarm, Runtime, repeat
from toolq.store.calls import attempts, lifecycle, limits
from toolq.store.engine.store import Store
from toolq.store.fleet import registry
from toolq.store.fleet.registry import Fleet
from toolq.store.jobs import steps, turns
from toolq.store.queries import reads
from toolq.store.telemetry import metrics
from toolq.store.upkeep import sweeps
from toolq.store.upkeep.sweeps import Survey

log = logging.getLogger("toolq.sweeper")

_WORKER_LOST = Failure(
    "worker_lost", "The worker stopped answering while it ran the call.", True, effect=Effect.UNKNOWN
)
# Time for a message to reach its queue after the commit, and a worker's claim after leaving it.
_IN_TRANSIT = 3
_TIDY_INTERVAL = 30
_DRAIN_INTERVAL = 5


class Sweeper:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._settings = runtime, runtime.settings
        self._several_tenants = len({key.tenant for key in self._settings.keys}) > 1
        self._alarm = Alarm()
        self._set_aside: dict[str, float] = {}
        self._tidied_at = self._drained_at = self._unstalled_at = time.monotonic()
        runtime.notices.on("due", self._alarm.ring)
        runtime.notices.on("tools", runtime.catalog.invalidate)

    async def run(self) -> None:
        interval = min(registry.beat_interval(self._settings.lease_seconds), 5 * self._runtime.poll_interval)
        await repeat("sweeper", self._sweep_and_set_alarm, self._alarm, interval)

    async def _sweep_and_set_alarm(self) -> None:
        if (delay := await self._runtime.for_sweeper.call(self.sweep)) is not None:
            self._alarm.ring(delay)

    def sweep(self, store: Store) -> float | None:
        """One pass. Gives the time until there is known to be more to do."""
        self._set_aside = {key: until for key, until in self._set_aside.items() if until > time.monotonic()}
        fleet = self._runtime.catalog.refresh()
        if time.monotonic() - self._unstalled_at > self._settings.lease_seconds / 4:
            sweeps.end_stalled_sessions(store, self._settings.lease_seconds)
            self._unstalled_at = time.monotonic()
        survey = sweeps.survey(store, self._settings.lease_seconds)
        self._take_over(store, survey)
        for job in survey.overdue_jobs:
            self._mend(store, turns.time_out, job["id"])
        due = [call for call in survey.due_calls if call["due_at"] <= survey.now]
        for call in due:
            self._mend(store, sweeps.wake_due_call, call["id"])
        for call in survey.forsaken_followers:
            self._mend(store, lifecycle.follow_holder, call["id"])
        for name in {group["name"] for group in survey.backlog if group["waits_for"] == "limit"}:
            tool = fleet.tools.get(name)
            self._mend(store, limits.release, name, tool.definition.policy if tool else None)
        self._give_up_on_workers(store, survey, fleet)
        self._publish_lost(store, survey)
        if self._several_tenants:
            self._count_backlogs(store, survey)
        if time.monotonic() - self._drained_at > _DRAIN_INTERVAL:
            metrics.drain(store)
            self._drained_at = time.monotonic()
        if time.monotonic() - self._tidied_at > _TIDY_INTERVAL:
            store.run(sweeps.drop_expired)
            store.run(metrics.drop_old_minutes)
            self._tidied_at = time.monotonic()

        if sweeps.BATCH in (len(due), len(survey.overdue_jobs)):
            return 0
        return min((call["due_at"] - survey.now for call in survey.due_calls[len(due) :]), default=None)

    def _mend(
        self, store: Store, transition: Callable[..., object], key: str, *args: Any, **kwargs: Any
    ) -> object:
        """Run a transition on one row. A row that is locked or broken must not hold up all the others."""
        if key in self._set_aside:
            return None
        try:
            return store.run(transition, key, *args, **kwargs)
        except Exception as error:
            store.rows(reads.PING())  # which ends the pass if it is the database that has failed
            log.error(
                "Could not sweep %s: %s", key, error, exc_info=not isinstance(error, DatabaseUnavailable)
            )
            self._set_aside[key] = time.monotonic() + self._settings.lease_seconds
            return None

    def _take_over(self, store: Store, survey: Survey) -> None:
        for call in survey.orphaned_attempts:
            if self._mend(store, attempts.finish, call["id"], call["token"], _WORKER_LOST, taken_over=True):
                with logs.about(job_id=call["job_id"], call_id=call["id"]):
                    log.warning("Took the call back from %s, which is silent.", call["worker"])
        for job in survey.orphaned_steps:
            if self._mend(store, steps.give_back, job["id"], job["claim"]):
                with logs.about(job_id=job["id"]):
                    log.warning("Took the step back from an orchestrator that is silent.")
        for process in survey.dead_processes:
            self._mend(store, registry.leave, process["id"], only_if_dead=True)

    def _give_up_on_workers(self, store: Store, survey: Survey, fleet: Fleet) -> None:
        patience = self._settings.unavailable_seconds
        before = survey.now - patience
        for name in {group["name"] for group in survey.backlog} - survey.served if survey.witnessed else ():
            if name not in fleet.tools or fleet.tools[name].last_seen_at < before:
                for call in store.rows(sweeps.WAITING_SINCE(name=name, before=before)):
                    self._mend(store, sweeps.give_up_on_worker, call["id"], patience)

    def _publish_lost(self, store: Store, survey: Survey) -> None:
        """A queue is in order, so a call that was published before its next message is not in it."""
        for group in survey.backlog:
            if group["waits_for"] != "worker" or group["oldest"] > survey.now - _IN_TRANSIT:
                continue
            try:
                head = self._runtime.broker.oldest(group["queue"])
            except BrokerUnavailable:
                return
            before = min(survey.now, survey.now if head is None else head) - _IN_TRANSIT
            if group["oldest"] < before and (
                count := store.run(sweeps.publish_again, group["name"], group["queue"], before)
            ):
                log.warning("Sent %d lost calls of %s again.", count, group["name"])

    def _count_backlogs(self, store: Store, survey: Survey) -> None:
        published: Counter[tuple[str, str]] = Counter()
        for group in survey.backlog:
            published[group["tenant"], group["name"]] += (
                group["count"] if group["waits_for"] == "worker" else 0
            )
        store.lanes.count(published)
