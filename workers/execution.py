"""One attempt, in a tool process: claim the call, run the tool, and store the outcome."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import TypeVar

from toolq import logs
from toolq.broker.publishers import open_broker
from toolq.core import jsontext
from toolq.core.errors import DatabaseUnavailable
from toolq.core.outcome import Effect, Failure, Outcome, Success
from toolq.settings import Settings
from toolq.store.calls import attempts
from toolq.store.engine.store import Store
from toolq.workers.slots import Slots, State
from toolq.workers.sources.runnable import Runnable

T = TypeVar("T")
log = logging.getLogger("toolq.worker")


class Executor:
    """Made in each tool process after the fork, since connections do not survive one."""

    def __init__(self, settings: Settings, worker_id: str, slots: Slots) -> None:
        self._settings, self._worker_id, self._slots = settings, worker_id, slots
        self._store = Store(settings.database_url, 1, open_broker(settings.broker_url))
        self._pid, self._slot = os.getpid(), slots.occupy()
        if self._store.tracer:
            self._store.tracer.adopt_other_spans()

    def close(self) -> None:
        self._store.close()

    def execute(self, tool: Runnable, call_id: str) -> Outcome | None:
        """The attempt's outcome, or None if the call did not need one."""
        token = os.urandom(8).hex()
        self._slots.set(self._slot, State(self._pid, token))
        try:
            started = _insist(
                lambda: self._store.run(attempts.start, call_id, tool.definition, self._worker_id, token)
            )
            if started is None:
                return None
            with logs.about(job_id=started.context.job_id, call_id=call_id):
                outcome = self._within_limit(self._run(tool, started, token))
                if not _insist(lambda: self._store.run(attempts.finish, call_id, token, outcome)):
                    log.warning("Attempt %d had already been closed.", started.context.attempt)
            return outcome
        finally:
            self._slots.set(self._slot, State(self._pid))

    def _run(self, tool: Runnable, started: attempts.Started, token: str) -> Outcome:
        if failure := tool.prepare():
            return failure
        timeout = tool.definition.policy.timeout
        self._slots.set(
            self._slot, State(self._pid, token, time.monotonic() + timeout, timeout, started.at_most_once)
        )
        with self._store.tracer.inside(started.span) if self._store.tracer else nullcontext():
            outcome = tool.run(started.arguments, started.context)
        if os.getpid() != self._pid:
            os._exit(0)  # the tool forked, and this copy has no claim
        self._slots.set(self._slot, State(self._pid, token))
        return outcome

    def _within_limit(self, outcome: Outcome) -> Outcome:
        most = self._settings.max_result_bytes
        if isinstance(outcome, Success) and (size := len(jsontext.for_model(outcome.value).encode())) > most:
            message = (
                f"The tool ran, but its result of {size:,} bytes is over TOOLQ_MAX_RESULT_BYTES ({most:,})."
            )
            return Failure("tool_failed", message, effect=Effect.DONE)
        return outcome


def _insist(transition: Callable[[], T]) -> T:
    """Keep trying until the database is back. The slot's token keeps the claim alive meanwhile."""
    pause = 0.0
    while True:
        try:
            return transition()
        except DatabaseUnavailable as error:
            if not pause:
                log.warning("Waiting for the database: %s", error)
            pause = min(1.0, pause + 0.1)
            time.sleep(pause)
