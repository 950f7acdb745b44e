"""What a request to `/v1/responses` asked for. Its output is not stored again: that is its job's steps.

A job has one response for each request that began or resumed it, known by the step after which it began.
"""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select

from toolq.core.message import Message, Origin
from toolq.database.sql import Arg, Sql, unindexed, upsert
from toolq.store.conversations import files
from toolq.store.conversations.writers import READABLE_BY_USER
from toolq.store.engine.rows import Job
from toolq.store.engine.store import Store
from toolq.store.engine.tables import calls, jobs, messages, openai_requests, responses, steps
from toolq.store.engine.transaction import Transaction


@dataclass(frozen=True, slots=True)
class ResponseRequest:
    request: dict[str, Any]
    """The fields that its response repeats."""
    input: list[dict[str, Any]] | None
    """None if the client has asked for it not to be stored."""


@dataclass(frozen=True, slots=True)
class StoredResponse:
    job_id: str
    step: int
    event: int
    created_at: float
    request: dict[str, Any]
    agent: str | None


_ADD = upsert(responses, on_conflict={})
_of_job = responses.c.job_id == Arg("job_id")
_own = (
    *(_of_job, responses.c.step == Arg("step")),
    *(jobs.c.id == responses.c.job_id, unindexed(jobs.c.tenant) == Arg("tenant")),
)
_event = select(func.coalesce(func.max(openai_requests.c.event), 0)).where(
    openai_requests.c.job_id == Arg("job_id"), openai_requests.c.step == Arg("step")
)
FIND = Sql(
    select(
        *responses.c["job_id", "step", "created_at", "request"],
        _event.scalar_subquery().label("event"),
        jobs.c.agent,
    ).where(*_own),
    into=StoredResponse,
)
INPUT = Sql(select(responses.c.input).where(*_own))
MESSAGE_WITH_STATE = Sql(
    select(*messages.c["message", "raw"]).where(
        messages.c.conversation_key == Arg("key"), messages.c.position == Arg("position")
    )
)
_readable = (unindexed(jobs.c.tenant) == Arg("tenant"), READABLE_BY_USER)
REFERRED_STEP = Sql(
    select(messages.c.message).where(
        *(jobs.c.id == Arg("job_id"), steps.c.job_id == Arg("job_id"), steps.c.number == Arg("step")),
        *(messages.c.conversation_key == jobs.c.conversation_key, messages.c.position == steps.c.position),
        *_readable,
    )
)
REFERRED_CALL = Sql(
    select(*calls.c["id", "name", "route", "arguments"]).where(
        calls.c.id == Arg("id"), jobs.c.id == calls.c.job_id, *_readable
    )
)
_LATEST = Sql(select(func.max(responses.c.step).label("step")).where(_of_job))


def add(tx: Transaction, job: Job, step: int, asked: ResponseRequest) -> None:
    """A repeated request keeps the response that it had."""
    items = asked.input and [
        each.body for each in files.take_in(tx, job, [Message(item, Origin.USER) for item in asked.input])
    ]
    tx.write(_ADD(job_id=job.id, step=step, created_at=tx.now, request=asked.request, input=items))


def is_latest(store: Store, job_id: str, step: int) -> bool:
    return bool(store.rows(_LATEST(job_id=job_id))[0]["step"] == step)
