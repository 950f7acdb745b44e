"""The moves that every call makes, whoever fulfils it. Each needs the lock on the call's job."""

from collections.abc import Callable
from typing import Any

from toolq.broker.messages import Delivery
from toolq.core.codes import Code
from toolq.core.outcome import Failure, Outcome, Success
from toolq.core.statuses import (
    CALL_MOVES,
    NEEDS_A_WORKER,
    OPEN_WAITS,
    VERIFICATION,
    CallStatus,
    WaitsFor,
    wait_behind,
)
from toolq.store import audit
from toolq.store.calls import answers, cache, effects, shares
from toolq.store.conversations import files
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import Work
from toolq.store.fleet.specs import spec_of
from toolq.store.telemetry import facts

# A call that goes from one of these waits to another has nothing new to tell in an event.
_ON_THE_WAY_TO_A_WORKER = (*NEEDS_A_WORKER, *VERIFICATION, WaitsFor.BACKOFF)


def wait(
    tx: Transaction, job: Job, call: Call, reason: WaitsFor, until: float | None = None, **data: Any
) -> None:
    """Begin a wait, which also sets the call's status. At `until`, the call's route wakes it."""
    status, _, shown_as = OPEN_WAITS[reason]
    is_routine = call.waits_for in _ON_THE_WAY_TO_A_WORKER and reason in (
        *_ON_THE_WAY_TO_A_WORKER,
        WaitsFor.VERDICT,
    )
    if not (is_routine or status == call.status == CallStatus.IN_PROGRESS):
        _emit_move(tx, job, call, status, **data)
    if wait_behind(reason) != wait_behind(call.waits_for):
        _tell_duplicates(tx, call)
    call.update(status=status, waits_for=reason, due_at=until)
    call.record_wait(shown_as, tx.now)


def publish(tx: Transaction, job: Job, call: Call, reason: WaitsFor) -> None:
    """Send the call to its tool's queue, for its check or for an attempt."""
    wait(tx, job, call, reason)
    queue = tx.lanes.queue_for(call.tenant, call.name)
    call.update(queue=queue, queued_at=tx.now, published_at=tx.now)
    tx.deliveries.append(Delivery(queue, call.name, call.id, tx.now, call.tenant))


def move(tx: Transaction, job: Job, call: Call, status: CallStatus, **data: Any) -> None:
    """End the call's wait, because an attempt starts or the call has its outcome."""
    _emit_move(tx, job, call, status, **data)
    if status.final:
        _tell_duplicates(tx, call)
    call.update(status=status, waits_for=None, due_at=None)
    call.record_wait(None, tx.now)


def _emit_move(tx: Transaction, job: Job, call: Call, status: CallStatus, **data: Any) -> None:
    assert (call.status, status) in CALL_MOVES, (call.status, status)
    tx.emit(job, f"tool_call.{status}", call_id=call.id, attempt=len(call.attempts), **data)


def _tell_duplicates(tx: Transaction, call: Call) -> None:
    if effects.is_holder(call) or call.outcome_is_unknown:
        tx.then(Work.UPDATE_DUPLICATES, call.id)


def detach_for_approval(tx: Transaction, job: Job, call: Call) -> None:
    """A person may take days, so a call that can be detached does not wait for its `detach_at`."""
    if call.detach_at is not None:
        detach(tx, job, call, for_approval=True)


def detach(tx: Transaction, job: Job, call: Call, for_approval: bool = False) -> None:
    """Tell the model that the call is pending, so that its job goes on without it."""
    call.update(answer=answers.pending(call, for_approval), detach_at=None)
    call.update(detached=True, detached_at=tx.now, unreported_in=job.conversation_key)
    job.update(detached_calls=job.detached_calls + 1)
    note(tx, job, call, "detached")


def note(tx: Transaction, job: Job, call: Call, news: str, **data: Any) -> None:
    """Emit an event that tells of something other than a change of status."""
    tx.emit(job, f"tool_call.{news}", call_id=call.id, attempt=len(call.attempts), status=call.status, **data)


def expire(tx: Transaction, job: Job, call: Call, missing: str) -> None:
    end(tx, job, call, Failure(Code.EXPIRED, f"Nobody {missing} within {job.action_timeout:g} seconds."))


def cancel(tx: Transaction, job: Job, call: Call, cause: Failure) -> None:
    began = call.attempts or call.child_job_id
    what = "The call was stopped before it had a result." if began else "The call was not run."
    end(tx, job, call, Failure(Code.CANCELLED, f"{cause.message} {what}"), CallStatus.CANCELLED)


def end(
    tx: Transaction, job: Job, call: Call, outcome: Outcome, failed: CallStatus = CallStatus.FAILED
) -> None:
    """Give the call its outcome, or a settled one in place of an unknown one."""
    facts.call_ended(tx, job, call, outcome)
    cache.note_change(tx, job, call)
    if not (call.status.final and call.resolution):  # a resolution has an entry of its own
        audit_end(tx, call, outcome)
    if isinstance(outcome, Success):
        call.update(finished_at=tx.now, result=outcome.value, error=None)
        if outcome.files:
            call.update(files=outcome.files)
            files.link(tx, job.conversation_key, outcome.files)  # they may be another call's
        move(tx, job, call, CallStatus.COMPLETED)
    else:
        call.update(finished_at=tx.now, result=None, error=outcome.error)
        move(tx, job, call, failed, error=call.error)

    def may_read_on() -> bool:
        return spec_of(tx, job).reads_results

    if call.unreported_in:
        call.update(report=answers.text_of(call, outcome, may_read_on))
        tx.then(Work.REPORT_OUTCOMES, job.id)
    elif not call.answered or (job.unanswered and job.steps == call.step):
        # An answer that is already in the history stays as it was told.
        answer(call, outcome, may_read_on)

    happened = isinstance(outcome, Success) or effects.may_have_happened(call)
    unsure = isinstance(outcome, Failure) and (
        effects.is_holder(call) or outcome.code == Code.OUTCOME_UNKNOWN
    )
    if happened and unsure:
        call.update(waits_for=WaitsFor.SETTLEMENT)
    if call.reserved_shares:
        effects.lock(tx, [call])
        (shares.keep if happened and not call.duplicate_of else shares.give_back)(tx, call)
    if effects.is_holder(call):
        (effects.keep if happened else effects.free)(tx, call)


def audit_end(tx: Transaction, call: Call, outcome: Outcome, reason: str | None = None) -> None:
    if call.at_most_once or call.effect or call.approval or call.policy.caps:
        is_shared = call.duplicate_of is not None and isinstance(outcome, Success)
        code = "duplicate" if is_shared else code_of(outcome)
        audit.record_call(tx, call, "call.ended", reason=reason, outcome=code)


def code_of(outcome: Outcome) -> str:
    return CallStatus.COMPLETED if isinstance(outcome, Success) else outcome.code


def answer(call: Call, outcome: Outcome, may_read_on: Callable[[], bool] = lambda: False) -> None:
    """Set what the model is told of the call. From then on the call no longer holds up its job."""
    call.update(answer=answers.text_of(call, outcome, may_read_on))
    if call.detach_at is not None:
        call.update(detach_at=None)
