"""The gates that a worker's call passes, in order. A new gate is a module here, and a line in `GATES`."""

from typing import Protocol

from toolq.core.statuses import WaitsFor
from toolq.store.calls import lifecycle
from toolq.store.calls.gates import approval, cache, caps, check, due, hold, limit, pause
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction


class Gate(Protocol):
    def passes(self, tx: Transaction, job: Job, call: Call, *, starting: bool) -> bool:
        """Return True to let the call on. Otherwise make it wait or end it, and return False.

        A gate is asked whenever the call stops waiting, and again with `starting` as a worker claims it for
        an attempt. So a gate that has let a call through must be safe to ask again.
        """


GATES: tuple[Gate, ...] = (due.ValidTime(), check, hold, approval, due, caps, pause, cache, limit)


def dispatch(tx: Transaction, job: Job, call: Call) -> None:
    """Take the call as far as it can go. If it passes every gate, it is published for a worker."""
    if all(gate.passes(tx, job, call, starting=False) for gate in GATES):
        lifecycle.publish(tx, job, call, WaitsFor.WORKER)


def cleared_to_start(tx: Transaction, claimed: list[tuple[Job, Call]]) -> list[tuple[Job, Call]]:
    """Return the calls whose attempts may start in this transaction.

    All of them pass one gate before any meets the next, and they go by their tools' names. That keeps the
    locks which the gates take in one order.
    """
    cleared = sorted(claimed, key=lambda pair: pair[1].name)
    for gate in GATES:
        cleared = [(job, call) for job, call in cleared if gate.passes(tx, job, call, starting=True)]
    return cleared
