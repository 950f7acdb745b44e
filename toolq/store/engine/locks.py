"""The ways into a transition. Each takes its locks in order and loads its rows, in one round trip."""

from collections.abc import Collection
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.dialects import sqlite

from toolq.database.sql import Among, Arg, Query, Sql
from toolq.store.engine.rows import Call, Conversation, Job
from toolq.store.engine.tables import calls, conversations, jobs
from toolq.store.engine.transaction import Transaction

Large = tuple[str, ...]


def lock_on_number(*, shared: bool = False) -> Sql:
    """Lock what has no row, before any row. SQLite needs no such lock, as it has one writer at a time."""
    number, lock = Arg("number"), func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
    return Sql(lambda dialect: select((number if dialect is sqlite else lock(number)).label("locked")))


def locked_jobs(*conditions: ColumnElement[bool], large: Large = ()) -> Select[Any]:
    return select(*Job.columns(*large)).where(*conditions).order_by(jobs.c.id).with_for_update()


def locked_conversations(*conditions: ColumnElement[bool]) -> Select[Any]:
    return select(*Conversation.columns()).where(*conditions).order_by(conversations.c.key).with_for_update()


_given_jobs = Among(jobs.c.id, "ids")
_JOBS = Sql(locked_jobs(_given_jobs))
_CONVERSATIONS = Sql(
    locked_conversations(Among(conversations.c.key, select(jobs.c.conversation_key).where(_given_jobs)))
)
_CALLS_OF_STEP = Sql(
    select(*Call.columns())
    .where(calls.c.job_id == Arg("job_id"), calls.c.step == Arg("step"))
    .order_by(calls.c.position)
)


def lock_jobs(
    tx: Transaction, job_ids: Collection[str], ending: Collection[str], *also: Query[Any]
) -> list[list[Any]]:
    """Lock jobs, and first the conversations of those that may end or reopen. Gives the rows of `also`."""
    locks = [
        (kind, sql(ids=list(ids)))
        for kind, sql, ids in ((Conversation, _CONVERSATIONS, ending), (Job, _JOBS, job_ids))
        if ids
    ]
    found = tx.read_all([*(query for _, query in locks), *also])
    for (kind, _), records in zip(locks, found, strict=False):
        for record in records:
            tx.load(kind, record)
    return found[len(locks) :]


def lock_job(tx: Transaction, job_id: str, *, with_conversation: bool = False) -> Job | None:
    job = tx.held(Job, job_id)
    if job is None or (with_conversation and not tx.held(Conversation, job.conversation_key)):
        lock_jobs(tx, [job_id], [job_id] if with_conversation else [])
    return tx.held(Job, job_id)


def conversation_of(tx: Transaction, job: Job) -> Conversation:
    conversation = tx.held(Conversation, job.conversation_key)
    assert conversation, "It must be locked before the job."
    return conversation


def lock_calls(
    tx: Transaction, call_ids: Collection[str], *, of_job: Large = (), of_call: Large = ()
) -> list[tuple[Job, Call]]:
    """Lock the calls' jobs. The calls are read afterwards, as each lock's last holder left them."""
    ids = list(call_ids)
    job_records, call_records = tx.read(*(sql(ids=ids) for sql in _call_locks(of_job, of_call)))
    locked = {record["id"]: tx.load(Job, record) for record in job_records}
    return [
        (locked[each["job_id"]], tx.load(Call, each)) for each in call_records if each["job_id"] in locked
    ]


def lock_call(tx: Transaction, call_id: str, *, of_call: Large = ()) -> tuple[Job, Call] | None:
    return next(iter(lock_calls(tx, [call_id], of_call=of_call)), None)


def calls_of_step(tx: Transaction, job: Job, step: int) -> list[Call]:
    return [tx.load(Call, record) for record in tx.rows(_CALLS_OF_STEP(job_id=job.id, step=step))]


@cache
def _call_locks(of_job: Large, of_call: Large) -> tuple[Sql, Sql]:
    given = Among(calls.c.id, "ids")
    return (
        Sql(locked_jobs(Among(jobs.c.id, select(calls.c.job_id).where(given)), large=of_job)),
        Sql(select(*Call.columns(*of_call)).where(given)),
    )
