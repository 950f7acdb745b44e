"""Claims and stores a worker's attempts. Whatever gathers during one commit goes into the next."""

import asyncio
import logging
import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from toolq import logs
from toolq.core.codes import Code
from toolq.core.definition import Policy
from toolq.core.errors import DatabaseUnavailable
from toolq.core.files import File
from toolq.core.outcome import Failure, Progress, Success, Verdict
from toolq.store.calls import attempts
from toolq.store.engine.store import Store
from toolq.threads import Threads
from toolq.workers.files import FileTransfers
from toolq.workers.tasks import Call

log = logging.getLogger("toolq.worker")

_LARGEST_BATCH = 128
# A commit that takes longer may be waiting for one job's lock, so the next does not wait for it.
_SLOW_COMMIT = 0.1
# Calls that began together often end together, so an outcome waits this long to share their commit.
_GATHERING = 0.002


@dataclass(eq=False, slots=True)
class Attempt:
    call: Call
    on_claim: Callable[["Attempt"], None]
    token: str = field(default_factory=lambda: os.urandom(8).hex())
    started: attempts.Started | None = None
    files: dict[str, File] = field(default_factory=dict)
    """Those that its arguments name, until they are sent to its process."""
    claimed_at: float = 0
    timer: asyncio.TimerHandle | None = None
    cause: Failure | None = None
    """Why the worker is stopping it."""
    progress: Progress | None = None
    """The latest progress that is not yet stored."""
    ended: attempts.Ended | None = None

    def log(self, message: str, *arguments: object) -> None:
        job_id = self.started.context.job_id if self.started else ""
        with logs.about(job_id=job_id, call_id=self.call.delivery.call_id):
            log.warning(message, *arguments)


class Recorder:
    CONNECTIONS = 2

    def __init__(self, store: Store, worker_id: str) -> None:
        self._store, self.worker_id = store, worker_id
        self.held: dict[str, Attempt] = {}
        """The attempts by token, from before their claim until their outcome is stored."""
        self.leaving = False
        """Whether the worker is shutting down. The attempts that this ends are retried with no backoff."""
        self.offered: dict[str, Policy] = {}
        """The policies over all live workers, for the tools where they differ from this worker's."""
        self._loop, self._threads = asyncio.get_running_loop(), Threads()
        self._files = FileTransfers(store)
        self._pending: deque[Attempt] = deque()
        self._running = 0
        self._writers: set[asyncio.Task[None]] = set()
        self._progress_writer: asyncio.Task[None] | None = None
        self._commit_began = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def claim(self, call: Call, then: Callable[[Attempt], None]) -> None:
        """Calls `then` after the commit. The attempt's `started` is None if the call needs no attempt."""
        attempt = Attempt(call, then)
        self.held[attempt.token] = attempt
        self._pending.append(attempt)
        self._write_soon()

    def finish(self, attempt: Attempt, outcome: Verdict) -> None:
        assert attempt.started
        job_id = attempt.started.context.job_id
        if isinstance(outcome, Success) and outcome.unstored:
            self._files.save(job_id, outcome, then=partial(self.finish, attempt))
            return
        taken_over = self.leaving and isinstance(outcome, Failure) and outcome.code == Code.WORKER_LOST
        attempt.ended = attempts.Ended(
            attempt.call.delivery.call_id, attempt.token, outcome, taken_over, attempt.progress
        )
        self._pending.append(attempt)
        self._running -= 1
        if not self._running:
            self._write_soon()
        elif len(self._pending) == 1:
            self._loop.call_later(_GATHERING, self._write_soon)

    def note_progress(self, attempt: Attempt, progress: Progress) -> None:
        attempt.progress = progress
        if self._progress_writer is None or self._progress_writer.done():
            self._progress_writer = asyncio.create_task(self._write_progress())

    async def _write_progress(self) -> None:
        """Stores all calls' progress in one commit. What fails goes with the next report, or the outcome."""
        with suppress(DatabaseUnavailable):
            while unsaved := {
                each: each.progress for each in self.held.values() if each.progress and not each.ended
            }:
                latest = {
                    (each.call.delivery.call_id, each.token): progress for each, progress in unsaved.items()
                }
                await self._threads.run(partial(self._store.run, attempts.note_progress, latest))
                for attempt, progress in unsaved.items():
                    if attempt.progress is progress:
                        attempt.progress = None

    def _write_soon(self) -> None:
        if not self._pending:
            return
        if not self._writers:
            self._start_writer()
        elif not self._timer:
            self._timer = self._loop.call_later(_SLOW_COMMIT, self._pass_slow_commit)

    def _pass_slow_commit(self) -> None:
        self._timer = None
        if self._pending and len(self._writers) < self.CONNECTIONS:
            if time.monotonic() - self._commit_began >= _SLOW_COMMIT:
                self._start_writer()
            else:
                self._timer = self._loop.call_later(_SLOW_COMMIT, self._pass_slow_commit)

    def _start_writer(self) -> None:
        self._writers.add(asyncio.create_task(self._write_pending()))

    async def _write_pending(self) -> None:
        try:
            while self._pending:
                count = min(len(self._pending), _LARGEST_BATCH)
                await self._commit_with_retries([self._pending.popleft() for _ in range(count)])
                if len(self._writers) > 1:
                    break  # one writer makes larger batches than two
        finally:
            self._writers = self._writers - {asyncio.current_task()}

    async def _commit_with_retries(self, batch: list[Attempt]) -> None:
        """Try until the database is back. A batch that fails is halved, so that one call spoils no other."""
        parts, pause = deque([batch]), 0.0
        while parts:
            part = parts.popleft()
            try:
                await self._commit(part)
                continue
            except DatabaseUnavailable as error:
                if not pause:
                    log.warning("Waiting for the database: %s", error)
                pause = min(1.0, pause + 0.1)
                await asyncio.sleep(pause)
            except Exception:
                if len(part) == 1:
                    # The sweeper sends the call again, or the check of attempts closes it.
                    log.exception("Call %s could not be claimed or stored.", part[0].call.delivery.call_id)
                    self._after_commit(part[0])
                    continue
            parts += filter(None, [part[: len(part) // 2], part[len(part) // 2 :]])

    async def _commit(self, batch: list[Attempt]) -> None:
        ending, claiming = [each for each in batch if each.ended], [each for each in batch if not each.ended]
        ended = [each.ended for each in ending if each.ended]
        wanted = [
            attempts.ClaimRequest(
                each.call.delivery.call_id, each.call.tool, each.token, self.offered.get(each.call.tool.name)
            )
            for each in claiming
        ]
        self._commit_began = time.monotonic()
        stored, claims = await self._store.on_loop(
            lambda: self._store.run(attempts.finish_and_start, self.worker_id, ended, wanted)
        )
        for attempt, was_open in zip(ending, stored, strict=True):
            if attempt.started and not was_open:
                attempt.log("Attempt %d had already been closed.", attempt.started.context.attempt)
            self._after_commit(attempt)
        for attempt, started in zip(claiming, claims, strict=True):
            attempt.started, attempt.claimed_at = started, time.monotonic()
            self._after_commit(attempt)

    def _after_commit(self, attempt: Attempt) -> None:
        if attempt.started and not attempt.ended:
            self._running += 1
        else:
            del self.held[attempt.token]
            attempt.call.outcome.set_result(attempt.ended.outcome if attempt.ended else None)
        if attempt.ended:
            return
        if attempt.started and attempt.call.tool.policy.takes_files:
            self._files.load(attempt.started, then=partial(self._hand_over, attempt))
        else:
            self._hand_over(attempt, {})

    def _hand_over(self, attempt: Attempt, files: dict[str, File]) -> None:
        attempt.files = files
        try:
            attempt.on_claim(attempt)
        except Exception:  # or its batch would be claimed again, and those that have started run twice
            log.exception("Call %s could not be started.", attempt.call.delivery.call_id)
