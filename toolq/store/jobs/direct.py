"""A call that no model asked for. It is a job of one call, so all that serves jobs serves it too."""

from sqlalchemy import select, text

from toolq.core import jsontext
from toolq.core.files import ids_in
from toolq.core.message import Message, Origin
from toolq.core.plan import Plan, PlannedCall
from toolq.core.statuses import JobStatus
from toolq.database.sql import Sql
from toolq.store.conversations import files, history
from toolq.store.engine.locks import calls_of_step, lock_job
from toolq.store.engine.tables import jobs
from toolq.store.engine.tables.job_tables import DIRECT_AND_ANSWERED
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import BATCH
from toolq.store.jobs import steps, submission, turns
from toolq.store.jobs.creation import Submission

ANSWERED = Sql(select(jobs.c.id).where(text(DIRECT_AND_ANSWERED)).limit(BATCH))


def submit(tx: Transaction, asked: Submission, call: PlannedCall) -> str:
    """Store the job and send its call on its way, in one commit. Raises `AlreadySubmitted`."""
    job = lock_job(tx, submission.submit(tx, asked) or "")
    assert job, "Its conversation is new, so nothing is before it."
    files.link(tx, job.conversation_key, files.usable_by(tx, job, ids_in(call.arguments or {})))
    # As a model would have asked, so that the history is one that a later job can go on from.
    function = {"name": call.name, "arguments": jsontext.for_model(call.arguments)}
    asking = [{"id": call.model_call_id, "type": "function", "function": function}]
    plan = Plan(message={"role": "assistant", "content": None, "tool_calls": asking}, calls=[call])
    history.append(tx, job, Message(plan.message, Origin.TOOLQ))
    job.update(ready_at=None)
    tx.move_job(job, JobStatus.IN_PROGRESS)
    steps.open_calls(tx, job, plan)
    return job.id


def complete(tx: Transaction, job_id: str) -> None:
    """Complete a direct call's job. It completes even if the call failed, as any job would."""
    job = lock_job(tx, job_id, with_conversation=True)
    if job and not job.status.final and not job.waits_for:
        [call] = calls_of_step(tx, job, job.steps)
        job.update(output=tx.large(call, "answer"))
        turns.end(tx, job)
