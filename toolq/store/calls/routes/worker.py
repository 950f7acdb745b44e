"""A call that a worker runs, once it has passed the gates in `toolq/store/calls/gates/`."""

from toolq.core.outcome import Failure
from toolq.core.statuses import VERIFICATION, CallStatus, WaitsFor
from toolq.store.calls import answers, gates, lifecycle, verification
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction


def dispatch(tx: Transaction, job: Job, call: Call) -> None:
    gates.dispatch(tx, job, call)


def cancel(tx: Transaction, job: Job, call: Call, cause: Failure) -> None:
    if not leave_to_finish(call):
        # A running attempt stays open until its worker has killed it, and keeps its share of a limit.
        lifecycle.cancel(tx, job, call, cause)
    elif not call.answered:
        lifecycle.answer(call, answers.unknown(f"{cause.message} The call was running."))


def wake(tx: Transaction, job: Job, call: Call) -> None:
    if call.waits_for == WaitsFor.TO_VERIFY_AGAIN:
        lifecycle.publish(tx, job, call, WaitsFor.TO_VERIFY)
    elif call.waits_for == WaitsFor.APPROVAL and tx.large(call, "is_paused"):
        call.update(due_at=tx.now + job.action_timeout)  # nothing expires during a pause
    elif call.waits_for == WaitsFor.APPROVAL:
        lifecycle.expire(tx, job, call, "approved or rejected it")
    elif call.waits_for == WaitsFor.DEFERRED and call.at_most_once:
        cause = f"No result came within {job.action_timeout:g} seconds."
        verification.end_or_verify(tx, job, call, answers.unknown(cause))
    elif call.waits_for == WaitsFor.DEFERRED:
        lifecycle.expire(tx, job, call, "sent its result")
    else:
        gates.dispatch(tx, job, call)


def leave_to_finish(call: Call) -> bool:
    """Returns True if a cancel cannot stop the call, because its outcome would then never be known.

    Such a call gets no further attempt.
    """
    has_begun = call.status in (CallStatus.IN_PROGRESS, CallStatus.AWAITING_RESULT)
    if must_finish := (has_begun and call.at_most_once) or call.waits_for in VERIFICATION:
        call.update(attempts=[*call.attempts[:-1], call.attempts[-1] | {"cancelled": True}])
    return must_finish
