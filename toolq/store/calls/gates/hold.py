"""The gate at which a call takes its hold, or becomes a duplicate of a call that is in its way."""

from toolq.core.codes import Code
from toolq.core.outcome import Failure, Success
from toolq.core.statuses import FINAL, CallStatus, WaitsFor, wait_behind
from toolq.store.calls import answers, effects, lifecycle
from toolq.store.calls.effects import Holder
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import Work


def passes(tx: Transaction, job: Job, call: Call, *, starting: bool) -> bool:
    held = effects.find_obstacle(tx, job, call)
    if held is None:
        return True
    if effects.may_have_happened(call):
        # An earlier attempt may have acted, so the call cannot report that it did not run.
        cause = "An earlier attempt did not succeed, and another call now has its effect."
        lifecycle.end(tx, job, call, answers.unknown(cause))
        return False
    if call.effect:
        effects.free(tx, call)  # it may have taken a hold already, which only a holder's end would free
    if call.waits:  # it has waited, so it may have been the holder and have duplicates of its own
        tx.then(Work.UPDATE_DUPLICATES, call.id)
    call.update(duplicate_of=held.call_id)
    if held.holder:
        follow(tx, job, call, held.holder)
    else:
        names = ", ".join(call.policy.once_per or ()) or "effect"
        effect = call.policy.effect or call.name
        message = f"Not run: `{effect}` happens once for each {names}, and was already asked for this one."
        lifecycle.end(tx, job, call, Failure(Code.DUPLICATE_CALL, message))
    return False


def follow(tx: Transaction, job: Job, call: Call, holder: Holder) -> None:
    """Give a duplicate the state of the equal call that runs in its place."""
    if holder.status not in FINAL:
        lifecycle.wait(tx, job, call, wait_behind(holder.waits_for))
        if holder.waits_for == WaitsFor.APPROVAL:
            lifecycle.detach_for_approval(tx, job, call)
        elif holder.waits_for == WaitsFor.SCHEDULED and call.detach_at is not None:
            lifecycle.detach(tx, job, call)
        return
    # The holder ran as it was approved, and the model must hear of any edit.
    call.update(decision=holder.decision)
    if holder.status == CallStatus.CANCELLED:
        lifecycle.end(tx, job, call, answers.unknown("The same call was stopped while it ran."))
    else:
        success = Success(holder.result, files=(holder.details or {}).get("files"))
        lifecycle.end(tx, job, call, Failure(**holder.error) if holder.error else success)
    if holder.resolvable:
        call.update(waits_for=WaitsFor.HOLDERS_SETTLEMENT)
