"""Runs many calls in one process, which is replaced if it does not stop one when it is told to."""

from typing import Any

from toolq.core.outcome import Verdict
from toolq.workers.process.protocol import Finished, Ping, Share, Stop
from toolq.workers.recorder import Attempt
from toolq.workers.runners.processes import ToolProcess
from toolq.workers.runners.runner import Runner

_STOP_SECONDS = 3


class SharedRunner(Runner):
    def __init__(self, concurrency: int, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._concurrency = concurrency
        self._process: ToolProcess | None = None
        self._unanswered_pings = 0

    def watch(self, frozen: list[ToolProcess]) -> None:
        super().watch(frozen)
        if (process := self._process) and process.usable and self._running[process]:
            self._unanswered_pings += 1
            process.channel.send(Ping())
            self.advance()

    def _count_slots(self) -> int:
        """Returns 0 while the process's event loop is blocked, so that new calls go to other workers."""
        return self._concurrency if self._process_for_a_call() and self._unanswered_pings < 2 else 0

    def _process_for_a_call(self) -> ToolProcess | None:
        if not (self._process and self._process.usable):
            self._process, self._unanswered_pings = self._take_process(), 0
            if self._process:
                self._process.channel.send(Share())
        return self._process

    def _on_message(self, process: ToolProcess, message: object) -> None:
        if process is self._process:
            self._unanswered_pings = 0
        super()._on_message(process, message)

    def _interrupt(self, process: ToolProcess, attempt: Attempt) -> None:
        process.channel.send(Stop(attempt.token))
        self._loop.call_later(_STOP_SECONDS, self._replace_if_stuck, process, attempt)

    def _replace_if_stuck(self, process: ToolProcess, attempt: Attempt) -> None:
        if attempt.token in self._running.get(process, ()):
            attempt.log(
                "Replacing the shared process, which did not stop a call of %s.", attempt.call.tool.name
            )
            process.kill()

    def _outcome_of(self, process: ToolProcess, attempt: Attempt, finished: Finished) -> Verdict | None:
        return None if attempt.cause else finished.outcome
