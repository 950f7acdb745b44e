"""What a job was given, for running it again."""

from typing import Any

from sqlalchemy import Text, select

from toolq.core.errors import not_found
from toolq.database.sql import Arg, Record, Sql, unindexed
from toolq.store.engine.rows import Job
from toolq.store.engine.store import Store
from toolq.store.engine.tables import conversations, events, jobs, messages
from toolq.store.jobs.creation import lookup_of

_JOB = Sql(
    select(*Job.columns("metadata", "preview", "input")).where(
        jobs.c.id == Arg("id"), unindexed(jobs.c.tenant) == Arg("tenant")
    )
)
_FIRST_STEP = Sql(
    select(events.c["items"])
    .where(events.c.job_id == Arg("id"), events.c["items"].cast(Text).contains('"event":"step.completed"'))
    .order_by(events.c.last)
    .limit(1)
)
_fork_length = (
    select(conversations.c.message_count).where(conversations.c.lookup == Arg("fork")).scalar_subquery()
)
_INPUT = Sql(
    select(messages.c.message)
    .where(
        messages.c.conversation_key == Arg("key"),
        messages.c.position >= _fork_length,
        messages.c.position < Arg("end"),
    )
    .order_by(messages.c.position)
)


def job_as_given(store: Store, tenant: str, job_id: str) -> Record:
    if not (found := store.rows(_JOB(id=job_id, tenant=tenant))):
        raise not_found("job", job_id)
    return found[0]


def input_of(store: Store, job: Record, fork_id: str) -> list[dict[str, Any]]:
    """The messages between the end of a fork that was made before the job, and the job's first reply."""
    if job["input"] is not None:  # its turn never came
        return list(job["input"])
    items = [item for row in store.rows(_FIRST_STEP(id=job["id"])) for item in row["items"]]
    end = next(
        (item["position"] for item in items if item["event"] == "step.completed"), job["message_count"]
    )
    found = store.rows(_INPUT(key=job["conversation_key"], fork=lookup_of(job["tenant"], fork_id), end=end))
    if not found:
        raise not_found("job", job["id"])
    return [row["message"] for row in found]
