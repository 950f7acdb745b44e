"""A job with a `run_at` has no turn in its conversation until that time. It then takes the last one."""

from sqlalchemy import text

from toolq.core.errors import Refused
from toolq.core.outcome import Failure
from toolq.store.conversations import inputs, writers
from toolq.store.engine.due import DueRows
from toolq.store.engine.locks import conversation_of, lock_job
from toolq.store.engine.tables import jobs
from toolq.store.engine.tables.job_tables import WAITS_FOR_ITS_TIME
from toolq.store.engine.transaction import Transaction
from toolq.store.jobs import creation, submission, turns

DUE = DueRows(jobs, "tenant", "run_at", text(WAITS_FOR_ITS_TIME).self_group())  # type: ignore[arg-type]


def start(tx: Transaction, job_id: str) -> None:
    """The job's `if_busy` applies now, except that it cannot steer, since it is a job already."""
    job = lock_job(tx, job_id, with_conversation=True)
    if job is None or job.turn or job.status.final or (job.run_at or 0) > tx.now:
        return
    conversation, if_busy = conversation_of(tx, job), (job.submitted_with or {}).get("if_busy", "enqueue")
    try:
        writers.admit(tx, conversation, job.tenant, job.user)  # someone may have claimed it since
        blocked_by = creation.last_open_job(tx, conversation, if_busy)
    except Refused as refused:
        turns.end(tx, job, Failure(refused.code, refused.message))
        return
    if blocked_by and if_busy == "interrupt":
        submission.interrupt(tx, conversation)
        if conversation.open_jobs:
            return  # the job stays due, and the next pass cancels more
        blocked_by = None
    inputs.move_to_end(tx, job)
    creation.take_turn(tx, conversation, job, blocked_by)
