"""The gate at which a worker runs the tool's check, and works out the values for its hold and caps."""

from toolq.core.definition import Policy
from toolq.core.statuses import WaitsFor
from toolq.store.calls import lifecycle
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction


def passes(tx: Transaction, job: Job, call: Call, *, starting: bool) -> bool:
    if not is_needed(call):
        return True
    lifecycle.publish(tx, job, call, WaitsFor.CHECK)
    return False


def is_needed(call: Call) -> bool:
    return call.policy.checked_by_worker and not call.checked


def can_run(served: Policy, asked: Policy) -> bool:
    """Whether a worker's version of the tool has all that a call needs. In a deploy it may not."""
    needed = served.with_safeguards_of(asked)
    has_the_same = (served.check, served.caps) == (needed.check, needed.caps)
    return has_the_same and needed.once_by in ("arguments", served.once_by)
