"""Accepting a job."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import func, select, union_all

from toolq.core import jsontext
from toolq.core.errors import Refused
from toolq.core.spec import Driver, JobSpec
from toolq.core.statuses import OPEN_JOB
from toolq.database.sql import Arg, Record, Sql, arguments_for
from toolq.store.engine import tables
from toolq.store.engine.rows import Conversation, Job, new_id
from toolq.store.engine.tables import conversations
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import BATCH
from toolq.store.jobs import inbox, responses, turns, writers
from toolq.store.jobs.waiters import ChatOrigin
from toolq.tracing import valid_traceparent

# The update changes nothing. It is there to lock and return a row that already exists.
_OPEN_CONVERSATION = Sql(
    lambda dialect: (
        dialect.insert(conversations)
        .values(**arguments_for(conversations, "key", "lookup"), turns=0, open_jobs=0, message_count=0)
        .on_conflict_do_update(index_elements=["lookup"], set_={"turns": conversations.c.turns})
        .returning(*Conversation.columns())
    )
)
_last_open = select(*Job.columns()).where(*turns.OPEN_IN_CONVERSATION).order_by(tables.jobs.c.turn.desc())
_LAST_OPEN_JOB = Sql(_last_open.with_only_columns(tables.jobs.c.id).limit(1))
_LOCK_LAST_OPEN_JOBS = Sql(_last_open.limit(BATCH).with_for_update())
_LOCK_RUNNING_JOB = Sql(_last_open.order_by(None).order_by(tables.jobs.c.turn).limit(1).with_for_update())
BY_IDEMPOTENCY_KEY = Sql(
    union_all(
        *(
            select(job_id.label("id"), table.c.request_hash).where(table.c.idempotency_key == Arg("key"))
            for table, job_id in ((tables.jobs, tables.jobs.c.id), (tables.inbox, tables.inbox.c.job_id))
        )
    )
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
    spec: JobSpec
    action_timeout: float
    preview: str = ""
    user: str | None = None
    private: bool = False
    driver: Driver | None = None
    replay_of: str | None = None
    follows: str | None = None
    agent: str | None = None
    agent_version: str | None = None
    parent_call_id: str | None = None
    root_job_id: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    if_busy: str = "enqueue"
    most_unread: int | None = None
    """How many messages may wait for a job that it steers."""
    idempotency_key: str | None = None
    """A hash of the tenant and the client's key."""
    request_hash: str | None = None
    webhooks: bool = False
    watched: bool = False
    traceparent: str | None = None
    """The header as it came."""
    chat: ChatOrigin | None = None


def lookup_of(tenant: str, conversation_id: str) -> str:
    return jsontext.fingerprint(tenant, conversation_id)


def submit(tx: Transaction, asked: Submission) -> str | None:
    """Store the job and give its id, or that of the job that it steers. Raises `AlreadySubmitted`.

    None asks to be run again, with more jobs to interrupt.

    Of two requests that race with one idempotency key, the later fails on the unique index, is run
    again, and then finds the earlier.
    """
    queries = [_OPEN_CONVERSATION(key=new_id("cv"), lookup=lookup_of(asked.tenant, asked.conversation_id))]
    if asked.idempotency_key:
        queries.append(BY_IDEMPOTENCY_KEY(key=asked.idempotency_key))
    [record], *earlier = tx.read(*queries)
    if earlier and earlier[0]:
        raise AlreadySubmitted(earlier[0][0])
    conversation = tx.load(Conversation, record)

    after_turn = asked.chat.after_turn if asked.chat else None
    if after_turn is not None and (conversation.open_jobs or not 0 < after_turn == conversation.turns):
        raise Overtaken(409, "conversation_busy", "The conversation has a later job.")
    writers.admit(tx, conversation, asked.tenant, asked.user, asked.private)
    if conversation.open_jobs and asked.if_busy == "interrupt":
        # Last first, so that no waiting job's input joins the history on its way out.
        for each in tx.rows(_LOCK_LAST_OPEN_JOBS(key=conversation.key)):
            turns.end(tx, tx.load(Job, each), turns.CANCELLED, is_last=True)
        if conversation.open_jobs:
            return None
    elif conversation.open_jobs and asked.if_busy == "steer":
        running = tx.load(Job, tx.rows(_LOCK_RUNNING_JOB(key=conversation.key))[0])
        if (running.user, running.agent, running.driver) == (asked.user, asked.agent, None):
            return _steer(tx, running, asked)
    return add_job(tx, conversation, asked).id


def _steer(tx: Transaction, job: Job, asked: Submission) -> str:
    if asked.most_unread and job.unread + len(asked.messages) > asked.most_unread:
        message = (
            f"The job {job.id} has {job.unread:,} messages unread, and TOOLQ_MAX_INPUT_MESSAGES is "
            f"{asked.most_unread:,}. Wait for its next step, or cancel it."
        )
        raise Refused(409, "conversation_busy", message)
    inbox.put(tx, job, asked.messages, asked.preview, asked.idempotency_key, asked.request_hash)
    return job.id


def add_job(tx: Transaction, conversation: Conversation, asked: Submission) -> Job:
    """Put a job last in a conversation that is locked, and that it may write in."""
    blocked_by = None
    if conversation.open_jobs:
        blocked_by = tx.rows(_LAST_OPEN_JOB(key=conversation.key))[0]["id"]
        if asked.if_busy == "reject":
            message = f"The conversation has an open job, {blocked_by}, and `if_busy` is `reject`."
            raise Refused(409, "conversation_busy", message)

    conversation.update(turns=conversation.turns + 1, open_jobs=conversation.open_jobs + 1)
    job = Job.new(
        **{name: getattr(asked, name) for name in _STORED_AS_GIVEN},
        id=asked.job_id,
        conversation_key=conversation.key,
        turn=conversation.turns,
        settings=asked.spec.to_stored(),
        time_left=asked.spec.timeout,
        created_at=tx.now,
    )
    job.update(
        traceparent=valid_traceparent(asked.traceparent), watched=asked.watched or conversation.watched
    )
    if asked.chat:
        job.update(history_hash=asked.chat.history_hash, waiter=asked.chat.waiter.to_stored())
        if asked.chat.response:
            responses.add(tx, job.id, 0, asked.chat.response)
    tx.emit(tx.add(job), "job.queued")
    if blocked_by:
        job.update(blocked_by=blocked_by, input=asked.messages)
    else:
        turns.begin(tx, job, asked.messages, asked.chat.raws if asked.chat else None)
    return job


class Overtaken(Refused):
    """The job was to follow one that is not its conversation's last."""


class AlreadySubmitted(Exception):
    """The idempotency key has a job. It is an exception so that the conversation made for it is undone."""

    def __init__(self, earlier: Record) -> None:
        self.earlier = earlier


_STORED_AS_GIVEN = [name for name in Submission.__dataclass_fields__ if name in tables.jobs.c]
