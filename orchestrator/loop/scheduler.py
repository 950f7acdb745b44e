"""Claims ready jobs, has their steps taken side by side, and stores them, many to a commit.

A step's last result makes its job ready again. Ready jobs are claimed from SQL, so there is no
message to lose, and tenants can take turns. A notice only says when to look.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from functools import partial

from toolq import logs
from toolq.core.statuses import FINAL
from toolq.orchestrator.admission.admit import StoreJob
from toolq.orchestrator.loop.capacity import Capacity, Share
from toolq.orchestrator.loop.histories import Histories, History
from toolq.orchestrator.loop.open_step import OpenStep, StepTaker
from toolq.orchestrator.loop.step import Stepper
from toolq.orchestrator.loop.step_text import StepText, pause_between_pieces
from toolq.orchestrator.providers.router import Router
from toolq.orchestrator.runtime import Alarm, Runtime, repeat
from toolq.store.engine.rows import Job
from toolq.store.engine.store import Store
from toolq.store.engine.transaction import Transaction
from toolq.store.fleet import registry
from toolq.store.jobs import claims, steps
from toolq.store.jobs.claims import Claim
from toolq.store.jobs.creation import Submission
from toolq.store.queries import reads

log = logging.getLogger("toolq.loop")

# Each batch stores all that is answered and claims only so many, so a loop that is short of CPU
# takes on little more, and a new tenant's job does not wait behind a thousand open steps.
_BATCH = 32
_SLOW_COMMIT_SECONDS = 1


class Loop:
    def __init__(self, runtime: Runtime, router: Router, concurrency: int) -> None:
        self._runtime, self._concurrency = runtime, concurrency
        self._capacity = Capacity(runtime.settings, self._look_again_if_skipped)
        self._skipped_tenants: list[str] = []
        self._threads = runtime.for_loop
        self._histories = Histories(router.default)
        stepper = Stepper(runtime, router, self._text_pause)
        self._taker = StepTaker(runtime, stepper, self._histories, self._store_with_next_batch)
        self._open: dict[str, dict[int, OpenStep]] = {}
        self._being_accepted: set[str] = set()
        """The new jobs that may be claimed by the commits that accept them."""
        self._batch_room, self._is_behind = 0, True
        self._alarm = Alarm()
        self._in_batch = asyncio.Lock()
        self._after_tenant, self._failed = "", False
        self._answered: list[tuple[steps.Answered, asyncio.Future[bool]]] = []
        self._reconcile_at = self._ready_since = self._full_search_at = 0.0
        self._draining = False
        runtime.notices.on("ready", self._alarm.ring)
        runtime.notices.on("job", self._drop_if_final)
        runtime.notices.on("replay", self._replay_text)
        runtime.notices.on("forget", self._histories.forget)

    async def run(self) -> None:
        self._runtime.claiming_new = self._claiming_new
        await repeat("loop", self._run_batch, self._alarm, self._poll_interval)

    async def run_until_idle(self) -> None:
        """Take steps until no job is ready, in place of `run`."""
        while True:
            was_idle = not self._open  # a step that ends during a batch may leave its job ready
            await self._run_batch()
            if self._open:
                for step in self._steps():
                    step.task.add_done_callback(lambda _: self._alarm.ring())
                await self._alarm.wait(self._runtime.poll_interval)
            elif was_idle:
                return

    def _poll_interval(self) -> float:
        """Longer while it has no claim to check, no failure behind it, and notices to go by."""
        at_rest = not self._open and not self._failed and self._runtime.notices.heard
        return self._runtime.poll_interval * (3 if at_rest else 1)

    async def drain(self, seconds: float) -> None:
        """Take nothing new, let the open steps end, and hand back those that do not."""
        async with self._in_batch:
            self._draining = True
        try:
            while self._being_accepted:
                await asyncio.sleep(0.01)
            if tasks := [step.task for step in self._steps()]:
                await asyncio.wait(tasks, timeout=seconds)
        finally:
            for step in self._steps():
                step.task.cancel()
            self._open.clear()
            async with self._in_batch:
                await self._reconcile()

    async def _run_batch(self) -> None:
        """Store the steps that have been answered, and claim the jobs that are ready."""
        async with self._in_batch:
            if time.monotonic() > self._reconcile_at:
                await self._reconcile()
                await self._move_ready_since()
            room = min(_BATCH, self._free_slots())
            self._is_behind |= not room
            waiting, self._answered = self._answered, []
            if not (room or waiting):
                return
            histories: dict[str, History] = {}
            known = partial(self._copy_history, histories)
            answered, stored = [step for step, _ in waiting], [False] * len(waiting)
            self._skipped_tenants = self._capacity.full_tenants()
            one_by_one, self._failed, self._batch_room = self._failed, True, room
            try:
                if one_by_one:
                    claimed = await self._threads.call(self._claim_one_by_one, room, known)
                    self._alarm.ring()
                else:
                    stored, claimed = await self._complete_and_claim(answered, room, known)
            finally:
                self._batch_room = 0
                for (_, outcome), was_stored in zip(waiting, stored, strict=True):
                    if not outcome.done():
                        outcome.set_result(was_stored)
            self._failed = False
            for claim in claimed:
                self._begin(claim, histories[claim.job.id])
            if room:
                self._pass_turn(claimed[-1].job.tenant if len(claimed) == room else "")

    @contextmanager
    def _claiming_new(self, job_id: str, tenant: str, store_job: StoreJob) -> Iterator[StoreJob]:
        """Have the commit that accepts a job claim it too, unless that would put it before a waiting one."""
        has_room = self._free_slots() > self._batch_room and len(self._being_accepted) < _BATCH
        waits = self._is_behind or tenant in self._skipped_tenants or not self._capacity.has_room_for(tenant)
        if waits or not has_room:
            yield store_job
            return
        claimed: list[Claim] = []
        histories: dict[str, History] = {}

        def store_and_claim(tx: Transaction, asked: Submission) -> str | None:
            claimed.clear()  # an earlier try of this transaction was undone
            accepted = store_job(tx, asked)
            claimed.extend(
                claims.claim_new(tx, self._runtime.id, job_id, partial(self._copy_history, histories))
            )
            return accepted

        self._being_accepted.add(job_id)
        try:
            yield store_and_claim
            for claim in claimed:
                self._begin(claim, histories[job_id])
        finally:
            self._being_accepted.remove(job_id)
            if self._is_behind:
                self._alarm.ring()

    def _free_slots(self) -> int:
        taken = len(self._open) + len(self._being_accepted)
        return 0 if self._draining else max(0, self._concurrency - taken)

    def _copy_history(self, copies: dict[str, History], job: Job) -> int:
        copies[job.id] = self._histories.of(job)
        return copies[job.id].end

    def _complete_and_claim(
        self, answered: list[steps.Answered], room: int, known: claims.Known
    ) -> Awaitable[tuple[list[bool], list[Claim]]]:
        store, owner = self._runtime.store, self._runtime.id
        after, since, skipped = self._after_tenant, self._ready_since, self._skipped_tenants
        return store.on_loop(
            lambda: store.run(steps.complete_and_claim, answered, owner, room, after, known, since, skipped)
        )

    def _begin(self, claim: Claim, history: History) -> None:
        job = claim.job
        text = StepText(self._runtime.notices, job, self._text_pause)
        step = OpenStep(job, Share(self._capacity, job.tenant), text)
        self._open.setdefault(job.id, {})[job.claim] = step
        step.task = asyncio.create_task(self._taker.take(step, history, claim))
        step.task.add_done_callback(partial(self._close, step))

    def _look_again_if_skipped(self) -> None:
        if self._skipped_tenants and not set(self._skipped_tenants) <= set(self._capacity.full_tenants()):
            self._alarm.ring()

    def _claim_one_by_one(self, store: Store, room: int, known: claims.Known) -> list[Claim]:
        """After a batch has failed. If one job was the cause, it must not hold up the others."""
        claimed = []
        ready = claims.READY_IDS(after=self._after_tenant, count=room, since=0, skipped=self._skipped_tenants)
        for job in store.rows(ready):
            try:
                claimed += store.run(claims.claim_alone, self._runtime.id, job["id"], known)
            except Exception as error:
                store.rows(reads.PING())  # which raises if it is the database that has failed
                with logs.about(job_id=job["id"]):
                    log.exception("The job cannot be claimed, and is set aside.")
                store.run(claims.set_aside, job["id"], f"{type(error).__name__}.")
        return claimed

    def _pass_turn(self, after_tenant: str) -> None:
        """After a full batch the next tenant has its turn, and after the last tenant the first."""
        self._is_behind = bool(after_tenant or self._after_tenant)
        if self._is_behind:
            self._alarm.ring()
        self._after_tenant = after_tenant

    def _store_with_next_batch(self, answered: steps.Answered) -> Awaitable[bool]:
        self._answered.append((answered, stored := asyncio.get_running_loop().create_future()))
        self._alarm.ring()
        return stored

    async def _reconcile(self) -> None:
        """Compare this loop's claims with the database's. It never runs during a batch."""
        self._reconcile_at = time.monotonic() + registry.beat_interval(self._runtime.settings.lease_seconds)
        working = {(step.job.id, step.job.claim): step for step in self._steps()}
        found = await self._threads.call(Store.rows, claims.CLAIMED_BY(owner=self._runtime.id))
        stored = {(job["id"], job["claim"]) for job in found}
        for job_id, token in stored - working.keys():
            if job_id not in self._being_accepted and token not in self._open.get(job_id, ()):
                await self._threads.run(steps.give_back, job_id, token)
        for lost in working.keys() - stored:
            if working[lost].asking:
                working[lost].task.cancel()

    async def _move_ready_since(self) -> None:
        """It looks back a little for slow commits, and all the way once a lease, so no job is missed."""
        after = self._ready_since - _SLOW_COMMIT_SECONDS
        if time.monotonic() > self._full_search_at:
            after, self._full_search_at = 0, time.monotonic() + self._runtime.settings.lease_seconds
        query = claims.READY_SINCE(after=after)
        self._ready_since = await self._threads.call(lambda store: store.rows(query)[0])

    def _steps(self) -> list[OpenStep]:
        return [step for by_claim in self._open.values() for step in by_claim.values()]

    def _close(self, step: OpenStep, _: object) -> None:
        step.share.release()
        if not self._free_slots():
            self._alarm.ring()
        by_claim = self._open.get(step.job.id, {})
        by_claim.pop(step.job.claim, None)
        if not by_claim:
            self._open.pop(step.job.id, None)

    def _drop_if_final(self, job_id: str, status: str) -> None:
        """Stop paying for a cancelled job's reply. A notice may be old, so the database decides."""
        if status in FINAL and any(step.asking for step in self._open.get(job_id, {}).values()):
            self._reconcile_at = 0
            self._alarm.ring()

    def _text_pause(self) -> float:
        return pause_between_pieces(self._capacity.streams.used)

    def _replay_text(self, job_id: str, origin: str) -> None:
        for step in self._open.get(job_id, {}).values():
            step.text.replay(is_for_elsewhere=origin != self._runtime.notices.origin)
