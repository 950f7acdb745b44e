"""A call's way from its step to its answer. Each function needs the lock on the call's job."""

from typing import Any

from toolq.broker.messages import Delivery
from toolq.core import jsontext
from toolq.core.outcome import Effect, Failure, Outcome, Success
from toolq.database.sql import Record
from toolq.store.calls import cache, effects, limits
from toolq.store.engine.locks import lock_call
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.tables import AWAITING, FINAL
from toolq.store.engine.transaction import Transaction
from toolq.store.telemetry import facts

UNKNOWN = "It may or may not have taken effect. Do not repeat it: a person has to check."


def admit(tx: Transaction, job: Job, call: Call) -> None:
    """Take a valid call of a worker's tool past its effect, its approval and the cache, to its queue."""
    policy = call.policy
    if call.effect and (held := effects.take(tx, job, call)):
        call.duplicate_of, holder = held
        _follow(tx, job, call, holder)
    elif policy.approval and call.decision is None:
        await_action(tx, job, call, "awaiting_approval")
    elif policy.cache_ttl and (hit := cache.find(tx, job, call, policy.cache_ttl)):
        call.cached = True
        end(tx, job, call, hit)
    else:
        move(tx, job, call, "queued")
        enqueue(tx, call)


def enqueue(tx: Transaction, call: Call) -> None:
    call.queued_at, call.due_at = tx.now, None
    if call.policy.limited:
        call.waits_for = "limit"
        tx.then(limits.release, call.name)
    else:
        call.waits_for, call.published_at = "worker", tx.now
        call.queue = tx.lanes.queue_for(call.tenant, call.name)
        tx.deliveries.append(Delivery(call.queue, call.name, call.id, tx.now))


def await_action(tx: Transaction, job: Job, call: Call, status: str) -> None:
    move(tx, job, call, status)
    call.due_at = tx.now + job.action_timeout


def move(tx: Transaction, job: Job, call: Call, status: str, **told: Any) -> None:
    if change := (status in AWAITING) - (call.status in AWAITING):
        job.awaiting_calls += change
    call.status, call.waits_for, call.due_at = status, None, None
    tx.emit(job, f"tool_call.{status}", call_id=call.id, attempt=len(call.attempts), **told)


def end(tx: Transaction, job: Job, call: Call, outcome: Outcome, *, cancelled: bool = False) -> None:
    """Give the call its outcome, and the model its answer unless the job ended first and gave one."""
    facts.call_ended(tx, call, outcome)
    call.finished_at = tx.now
    if isinstance(outcome, Success):
        call.result, call.error = outcome.value, None
        move(tx, job, call, "completed")
    else:
        call.result, call.error = None, {"code": outcome.code, "message": outcome.message}
        move(tx, job, call, "cancelled" if cancelled else "failed", error=call.error)
    if not call.answered:
        answer(job, call, outcome)

    holds_effect = call.effect is not None and call.duplicate_of is None
    changed_nothing = isinstance(outcome, Failure) and (outcome.effect == Effect.NONE or not call.attempts)
    if isinstance(outcome, Failure):
        call.resolvable = not changed_nothing and (holds_effect or outcome.code == "outcome_unknown")
    if holds_effect:
        (effects.free if changed_nothing else effects.keep)(tx, call)
        tx.then(wake_followers, call.name, call.id)


def answer(job: Job, call: Call, outcome: Outcome) -> None:
    call.answer, call.answered = answer_text(call, outcome), True
    job.open_calls -= 1


def answer_text(call: Call, outcome: Outcome) -> str:
    most = call.policy.max_result_chars
    if isinstance(outcome, Success):
        text = _cut(jsontext.for_model(outcome.value), most)
    else:
        text = jsontext.for_model({"error": outcome.code, "message": _cut(outcome.message, max(most, 2000))})
    if (edited := (call.decision or {}).get("arguments")) is not None:
        return f"A person edited this call's arguments to {jsontext.for_model(edited)}. Its outcome: {text}"
    return text


def settle(tx: Transaction, job: Job) -> None:
    """Bring an open job in line with its calls. This is the join: the last answer makes it ready."""
    if job.final:
        return
    if job.awaiting_calls and job.status != "requires_action":
        assert job.deadline is not None
        job.status, job.time_left, job.deadline = "requires_action", job.deadline - tx.now, None
        tx.emit(job, "job.requires_action")
    elif not job.awaiting_calls and job.status == "requires_action":
        assert job.time_left is not None
        job.status, job.deadline, job.time_left = "in_progress", tx.now + job.time_left, None
        tx.emit(job, "job.in_progress")
    if job.unanswered and not job.open_calls and job.ready_at is None:
        job.ready_at = tx.now


def wake_followers(tx: Transaction, name: str, holder_id: str) -> None:
    for follower in tx.rows(effects.FOLLOWERS(name=name, id=holder_id)):
        tx.then(follow_holder, follower["id"])


def follow_holder(tx: Transaction, call_id: str) -> None:
    """Let a duplicate go on, if the call that it waits for has ended."""
    found = lock_call(tx, call_id)
    if found is None or found[1].waits_for != "duplicate":
        return
    job, call = found
    holder = effects.read_holder(tx, call.duplicate_of or "")
    if holder is None or (holder["status"] == "cancelled" and not holder["attempts"]):
        # That its job was stopped says nothing of this call, which may now hold the effect itself.
        call.duplicate_of = None
        admit(tx, job, call)
    elif holder["status"] in FINAL:
        _follow(tx, job, call, holder)
    settle(tx, job)


def _follow(tx: Transaction, job: Job, call: Call, holder: Record | None) -> None:
    if holder is None:
        names = ", ".join(call.policy.once_per or ())
        message = f"Not run: `{call.name}` happens once for each {names}, and was already asked for this one."
        end(tx, job, call, Failure("duplicate_call", message))
    elif holder["status"] not in FINAL:
        move(tx, job, call, "queued")
        call.waits_for = "duplicate"
    elif holder["status"] == "cancelled":
        end(tx, job, call, Failure("outcome_unknown", f"The same call was stopped while it ran. {UNKNOWN}"))
    else:
        # What really ran is the first call as it was approved, and the model must hear of any edit.
        call.decision = holder["decision"]
        end(tx, job, call, Failure(**holder["error"]) if holder["error"] else Success(holder["result"]))


def _cut(text: str, most: int) -> str:
    return (
        text
        if len(text) <= most
        else f"{text[:most]}\n[Cut: the first {most:,} of {len(text):,} characters.]"
    )
