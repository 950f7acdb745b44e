"""Runs each call in a process that it has to itself, and that a timeout or a cancel kills."""

import time
from collections import Counter
from typing import Any

from toolq.core.codes import Code
from toolq.core.outcome import Verdict
from toolq.workers.process.protocol import Finished
from toolq.workers.recorder import Attempt
from toolq.workers.runners.processes import ToolProcess
from toolq.workers.runners.runner import Runner
from toolq.workers.tasks import Call

_QUICK_SECONDS = 0.05
_LOOKAHEAD_PER_SLOT = 3
_LOOKAHEAD_PAST_SUSPECTS = 32
_STRIKES_OF_A_SUSPECT = 2


class IsolatedRunner(Runner):
    def __init__(self, concurrency: int, with_server: frozenset[str], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._concurrency, self._with_server = concurrency, with_server
        self._idle: list[ToolProcess] = []
        self._quick_until = 0.0
        self._strikes: Counter[tuple[str, str | None]] = Counter()
        """By tool and tenant, for the calls that have lost processes since the worker last had them all."""

    def advance(self) -> None:
        if self._strikes and not self._processes.is_short:
            self._strikes.clear()
        super().advance()

    def _may_start(self, call: Call) -> bool:
        """A replacement takes as long as an import, so calls that may lose the last process wait for one."""
        is_suspect = self._strikes[call.tool.name, call.delivery.tenant] >= _STRIKES_OF_A_SUSPECT
        return not is_suspect or self._slots_in_use + 1 < self._count_own() + len(self._processes.fresh)

    def _on_end(self, process: ToolProcess) -> None:
        for attempt in self._running[process].values():
            self._strike(attempt, 1)
        super()._on_end(process)

    def _strike(self, attempt: Attempt, count: int) -> None:
        """A call that the sweeper has sent again has no tenant, and counts as any tenant's."""
        for tenant in {attempt.call.delivery.tenant, None}:
            self._strikes[attempt.call.tool.name, tenant] += count

    def _count_slots(self) -> int:
        return min(self._concurrency, self._count_own() + len(self._processes.fresh))

    def _count_lookahead(self) -> int:
        """Takes extra calls while calls are quick, so that a claim can share the last outcome's commit."""
        if self._strikes and not all(map(self._may_start, self._waiting)):
            return _LOOKAHEAD_PAST_SUSPECTS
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
        if attempt.cause and attempt.cause.code == Code.TIMEOUT:  # The next call is likely to hang too.
            self._strike(attempt, _STRIKES_OF_A_SUSPECT)

    def _outcome_of(self, process: ToolProcess, attempt: Attempt, finished: Finished) -> Verdict | None:
        """Keeps the outcome even if the process was about to be killed, since the tool has done its work."""
        now = time.monotonic()
        self._quick_until = now + _QUICK_SECONDS if now - attempt.claimed_at < _QUICK_SECONDS else 0
        self._idle.append(process)
        return finished.outcome
