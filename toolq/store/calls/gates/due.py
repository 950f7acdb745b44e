"""The gate at which a call waits for its time: its tool's `run_at`, or that of its direct request."""

from toolq.core.codes import Code
from toolq.core.outcome import Failure
from toolq.core.spec import JobKind
from toolq.core.statuses import WaitsFor
from toolq.core.times import due_time
from toolq.store.calls import lifecycle
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction


def passes(tx: Transaction, job: Job, call: Call, *, starting: bool) -> bool:
    due = max(_own_time(tx, call) or 0, (job.kind == JobKind.DIRECT and job.run_at) or 0)
    if due <= tx.now:
        return True
    call.update(checked=False)  # so that the check runs again when the call is due
    lifecycle.wait(tx, job, call, WaitsFor.SCHEDULED, until=due)
    if call.detach_at is not None:
        lifecycle.detach(tx, job, call)
    tx.announce("due", due - tx.now)
    return False


class ValidTime:
    """The first gate, so that nobody is asked to approve a call whose time cannot be read."""

    def passes(self, tx: Transaction, job: Job, call: Call, *, starting: bool) -> bool:
        try:
            _own_time(tx, call)
        except ValueError as error:
            lifecycle.end(tx, job, call, Failure(Code.INVALID_ARGUMENTS, f"Not run. {error}"))
            return False
        return True


def _own_time(tx: Transaction, call: Call) -> float | None:
    parameter = call.policy.run_at
    if parameter is None or call.attempts:
        return None
    return due_time(parameter, tx.large(call, "arguments"), tx.now)
