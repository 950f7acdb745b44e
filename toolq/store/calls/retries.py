"""Whether and when a call is tried again after a failure."""

import random
from dataclasses import replace

from toolq.core.outcome import Effect, Failure
from toolq.core.statuses import WaitsFor
from toolq.store.calls import answers, effects, gates, lifecycle
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction

_LONGEST_BACKOFF = 3600


def is_safe(call: Call) -> bool:
    """Whether the tool allows another attempt after those that the call has had."""
    if call.policy.at_most_once:
        return not effects.may_have_happened(call)
    harmless = all(each.get("effect") == Effect.NONE or each.get("own_retry") for each in call.attempts)
    return harmless or call.policy.idempotent


def last_word(call: Call, failure: Failure) -> Failure:
    """Return the failure with which a call ends when it gets no further attempt."""
    if failure.effect == Effect.UNKNOWN and call.at_most_once:
        return answers.unknown(failure.message)
    if failure.effect == Effect.UNKNOWN and failure.retry and not call.policy.idempotent:
        advice = "The call may have taken effect, so check that before you repeat it."
        return replace(failure, message=f"{failure.message.rstrip('.')}. {advice}")
    return failure


def schedule(tx: Transaction, job: Job, call: Call, failure: Failure, failures: int, at_once: bool) -> None:
    """Send the call through the gates again, after a wait that doubles with each of its `failures`."""
    first = call.policy.backoff
    longest = max(first, _LONGEST_BACKOFF)
    delay = 0 if at_once else min(first * 2 ** min(failures - 1, 32), longest) * random.uniform(1, 1.25)
    due = tx.now + delay
    lifecycle.wait(tx, job, call, WaitsFor.BACKOFF, until=due, error=failure.error, retry_at=due)
    if delay:
        tx.announce("due", delay)
    else:
        gates.dispatch(tx, job, call)
