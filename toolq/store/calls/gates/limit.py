"""The gate at which a call waits for room under its tool's `max_concurrency` and `rate_limit`.

It must be the last gate, because it counts the attempt that it lets start.
"""

from toolq.core.statuses import WaitsFor
from toolq.store.calls import lifecycle, limits
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import Work

_RECOUNT_SECONDS = 0.25


def passes(tx: Transaction, job: Job, call: Call, *, starting: bool) -> bool:
    if not call.policy.limited:
        return True
    if not starting:
        call.update(queued_at=tx.now)
        tx.then(Work.RELEASE_LIMIT, call.name)
    elif limits.take_room(tx, call):
        # `limits.release` published the call without its job's lock, so that wait is recorded only now.
        call.record_wait("worker", call.published_at or tx.now)
        return True
    else:
        tx.announce("due", _RECOUNT_SECONDS)
    lifecycle.wait(tx, job, call, WaitsFor.LIMIT)
    return False
