"""The gate at which a call waits while its tool is paused. `toolq/store/calls/pauses.py` sets the pause."""

from toolq.core.statuses import WaitsFor
from toolq.store.calls import lifecycle
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction


def passes(tx: Transaction, job: Job, call: Call, *, starting: bool) -> bool:
    # A claim reads the pause with the call. Anywhere else that would cost every call a round trip.
    if not (starting and tx.large(call, "is_paused")):
        return True
    lifecycle.wait(tx, job, call, WaitsFor.RESUME)
    return False
