"""A call that a worker runs. It passes its check, its effect, its approval and the cache, to its queue."""

from toolq.broker.messages import Delivery
from toolq.core.codes import Code
from toolq.core.outcome import Failure, Success
from toolq.core.statuses import AWAITING, FINAL, CallStatus, WaitsFor
from toolq.database.sql import Record
from toolq.store.calls import answers, approvals, cache, effects, lifecycle
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import Work


def dispatch(tx: Transaction, job: Job, call: Call) -> None:
    """Take the call as far as it can go. It starts from here again after its check and its approval."""
    policy = call.policy
    if needs_check(call):
        enqueue(tx, job, call)
    elif held := effects.find_obstacle(tx, job, call):
        give_way(tx, job, call, held)
    elif approvals.is_needed(call):
        approvals.ask(tx, job, call)
    elif policy.cache_ttl and (hit := cache.find(tx, job, call, policy.cache_ttl)):
        call.update(cached=True)
        lifecycle.end(tx, job, call, hit)
    else:
        enqueue(tx, job, call)


def give_way(tx: Transaction, job: Job, call: Call, held: effects.Held) -> None:
    """Make the call a duplicate of the one that holds its effect, unless a person has to settle it."""
    if effects.may_have_happened(call) and (call.former_effects or held.holder is None):
        # It cannot be told as not run. Nor can it wait with a hold of its own, for which the other may wait.
        cause = "An earlier attempt did not succeed, and another call now has its effect."
        lifecycle.end(tx, job, call, answers.unknown(cause))
        return
    if call.effect:
        effects.free(tx, call)  # it may have taken a hold already, which only a holder's end would free
    if call.queued_at or call.decision:  # so it may have been the holder, with duplicates of its own
        tx.then(Work.UPDATE_DUPLICATES, call.id)
    call.update(duplicate_of=held.call_id)
    follow(tx, job, call, held.holder)


def must_finish(call: Call) -> bool:
    """Whether stopping the call would turn an outcome that will be known into one that never is."""
    return call.status in (CallStatus.IN_PROGRESS, CallStatus.AWAITING_RESULT) and call.at_most_once


def cancel(tx: Transaction, job: Job, call: Call, cause: Failure) -> None:
    if must_finish(call):
        if not call.answered:
            lifecycle.answer(job, call, answers.unknown(f"{cause.message} The call was running."))
    else:
        # A running attempt stays open until its worker has killed it, and keeps its share of a limit.
        lifecycle.cancel(tx, job, call, cause)


def wake(tx: Transaction, job: Job, call: Call) -> None:
    if call.status == CallStatus.AWAITING_APPROVAL:
        lifecycle.expire(tx, job, call, "approved or rejected it")
    elif call.status == CallStatus.AWAITING_RESULT and call.at_most_once:
        lifecycle.end(
            tx, job, call, answers.unknown(f"No result came within {job.action_timeout:g} seconds.")
        )
    elif call.status == CallStatus.AWAITING_RESULT:
        lifecycle.expire(tx, job, call, "sent its result")
    else:
        publish(tx, call)


def needs_check(call: Call) -> bool:
    return call.policy.checked_by_worker and not call.checked


def enqueue(tx: Transaction, job: Job, call: Call) -> None:
    lifecycle.move(tx, job, call, CallStatus.QUEUED)
    if call.is_approved:  # the job's timeout must not throw away an approval while no worker is there
        lifecycle.pause(tx, job, call, for_approval=False)
    publish(tx, call)


def publish(tx: Transaction, call: Call) -> None:
    call.update(queued_at=tx.now, due_at=None)
    checking = needs_check(call)
    if call.policy.limited and not checking:
        call.update(waits_for=WaitsFor.LIMIT)
        tx.then(Work.RELEASE_LIMIT, call.name)
    else:
        queue = tx.lanes.queue_for(call.tenant, call.name)
        call.update(
            waits_for=WaitsFor.CHECK if checking else WaitsFor.WORKER, queue=queue, published_at=tx.now
        )
        tx.deliveries.append(Delivery(queue, call.name, call.id, tx.now))


def follow(tx: Transaction, job: Job, call: Call, holder: Record | None) -> None:
    """Give a duplicate the state of the call that holds its effect. None is one that it may not share."""
    if holder is None:
        names = ", ".join(call.policy.once_per or ()) or "effect"
        effect = call.policy.effect or call.name
        message = f"Not run: `{effect}` happens once for each {names}, and was already asked for this one."
        lifecycle.end(tx, job, call, Failure(Code.DUPLICATE_CALL, message))
    elif holder["status"] not in FINAL:
        lifecycle.move(tx, job, call, CallStatus.QUEUED)
        call.update(waits_for=WaitsFor.DUPLICATE)
        if holder["status"] in AWAITING:
            lifecycle.pause(tx, job, call, holder["status"] == CallStatus.AWAITING_APPROVAL)
    else:
        # What really ran is the first call as it was approved, and the model must hear of any edit.
        call.update(decision=holder["decision"], provisional=holder["resolvable"])
        if holder["status"] == CallStatus.CANCELLED:
            lifecycle.end(tx, job, call, answers.unknown("The same call was stopped while it ran."))
        else:
            outcome = Failure(**holder["error"]) if holder["error"] else Success(holder["result"])
            lifecycle.end(tx, job, call, outcome)
