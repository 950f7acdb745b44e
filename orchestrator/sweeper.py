"""Mends what crashes and lost messages leave, and acts on what is due. Every orchestrator runs one."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from toolq import logs
from toolq.broker.publishers import BrokerUnavailable
from toolq.core.codes import Code
from toolq.core.definition import Policy
from toolq.core.errors import DatabaseUnavailable
from toolq.core.outcome import Effect, Failure
from toolq.core.statuses import PUBLISHED, WaitsFor
from toolq.orchestrator.roll_call import RollCall
from toolq.orchestrator.runtime import Alarm, Runtime, repeat
from toolq.store.calls import attempts, limits
from toolq.store.calls.gates import approval, check
from toolq.store.conversations import files
from toolq.store.engine.store import Store
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import BATCH, Work
from toolq.store.fleet import registry
from toolq.store.fleet.registry import Fleet
from toolq.store.jobs import steps
from toolq.store.openai import unstored
from toolq.store.queries import reads
from toolq.store.telemetry import metrics
from toolq.store.upkeep import sweeps
from toolq.store.upkeep.sweeps import Survey
from toolq.store.work_handlers import WORK_HANDLERS

log = logging.getLogger("toolq.sweeper")

_WORKER_LOST = Failure(
    Code.WORKER_LOST, "The worker stopped answering while it ran the call.", True, effect=Effect.UNKNOWN
)
# Time for a message to reach its queue after the commit, and a worker's claim after leaving it.
_IN_TRANSIT = 3
_TIDY_INTERVAL = 30
_DRAIN_INTERVAL = 5


class Sweeper:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._settings = runtime, runtime.settings
        self._tenants_in_settings = {key.tenant for key in self._settings.keys}
        self._alarm = Alarm()
        self._roll_call = RollCall(runtime.broker, self._settings.lease_seconds)
        self._transitions = {work: each.transition for work, each in WORK_HANDLERS.items()}
        self._transitions[Work.RELEASE_LIMIT] = self._release_limit
        self._set_aside: dict[str, float] = {}
        self._tidied_at = self._reminded_at = self._drained_at = self._unstalled_at = time.monotonic()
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
        for work, keys in survey.pending.items():
            for key in keys:
                self._sweep_row(store, self._transitions[work], key)
        self._give_up_on_workers(store, survey, fleet)
        self._publish_lost(store, survey)
        self._roll_call.take_if_due(store, survey.processes)
        self._remind(store)
        tenants = self._tenants_in_settings | self._runtime.catalog.access.key_tenants
        if len(tenants) > (0 if self._settings.oidc_issuer else 1) or self._settings.oidc_tenant_claim:
            self._count_backlogs(store, survey)
        self._runtime.budgets.refresh(store)
        if time.monotonic() - self._drained_at > _DRAIN_INTERVAL:
            metrics.drain(store)
            unstored.prune(store)
            self._drained_at = time.monotonic()
        if time.monotonic() - self._tidied_at > _TIDY_INTERVAL:
            store.run(sweeps.drop_expired)
            store.run(metrics.drop_old_minutes)
            store.run(files.drop_expired)
            self._tidied_at = time.monotonic()

        more = any(
            len(keys) == BATCH and not self._set_aside.keys() >= set(keys) for keys in survey.pending.values()
        )
        return 0 if more else survey.next_due

    def _release_limit(self, tx: Transaction, name: str) -> None:
        """By the limit that is offered now, which a deploy may have raised since the calls were made."""
        tool = self._runtime.catalog.fleet.tools.get(name)
        limits.release(tx, name, tool.definition.policy if tool else None)

    def _sweep_row(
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
            if self._sweep_row(
                store, attempts.finish, call.id, call.token or "", _WORKER_LOST, taken_over=True
            ):
                with logs.about(job_id=call.job_id, call_id=call.id):
                    log.warning("Took the call back from %s, which is silent.", call.worker)
        for job in survey.orphaned_steps:
            if self._sweep_row(store, steps.take_back, job.id, job.claim):
                with logs.about(job_id=job.id):
                    log.warning("Took the step back from an orchestrator that is silent.")
        for process in survey.dead_processes:
            self._sweep_row(store, registry.leave, process.id, only_if_dead=True)

    def _give_up_on_workers(self, store: Store, survey: Survey, fleet: Fleet) -> None:
        patience = self._settings.unavailable_seconds
        before = survey.now - patience
        groups = {(group.name, group.waits_for) for group in survey.backlog if survey.witnessed}
        for name, waits_for in groups:
            tool = fleet.tools.get(name)
            unserved = name not in survey.served
            if unserved or waits_for == WaitsFor.CHECK:  # a deploy may have removed what a call's check needs
                is_long_gone = not unserved or tool is None or tool.last_seen_at < before
                overdue = sweeps.WAITING_SINCE(
                    name=name, waits_for=waits_for, before=before if is_long_gone else 0
                )
                for call in store.rows(overdue):
                    asked = Policy.from_stored(call["options"] or {})
                    if unserved or (tool and not check.can_run(tool.definition.policy, asked)):
                        self._sweep_row(store, sweeps.give_up_on_worker, call["id"], patience)

    def _remind(self, store: Store) -> None:
        seconds = self._settings.remind_seconds
        if time.monotonic() - self._reminded_at > min(seconds / 4, _TIDY_INTERVAL):
            due = store.rows(approval.TO_REMIND(seconds=seconds))
            for call in due:
                self._sweep_row(store, approval.remind, call["id"], seconds)
            if len(due) < BATCH:
                self._reminded_at = time.monotonic()

    def _publish_lost(self, store: Store, survey: Survey) -> None:
        """A queue is in order, so a call that was published before its next message is not in it."""
        for group in survey.backlog:
            if group.waits_for not in PUBLISHED or group.oldest > survey.now - _IN_TRANSIT:
                continue
            try:
                head = self._runtime.broker.oldest(group.queue)
            except BrokerUnavailable:
                return
            before = min(survey.now, survey.now if head is None else head) - _IN_TRANSIT
            if group.oldest < before and (
                count := store.run(sweeps.publish_again, group.name, group.queue, before)
            ):
                log.warning("Sent %d lost calls of %s again.", count, group.name)

    def _count_backlogs(self, store: Store, survey: Survey) -> None:
        published: Counter[tuple[str, str]] = Counter()
        for group in survey.backlog:
            published[group.tenant, group.name] += group.count if group.waits_for in PUBLISHED else 0
        store.lanes.count(published)
