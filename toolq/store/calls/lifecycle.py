"""The moves that every call makes, whoever fulfils it. Each needs the lock on the call's job."""

from collections.abc import Callable
from typing import Any

from toolq.core.codes import Code
from toolq.core.outcome import Failure, Outcome, Success
from toolq.core.spec import JobSpec
from toolq.core.statuses import CALL_MOVES, JOB_MOVES, CallStatus, ChildState, JobStatus
from toolq.store import audit
from toolq.store.calls import answers, cache, effects
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import Work
from toolq.store.telemetry import facts


def move(tx: Transaction, job: Job, call: Call, status: CallStatus, **told: Any) -> None:
    assert (call.status, status) in CALL_MOVES, (call.status, status)
    may_have_duplicates = effects.is_holder(call) or call.outcome_is_unknown
    if may_have_duplicates and (status.final or status.awaiting != call.status.awaiting):
        tx.then(Work.UPDATE_DUPLICATES, call.id)
    update_counted(job, call, status=status, waits_for=None, due_at=None, paused=False)
    tx.emit(job, f"tool_call.{status}", call_id=call.id, attempt=len(call.attempts), **told)


def move_job(tx: Transaction, job: Job, status: JobStatus, **told: Any) -> None:
    assert (job.status, status) in JOB_MOVES, (job.status, status)
    job.update(status=status)
    tx.emit(job, f"job.{status}", **told)


def await_action(tx: Transaction, job: Job, call: Call, status: CallStatus) -> None:
    for_approval = status == CallStatus.AWAITING_APPROVAL
    if for_approval and call.detach_at is not None:
        detach(tx, job, call, for_approval=True)
    move(tx, job, call, status, webhook=for_approval)
    call.update(due_at=tx.now + job.action_timeout)


def pause(tx: Transaction, job: Job, call: Call, for_approval: bool) -> None:
    """Stop the job's clock until the call next moves."""
    if for_approval and call.detach_at is not None:
        detach(tx, job, call, for_approval=True)
    update_counted(job, call, paused=True)


def detach(tx: Transaction, job: Job, call: Call, for_approval: bool = False) -> None:
    """Tell the model that the call is pending, so that its job goes on without it."""
    update_counted(job, call, answer=answers.pending(call, for_approval), answered=True, detach_at=None)
    call.update(detached=True, unreported_in=job.conversation_key)
    job.update(detached_calls=job.detached_calls + 1)
    note(tx, job, call, "detached")


def note(tx: Transaction, job: Job, call: Call, news: str, **told: Any) -> None:
    """Emit an event that is no move."""
    tx.emit(job, f"tool_call.{news}", call_id=call.id, attempt=len(call.attempts), status=call.status, **told)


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
    is_resolved = call.status.final and call.resolution  # which has an entry of its own
    if (call.at_most_once or call.effect or call.approval) and not is_resolved:
        is_shared = call.duplicate_of is not None and isinstance(outcome, Success)
        audit.record_call(tx, call, "call.ended", outcome="duplicate" if is_shared else code_of(outcome))
    if call.provisional and call.status.final:
        call.update(provisional=False)
    if isinstance(outcome, Success):
        call.update(finished_at=tx.now, result=outcome.value, error=None)
        move(tx, job, call, CallStatus.COMPLETED)
    else:
        call.update(finished_at=tx.now, result=None, error=outcome.error)
        move(tx, job, call, failed, error=call.error)

    def may_read_on() -> bool:
        return JobSpec.from_stored(tx.large(job, "settings")).reads_results

    if call.unreported_in:
        call.update(report=answers.text_of(call, outcome, may_read_on))
        tx.then(Work.REPORT_OUTCOMES, job.id)
    elif not call.answered or (job.unanswered and job.steps == call.step):
        # An answer that is already in the history stays as it was told.
        answer(job, call, outcome, may_read_on)

    happened = isinstance(outcome, Success) or effects.may_have_happened(call)
    unsure = isinstance(outcome, Failure) and (
        effects.is_holder(call) or outcome.code == Code.OUTCOME_UNKNOWN
    )
    if call.resolvable != (resolvable := happened and unsure):
        call.update(resolvable=resolvable)
    if effects.is_holder(call):
        (effects.keep if happened else effects.free)(tx, call)


def code_of(outcome: Outcome) -> str:
    return CallStatus.COMPLETED if isinstance(outcome, Success) else outcome.code


def answer(job: Job, call: Call, outcome: Outcome, may_read_on: Callable[[], bool] = lambda: False) -> None:
    update_counted(job, call, answer=answers.text_of(call, outcome, may_read_on), answered=True)
    if call.detach_at is not None:
        call.update(detach_at=None)


def update_counted(job: Job, call: Call, **values: Any) -> None:
    """Update a call, and its job's counts of the calls that it waits for."""
    before = _counts(call)
    call.update(**values)
    for name, old, new in zip(_COUNTERS, before, _counts(call), strict=True):
        if old != new:
            job.update(**{name: getattr(job, name) + new - old})


def settle(tx: Transaction, job: Job) -> None:
    """Bring an open job in line with its calls. This is the join: the last answer makes it ready."""
    if job.status.final:
        return
    if bool(job.awaiting_calls) != (job.status == JobStatus.REQUIRES_ACTION):
        move_job(tx, job, JobStatus.REQUIRES_ACTION if job.awaiting_calls else JobStatus.IN_PROGRESS)
    stopped = job.awaiting_calls or job.paused_calls
    if stopped or job.time_left is not None:
        tell_parent(tx, job)
    if stopped and job.deadline is not None:
        job.update(deadline=None, time_left=job.deadline - tx.now)
    elif not stopped and job.time_left is not None:
        job.update(deadline=tx.now + job.time_left, time_left=None)
    if job.unanswered and not job.open_calls and job.ready_at is None:
        if job.driver:
            tx.then(Work.COMPLETE_DIRECT_JOB, job.id)
        else:
            job.update(ready_at=tx.now)


def tell_parent(tx: Transaction, job: Job) -> None:
    """For when a job has used more, ended, or begun or ceased to wait for someone."""
    if job.parent_call_id:
        job.update(has_news=True)
        tx.then(Work.HEAR_FROM_CHILD, job.parent_call_id)


_AWAITING_CHILD = (ChildState.AWAITING_APPROVAL, ChildState.AWAITING_RESULT)
_COUNTERS = ("open_calls", "awaiting_calls", "paused_calls")


def _counts(call: Call) -> tuple[bool, bool, bool]:
    waited_for = not call.answered
    awaiting = call.status.awaiting or call.child_state in _AWAITING_CHILD
    return waited_for, waited_for and awaiting, waited_for and call.paused
