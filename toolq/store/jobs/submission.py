"""Accepting a job."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import func, select

from toolq.core import jsontext
from toolq.core.errors import Refused
from toolq.database.sql import Arg, Record, Sql, arguments_for
from toolq.store.engine import tables
from toolq.store.engine.rows import Job, new_id
from toolq.store.engine.tables import OPEN_JOB, conversations
from toolq.store.engine.transaction import Transaction
from toolq.store.jobs import turns
from toolq.tracing import valid_traceparent

# The update changes nothing. It is there to lock and return a row that already exists.
_OPEN_CONVERSATION = Sql(
    lambda dialect: (
        dialect.insert(conversations)
        .values(**arguments_for(conversations, "key", "lookup"), turns=0, open_jobs=0, message_count=0)
        .on_conflict_do_update(index_elements=["lookup"], set_={"turns": conversations.c.turns})
        .returning(conversations)
    )
)
BY_IDEMPOTENCY_KEY = Sql(
    select(tables.jobs.c.id, tables.jobs.c.request_hash).where(tables.jobs.c.idempotency_key == Arg("key"))
)
COUNT_OPEN = Sql(
    select(func.count().label("count")).where(
        tables.jobs.c.status.in_(OPEN_JOB), tables.jobs.c.tenant == Arg("tenant")
    )
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Submission:
    job_id: str
    tenant: str
    conversation_id: str
    messages: list[dict[str, Any]]
    model: str
    settings: dict[str, Any]
    """What the loop needs at each step, and `timeout`."""
    action_timeout: float
    preview: str = ""
    user: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    if_busy: str = "enqueue"
    idempotency_key: str | None = None
    """A hash of the tenant and the client's key."""
    request_hash: str | None = None
    webhooks: bool = False
    watched: bool = False
    traceparent: str | None = None
    """The header as it came."""


def lookup_of(tenant: str, conversation_id: str) -> str:
    return jsontext.fingerprint(tenant, conversation_id)


def submit(tx: Transaction, asked: Submission) -> None:
    """Store the job, or raise `AlreadySubmitted`.

    Of two requests that race with one idempotency key, the later fails on the unique index, is run
    again, and then finds the earlier.
    """
    queries = [_OPEN_CONVERSATION(key=new_id("cv"), lookup=lookup_of(asked.tenant, asked.conversation_id))]
    if asked.idempotency_key:
        queries.append(BY_IDEMPOTENCY_KEY(key=asked.idempotency_key))
    [conversation], *earlier = tx.read(*queries)
    if earlier and earlier[0]:
        raise AlreadySubmitted(earlier[0][0])

    blocked_by = _make_way(tx, conversation, asked.if_busy) if conversation["open_jobs"] else None
    conversation["turns"] += 1
    conversation["open_jobs"] += 1
    turns.save_conversation(tx, conversation)
    job = Job.new(
        id=asked.job_id,
        conversation_key=conversation["key"],
        turn=conversation["turns"],
        time_left=asked.settings["timeout"],
        created_at=tx.now,
        **{name: getattr(asked, name) for name in _STORED_AS_GIVEN},
    )
    job.traceparent = valid_traceparent(asked.traceparent)
    tx.emit(tx.add(job), "job.queued")
    if blocked_by:
        job.blocked_by, job.input = blocked_by, asked.messages
    else:
        turns.begin_turn(tx, job, conversation, asked.messages)


class AlreadySubmitted(Exception):
    """The idempotency key has a job. It is an exception so that the conversation made for it is undone."""

    def __init__(self, earlier: Record) -> None:
        self.earlier = earlier


def _make_way(tx: Transaction, conversation: Record, if_busy: str) -> str | None:
    """Deal with the conversation's open jobs, and give the one to wait for."""
    if if_busy == "interrupt":
        # Last first, so that no waiting job's input joins the history on its way out.
        for record in reversed(tx.rows(turns.OPEN_JOBS(key=conversation["key"]))):
            turns.end(tx, tx.load(Job, record), conversation, turns.CANCELLED)
        return None
    last: str = tx.rows(turns.LAST_OPEN_JOB(key=conversation["key"]))[0]["id"]
    if if_busy == "reject":
        raise Refused(
            409, "conversation_busy", f"The conversation has an open job, {last}, and `if_busy` is `reject`."
        )
    return last


_STORED_AS_GIVEN = [name for name in Submission.__dataclass_fields__ if name in tables.jobs.c]
