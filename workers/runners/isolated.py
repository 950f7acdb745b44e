"""Runs each call in a process that it has to itself, and that a timeout or a cancel kills."""

import time
from typing import Any

from toolq.core.outcome import Verdict
from toolq.workers.process.messages import Finished
from toolq.workers.recorder import Attempt
from toolq.workers.runners.processes import ToolProcess
from toolq.workers.runners.runner import Runner

_QUICK_SECONDS = 0.05
_LOOKAHEAD_PER_SLOT = 3


class IsolatedRunner(Runner):
    def __init__(self, concurrency: int, with_server: frozenset[str], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._concurrency, self._with_server = concurrency, with_server
        self._idle: list[ToolProcess] = []
        self._quick_until = 0.0

    def _count_slots(self) -> int:
        return min(self._concurrency, self._count_own() + len(self._processes.fresh))

    def _count_lookahead(self) -> int:
        """Takes extra calls while calls are quick, so that a claim can share the last outcome's commit."""
        return _LOOKAHEAD_PER_SLOT * self._concurrency if time.monotonic() < self._quick_until else 0

    def _count_own(self) -> int:
        return sum(process.usable for process in self._running)

    def _process_for_a_call(self) -> ToolProcess | None:
        while self._idle:
            if (process := self._idle.pop()).usable:
                return process
        return self._take_process() if self._count_own() < self._concurrency else None

    def _is_prepared(self, attempt: Attempt) -> bool:
        return attempt.call.tool.name not in self._with_server

    def _interrupt(self, process: ToolProcess, attempt: Attempt) -> None:
        process.kill()

    def _outcome_of(self, process: ToolProcess, attempt: Attempt, finished: Finished) -> Verdict | None:
        """Keeps the outcome even if the process was about to be killed, since the tool has done its work."""
        now = time.monotonic()
        self._quick_until = now + _QUICK_SECONDS if now - attempt.claimed_at < _QUICK_SECONDS else 0
        self._idle.append(process)
        return finished.outcome
