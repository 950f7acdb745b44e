"""A job's turn in its conversation: how it begins, ends, and is taken up again."""

from typing import Any

from sqlalchemy import select, update

from toolq.core.errors import Refused, not_found
from toolq.core.outcome import Effect, Failure
from toolq.database.sql import Arg, Record, Sql, arguments_for
from toolq.store.calls import lifecycle
from toolq.store.engine import tables
from toolq.store.engine.locks import CALL_STATE, JOB_STATE, lock_job_and_conversation
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.tables import conversations, jobs
from toolq.store.engine.transaction import Transaction
from toolq.store.jobs import history
from toolq.store.telemetry import facts

_SAVE_CONVERSATION = Sql(
    update(conversations)
    .where(conversations.c.key == Arg("key"))
    .values(arguments_for(conversations, "turns", "open_jobs", "message_count"))
)
_open = (jobs.c.conversation_key == Arg("key"), jobs.c.finished_at.is_(None))
OPEN_JOBS = Sql(select(*JOB_STATE).where(*_open).order_by(jobs.c.turn).with_for_update())
LAST_OPEN_JOB = Sql(select(jobs.c.id).where(*_open).order_by(jobs.c.turn.desc()).limit(1))
_SUCCESSOR = Sql(
    select(*JOB_STATE, jobs.c.input)
    .where(*_open, jobs.c.turn > Arg("turn"))
    .order_by(jobs.c.turn)
    .limit(1)
    .with_for_update()
)
_CALLS_OF_STEP = Sql(
    select(*CALL_STATE)
    .where(tables.calls.c.job_id == Arg("job_id"), tables.calls.c.step == Arg("step"))
    .order_by(tables.calls.c.position)
)
_SETTINGS = Sql(select(jobs.c.settings).where(jobs.c.id == Arg("id")))

CANCELLED = Failure("cancelled", "The job was cancelled.")


def save_conversation(tx: Transaction, conversation: Record) -> None:
    tx.write(_SAVE_CONVERSATION(**conversation))


def begin_turn(tx: Transaction, job: Job, conversation: Record, given: list[dict[str, Any]]) -> None:
    """The input joins the history, the clock starts, and a loop may take the first step."""
    job.message_count = job.turn_start = conversation["message_count"]
    for message in given:
        if message["role"] == "user":
            job.turn_start = job.message_count
        history.append(tx, job, message)
    assert job.time_left is not None
    job.blocked_by = job.input = None
    job.ready_at, job.deadline, job.time_left = tx.now, tx.now + job.time_left, None


def end(tx: Transaction, job: Job, conversation: Record, failure: Failure | None = None) -> None:
    """End a job with every call answered, and pass the turn on. Needs the conversation's lock too."""
    if job.unanswered:
        _stop_calls(tx, job, failure or Failure("cancelled", "The job has ended."))
        history.append_answers(tx, job, tx.rows(history.answers_of(job)))
    job.status = "completed" if failure is None else "cancelled" if failure.code == "cancelled" else "failed"
    job.error = (
        {"code": failure.code, "message": failure.message} if failure and job.status == "failed" else None
    )
    waited_for, was_asking = job.blocked_by, job.owner is not None
    job.finished_at = tx.now
    job.ready_at = job.owner = job.deadline = job.time_left = job.blocked_by = job.streaks = None
    asked_at = job.claimed_at if was_asking else None
    tx.emit(job, f"job.{job.status}", error=job.error, step=job.steps + 1, started_at=asked_at)
    if was_asking and failure:
        facts.request_ended(tx, job, failure)
    facts.job_ended(tx, job, failure)

    conversation["open_jobs"] -= 1
    if waited_for is None:
        conversation["message_count"] = job.message_count
    save_conversation(tx, conversation)
    if conversation["open_jobs"]:
        for record in tx.rows(_SUCCESSOR(key=job.conversation_key, turn=job.turn)):
            successor = tx.load(Job, record)
            if waited_for is None:
                begin_turn(tx, successor, conversation, successor.input or [])
            else:
                successor.blocked_by = waited_for


def cancel(tx: Transaction, tenant: str, job_id: str) -> None:
    """A job that has already ended stays as it is."""
    job, conversation = _lock_own(tx, tenant, job_id)
    if not job.final:
        end(tx, job, conversation, CANCELLED)


def time_out(tx: Transaction, job_id: str) -> None:
    if (found := lock_job_and_conversation(tx, job_id)) and (found[0].deadline or tx.now + 1) <= tx.now:
        end(tx, *found, Failure("timeout", "The job ran past its `timeout`."))


def retry(tx: Transaction, tenant: str, job_id: str) -> None:
    job, conversation = _lock_own(tx, tenant, job_id)
    if job.status != "failed" or job.error is None:
        raise Refused(409, "not_failed", f"Only a failed job can be retried, and this one is {job.status}.")
    if job.turn != conversation["turns"]:
        raise Refused(409, "not_latest", "Its conversation has a later job. Submit a new job instead.")
    [stored], last = tx.read(_SETTINGS(id=job.id), history.messages_since(job, job.message_count - 1))
    if job.steps and last[0]["message"]["role"] == "assistant":
        # Most providers will not add a message to the model's own.
        history.append(tx, job, {"role": "user", "content": f"Please try again. {job.error['message']}"})
    job.retried_at = tx.now
    job.spent = {"steps": job.steps, "calls": job.call_count, "tokens": job.input_tokens + job.output_tokens}
    job.status, job.error, job.finished_at, job.repairs, job.model_failures = "queued", None, None, 0, 0
    job.ready_at, job.deadline = tx.now, tx.now + stored["settings"]["timeout"]
    conversation["open_jobs"] += 1
    save_conversation(tx, conversation)
    tx.emit(job, "job.queued")


def _lock_own(tx: Transaction, tenant: str, job_id: str) -> tuple[Job, Record]:
    found = lock_job_and_conversation(tx, job_id)
    if found is None or found[0].tenant != tenant:
        raise not_found("job", job_id)
    return found


def _stop_calls(tx: Transaction, job: Job, cause: Failure) -> None:
    of_step = tx.rows(_CALLS_OF_STEP(job_id=job.id, step=job.steps))
    for record in sorted(of_step, key=lambda call: call["effect"] or ""):  # the order of their locks
        call = tx.load(Call, record)
        if call.answered:
            continue
        if call.status == "in_progress" and call.policy.at_most_once:
            # Killing it would turn an outcome that will be known into one that never is.
            lifecycle.answer(
                job,
                call,
                Failure("outcome_unknown", f"{cause.message} The call was running. {lifecycle.UNKNOWN}"),
            )
        else:
            # A running attempt stays open until its worker has killed it, and keeps its share of a limit.
            what = (
                "The call was stopped before it had a result." if call.attempts else "The call was not run."
            )
            lifecycle.end(
                tx,
                job,
                call,
                Failure("cancelled", f"{cause.message} {what}", effect=Effect.UNKNOWN),
                cancelled=True,
            )
