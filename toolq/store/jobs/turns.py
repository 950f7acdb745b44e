"""A job's turn in its conversation: how it ends, and is taken up again.

Each function here needs the conversation's lock as well as the job's.
"""

from dataclasses import replace

from sqlalchemy import select

from toolq.core.codes import Code
from toolq.core.errors import Refused, not_found
from toolq.core.message import Message
from toolq.core.outcome import Failure
from toolq.core.spec import JobKind, Setup
from toolq.core.statuses import JobStatus
from toolq.database.sql import Arg, Now, Sql
from toolq.store.calls import effects
from toolq.store.calls.routes import ROUTES
from toolq.store.conversations import history, inputs
from toolq.store.engine.locks import calls_of_step, conversation_of, lock_job
from toolq.store.engine.rows import Job
from toolq.store.engine.tables import jobs
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import BATCH, Work
from toolq.store.fleet.specs import spec_of
from toolq.store.jobs import step_log
from toolq.store.jobs.creation import OPEN_IN_CONVERSATION, begin_turn
from toolq.store.telemetry import facts

CANCELLED = Failure(Code.CANCELLED, "The job was cancelled.")

_SUCCESSOR = Sql(
    select(*Job.columns())
    .where(*OPEN_IN_CONVERSATION, jobs.c.turn > Arg("turn"))
    .order_by(jobs.c.turn)
    .limit(1)
    .with_for_update()
)
OVERDUE = Sql(select(jobs.c.id).where(jobs.c.deadline <= Now()).order_by(jobs.c.deadline).limit(BATCH))


def end(
    tx: Transaction,
    job: Job,
    failure: Failure | None = None,
    *,
    is_last: bool = False,
    model: str | None = None,
) -> None:
    """End a job with every call answered, and pass the turn on unless no open job is known to follow it.

    `model` is the one whose failure ends it.
    """
    if job.unanswered:
        cause = failure or Failure(Code.CANCELLED, "The job has ended.")
        waited = [call for call in calls_of_step(tx, job, job.steps) if not call.answered]
        effects.lock(tx, waited)
        for call in waited:
            ROUTES[call.route].cancel(tx, job, call, cause)
        history.append_answers(tx, job, tx.rows(history.answers_of(job)))
    inputs.drain(tx, job)

    if failure is None:
        status, error = JobStatus.COMPLETED, None
    elif failure.code == Code.CANCELLED:
        status, error = JobStatus.CANCELLED, None
    else:
        status, error = JobStatus.FAILED, failure.error
    waited_for, was_asking = job.blocked_by, job.owner is not None
    job.update(error=error, finished_at=tx.now, blocked_by=None, streaks=None)
    job.update(ready_at=None, owner=None, deadline=None, time_left=None)
    tx.move_job(job, status, error=error, step=job.steps + 1)
    if was_asking and failure:
        step_log.add_failure(tx, job, failure, model)
        facts.request_failed(tx, job, failure)
    facts.job_ended(tx, job, failure)
    tx.tell_parent(job)
    if job.detached_calls:
        tx.then(Work.REPORT_OUTCOMES, job.id)

    if not job.turn:
        return
    conversation = conversation_of(tx, job)
    conversation.update(open_jobs=conversation.open_jobs - 1)
    if waited_for is None:
        conversation.update(message_count=job.message_count)
    if conversation.open_jobs and not is_last:
        for record in tx.rows(_SUCCESSOR(key=job.conversation_key, turn=job.turn)):
            successor = tx.load(Job, record)
            if waited_for is None:
                begin_turn(tx, successor)
            else:
                successor.update(blocked_by=waited_for)


def cancel(tx: Transaction, tenant: str, job_id: str) -> None:
    """A job that has already ended stays as it is."""
    stop(tx, _lock_own(tx, tenant, job_id).id)


def stop(tx: Transaction, job_id: str) -> None:
    """Cancel a job on toolq's own account, if it is still open."""
    if (job := lock_job(tx, job_id, with_conversation=True)) and not job.status.final:
        end(tx, job, CANCELLED)


def time_out(tx: Transaction, job_id: str) -> None:
    job = lock_job(tx, job_id, with_conversation=True)
    if job and job.deadline is not None and job.deadline <= tx.now:
        end(tx, job, Failure(Code.TIMEOUT, "The job ran past its `timeout`."))


def retry(tx: Transaction, tenant: str, job_id: str, setup: Setup | None = None) -> None:
    job = _lock_own(tx, tenant, job_id)
    conversation = conversation_of(tx, job)
    if job.root_job_id:
        message = f"It is a sub-agent's job, and its parent has gone on. Retry {job.root_job_id} instead."
        raise Refused(409, "child_job", message)
    if job.status != JobStatus.FAILED or job.error is None:
        raise Refused(409, "not_failed", f"Only a failed job can be retried, and this one is {job.status}.")
    if job.kind == JobKind.DIRECT:
        raise Refused(409, "direct_call", "The job has no model to ask again. Make the call anew instead.")
    if not job.turn:
        raise Refused(409, "not_latest", "It failed before it joined its conversation. Submit a new job.")
    if job.turn != conversation.turns:
        raise Refused(409, "not_latest", "Its conversation has a later job. Submit a new job instead.")
    if job.steps and history.last_role(tx, job) == "assistant":
        # Most providers will not add a message to the model's own.
        history.append(tx, job, Message.prompt(f"Please try again. {job.error['message']}"))
    if setup:
        spec = setup.spec
        if spec.tool_choice != spec_of(tx, job).tool_choice:
            spec = replace(spec, first_step=job.steps)  # so that the next step is forced
        submitted_with = (job.submitted_with or {}) | {"overrides": list(setup.overrides)}
        job.update(**spec.to_columns(), submitted_with=submitted_with)
    job.renew_allowance()
    timeout = spec_of(tx, job).timeout
    job.update(error=None, finished_at=None, model_failures=0)
    job.update(retried_at=tx.now, ready_at=tx.now, deadline=tx.now + timeout)
    conversation.update(open_jobs=conversation.open_jobs + 1)
    tx.move_job(job, JobStatus.QUEUED)


def _lock_own(tx: Transaction, tenant: str, job_id: str) -> Job:
    job = lock_job(tx, job_id, with_conversation=True)
    if job is None or job.tenant != tenant:
        raise not_found("job", job_id)
    return job
