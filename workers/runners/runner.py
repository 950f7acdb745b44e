"""A call's way through a worker: taken from the broker, claimed, run in a tool process, and stored."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from toolq.core.codes import Code
from toolq.core.definition import ToolDefinition
from toolq.core.files import CallFiles
from toolq.core.outcome import Effect, Failure, Verdict
from toolq.workers.consumer import CeleryWorker
from toolq.workers.process.protocol import Finished, Prepared, Progressed, Run
from toolq.workers.recorder import Attempt, Recorder
from toolq.workers.runners.processes import Processes, ToolProcess
from toolq.workers.tasks import Call

log = logging.getLogger("toolq.worker")

PROCESS_ENDED = Failure(
    Code.WORKER_LOST, "The tool's process ended before it had a result.", retry=True, effect=Effect.UNKNOWN
)
_PROCESS_FROZE = Failure(
    Code.WORKER_LOST, "The tool's process froze, and was killed.", retry=True, effect=Effect.UNKNOWN
)
_CALL_ENDED = Failure(
    Code.CANCELLED, "The attempt was stopped, as its call had ended.", effect=Effect.UNKNOWN
)
# A call that has had no slot for so long goes back to its queue, for another worker.
_LONGEST_WAIT = 0.25
# More unclaimed calls would only wait here for the database, while another worker could claim them.
_MOST_UNCLAIMED = 256


class Runner(ABC):
    """A runner lives on the worker's event loop, where no tool runs, so none can delay a timeout."""

    def __init__(
        self,
        tools: Sequence[ToolDefinition],
        celery: CeleryWorker,
        processes: Processes,
        recorder: Recorder,
        requeue: Callable[[list[Call]], None],
    ) -> None:
        self._processes, self._recorder, self._requeue = processes, recorder, requeue
        self._intake = celery.add_intake(tools, self._accept)
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[Call] = deque()
        self._claimed: deque[Attempt] = deque()
        """Claimed attempts that wait for a process, because theirs ended during the claim."""
        self._running: dict[ToolProcess, dict[str, Attempt]] = {}
        self._claiming = self._slots_in_use = 0
        self._stopping = False
        self._wait_timer: asyncio.TimerHandle | None = None

    @abstractmethod
    def _count_slots(self) -> int:
        """How many calls could be running now."""

    @abstractmethod
    def _process_for_a_call(self) -> ToolProcess | None: ...

    @abstractmethod
    def _interrupt(self, process: ToolProcess, attempt: Attempt) -> None: ...

    @abstractmethod
    def _outcome_of(self, process: ToolProcess, attempt: Attempt, finished: Finished) -> Verdict | None:
        """Returns the outcome to store for a finished attempt, or None to store the attempt's `cause`."""

    def _count_lookahead(self) -> int:
        """How many calls to take beyond the free slots."""
        return 0

    def _may_start(self, call: Call) -> bool:
        return True

    def _is_prepared(self, attempt: Attempt) -> bool:
        return True

    def advance(self) -> None:
        """Start what can start, and tell the intake how much room is left."""
        slots = self._count_slots()
        while self._claimed and (process := self._process_for_a_call()):
            self._run(process, self._claimed.popleft())
        while self._slots_in_use < slots and (call := next(filter(self._may_start, self._waiting), None)):
            self._waiting.remove(call)
            self._slots_in_use += 1
            self._claiming += 1
            self._recorder.claim(call, self._on_claim)
        if self._waiting and not self._wait_timer:
            self._wait_timer = self._loop.call_later(_LONGEST_WAIT / 2, self._requeue_stale)
        free = min(slots - self._slots_in_use, _MOST_UNCLAIMED - self._claiming)
        room = free + self._count_lookahead() - len(self._waiting)
        self._intake.set_room(0 if self._stopping else room)

    def stop_taking(self) -> None:
        self._stopping = True
        self._requeue(list(self._waiting))
        self._waiting.clear()
        self.advance()

    def stop_attempts(self, tokens: set[str]) -> None:
        """Stops attempts whose calls have ended or were taken back. An `at_most_once` tool may finish."""
        for process, attempts in list(self._running.items()):
            for attempt in [attempts[token] for token in tokens & attempts.keys()]:
                if attempt.started and not attempt.started.at_most_once:
                    self._stop(process, attempt, _CALL_ENDED)

    def watch(self, frozen: list[ToolProcess]) -> None:
        """Runs at each heartbeat, with the processes that are about to be killed as frozen."""
        for process in frozen:
            for attempt in self._running.get(process, {}).values():
                attempt.cause = attempt.cause or _PROCESS_FROZE

    def _take_process(self) -> ToolProcess | None:
        if not self._processes.fresh:
            return None
        process = self._processes.fresh.popleft()
        process.on_message, process.on_end = (
            partial(self._on_message, process),
            partial(self._on_end, process),
        )
        self._running[process] = {}
        return process

    def _accept(self, call: Call) -> None:
        if self._stopping:
            self._requeue([call])
        else:
            self._waiting.append(call)
        self.advance()

    def _requeue_stale(self) -> None:
        self._wait_timer, stale = None, []
        while self._waiting and time.monotonic() - self._waiting[0].received_at > _LONGEST_WAIT:
            stale.append(self._waiting.popleft())
        self._requeue(stale)
        self.advance()

    def _on_claim(self, attempt: Attempt) -> None:
        self._claiming -= 1
        if attempt.started:
            self._claimed.append(attempt)
        else:
            self._slots_in_use -= 1
        self.advance()

    def _run(self, process: ToolProcess, attempt: Attempt) -> None:
        started, name = attempt.started, attempt.call.tool.name
        assert started is not None
        self._running[process][attempt.token] = attempt
        if self._is_prepared(attempt):  # first, so that it ends even if it cannot be sent
            self._start_clock(process, attempt)
        files, attempt.files = CallFiles(started.context.tenant, started.context.user, attempt.files), {}
        process.channel.send(
            Run(attempt.token, name, started.arguments, started.context, started.span, started.stage, files)
        )

    def _start_clock(self, process: ToolProcess, attempt: Attempt) -> None:
        attempt.timer = self._loop.call_later(
            attempt.call.tool.policy.timeout, self._time_out, process, attempt
        )

    def _time_out(self, process: ToolProcess, attempt: Attempt) -> None:
        message = f"The tool did not finish within {attempt.call.tool.policy.timeout:g} seconds."
        self._stop(process, attempt, Failure(Code.TIMEOUT, message, retry=True, effect=Effect.UNKNOWN))

    def _stop(self, process: ToolProcess, attempt: Attempt, cause: Failure) -> None:
        if not attempt.cause:
            attempt.cause = cause
            self._interrupt(process, attempt)

    def _on_message(self, process: ToolProcess, message: object) -> None:
        attempts = self._running[process]
        match message:
            case Prepared():
                self._start_clock(process, attempts[message.token])
            case Progressed() if message.token in attempts:
                self._recorder.note_progress(attempts[message.token], message.progress)
            case Finished():
                attempt = attempts.pop(message.token)
                attempt.progress = message.progress or attempt.progress
                if message.worn_out and process.usable:
                    log.warning("Replacing tool process %d: %s.", process.pid, message.worn_out)
                    process.retire()
                if not process.usable and not attempts:
                    process.dismiss()
                self._close(attempt, self._outcome_of(process, attempt, message))
        self.advance()

    def _on_end(self, process: ToolProcess) -> None:
        for attempt in self._running.pop(process).values():
            self._close(attempt, None)
        self.advance()

    def _close(self, attempt: Attempt, outcome: Verdict | None) -> None:
        if attempt.timer:
            attempt.timer.cancel()
        if outcome is None:
            outcome = attempt.cause or PROCESS_ENDED
            attempt.log("%s", outcome.message)
        self._slots_in_use -= 1
        self._recorder.finish(attempt, outcome)
