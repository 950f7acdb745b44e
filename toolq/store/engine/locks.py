"""The ways into a transition: each takes its locks and loads its rows in one round trip."""

from sqlalchemy import select

from toolq.database.sql import Arg, Query, Record, Sql
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.tables import calls, conversations, jobs
from toolq.store.engine.transaction import Transaction

JOB_STATE = Job.columns("spent")
CALL_STATE = Call.columns("finished_at")

_job_of_call = select(calls.c.job_id).where(calls.c.id == Arg("id")).scalar_subquery()
_conversation_of_job = select(jobs.c.conversation_key).where(jobs.c.id == Arg("id")).scalar_subquery()

_CONVERSATION = Sql(
    select(conversations).where(conversations.c.key == _conversation_of_job).with_for_update()
)
_JOB = Sql(select(*JOB_STATE).where(jobs.c.id == Arg("id")).with_for_update())
_JOB_OF_CALL = Sql(select(*Job.columns("finished_at")).where(jobs.c.id == _job_of_call).with_for_update())
_JOB_WITH_CONTEXT = Sql(
    select(*Job.columns("finished_at", "conversation_id", "metadata"))
    .where(jobs.c.id == _job_of_call)
    .with_for_update()
)
_CALL = Sql(select(*CALL_STATE).where(calls.c.id == Arg("id")))
_CALL_WITH_ARGUMENTS = Sql(
    select(*CALL_STATE, calls.c.arguments, calls.c.resolution).where(calls.c.id == Arg("id"))
)


def job_locks(job_ids: list[str], ending: list[str]) -> list[Query]:
    """What the next two functions read for many jobs, in the order in which such locks must be taken."""
    return [_CONVERSATION(id=each) for each in sorted(ending)] + [_JOB(id=each) for each in sorted(job_ids)]


def lock_job(tx: Transaction, job_id: str) -> Job | None:
    found = tx.rows(_JOB(id=job_id))
    return tx.load(Job, found[0]) if found else None


def lock_job_and_conversation(tx: Transaction, job_id: str) -> tuple[Job, Record] | None:
    """For a transition that may end or reopen the job."""
    conversation, job = tx.read(_CONVERSATION(id=job_id), _JOB(id=job_id))
    return (tx.load(Job, job[0]), conversation[0]) if job and conversation else None


def lock_call(tx: Transaction, call_id: str, *, with_inputs: bool = False) -> tuple[Job, Call] | None:
    """The call is read in a statement of its own, so that it is as the lock's last holder left it."""
    lock, read = (_JOB_WITH_CONTEXT, _CALL_WITH_ARGUMENTS) if with_inputs else (_JOB_OF_CALL, _CALL)
    job, call = tx.read(lock(id=call_id), read(id=call_id))
    return (tx.load(Job, job[0]), tx.load(Call, call[0])) if job and call else None
