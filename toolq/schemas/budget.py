"""How much CPU time one check may take."""

from time import monotonic, thread_time
from typing import Any

BASE_SECONDS = 1.0
SECONDS_PER_ITEM = 20e-6
MAX_ITEMS = 450_000  # so that no check takes more than ten seconds
_UNCOUNTED_SECONDS = 0.001  # most checks end sooner, and so never read the CPU clock


class OverBudget(Exception):
    """The check has used its time."""


class Budget:
    """A second of this thread's own CPU time, which other load does not use up, and more for a big value."""

    def __init__(self, value: Any = None) -> None:
        self._uncounted = value
        self._cpu_deadline: float | None = None
        self._next_check = monotonic() + _UNCOUNTED_SECONDS

    def check(self) -> None:
        # The CPU clock costs a system call, and never runs ahead of the wall clock, which costs none.
        if monotonic() < self._next_check:
            return
        if self._cpu_deadline is None:
            self._cpu_deadline = thread_time() + BASE_SECONDS
            self._next_check = monotonic() + BASE_SECONDS
            return
        self._cpu_deadline += SECONDS_PER_ITEM * _count_items(self._uncounted)
        self._uncounted = None
        left = self._cpu_deadline - thread_time()
        if left <= 0:
            raise OverBudget
        self._next_check = monotonic() + left


def _count_items(value: Any) -> int:
    count, pending = 0, [value]
    while pending and count < MAX_ITEMS:
        item = pending.pop()
        if isinstance(item, dict | list):
            count += len(item)
            pending.extend(item.values() if isinstance(item, dict) else item)
    return min(count, MAX_ITEMS)
