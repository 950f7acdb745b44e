"""The gate at which a recent equal call's result answers a call."""

from toolq.store.calls import cache, lifecycle
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction


def passes(tx: Transaction, job: Job, call: Call, *, starting: bool) -> bool:
    lifetime = call.policy.cache_ttl
    # One look-up is enough: a second would cost every miss another round trip.
    if not lifetime or starting or call.attempts or not (hit := cache.find(tx, job, call, lifetime)):
        return True
    call.update(cached=True)
    lifecycle.end(tx, job, call, hit)
    return False
