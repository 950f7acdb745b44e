"""Adding a job to its conversation, whether a client, a sub-agent's call or a detached one asks for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import select

from toolq.core.errors import Refused
from toolq.core.message import Message
from toolq.core.spec import JobKind, JobSpec
from toolq.database.sql import Arg, Sql
from toolq.store.conversations import inputs
from toolq.store.conversations.inputs import Input, InputKind
from toolq.store.engine.locks import conversation_of
from toolq.store.engine.rows import Conversation, Job
from toolq.store.engine.tables import jobs
from toolq.store.engine.transaction import Transaction
from toolq.tracing import valid_traceparent

OPEN_IN_CONVERSATION = (jobs.c.conversation_key == Arg("key"), jobs.c.finished_at.is_(None), jobs.c.turn > 0)
_LAST_OPEN_JOB = Sql(select(jobs.c.id).where(*OPEN_IN_CONVERSATION).order_by(jobs.c.turn.desc()).limit(1))


@dataclass(frozen=True, slots=True, kw_only=True)
class Submission:
    job_id: str
    tenant: str
    conversation_id: str
    messages: list[Message]
    spec: JobSpec
    preview: str = ""
    user: str | None = None
    private: bool | None = None
    by_token: bool = False
    """Whether a browser token sent it, which may steer only a job that has no overrides."""
    kind: JobKind = JobKind.REQUEST
    cause_id: str | None = None
    agent: str | None = None
    agent_version: str | None = None
    overrides: Sequence[str] = ()
    root_job_id: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    run_at: float | None = None
    schedule: str | None = None
    if_busy: str = "enqueue"
    most_unread: int | None = None
    most_unread_bytes: int | None = None
    """How many messages, and of what size together, may wait for a job that it steers."""
    idempotency_key: str | None = None
    """A hash of the tenant and the client's key."""
    request_hash: str | None = None
    webhooks: bool = False
    watched: bool = False
    traceparent: str | None = None
    """The header as it came."""
    after_turn: int | None = None
    """The job may only come straight after the conversation's job of this turn, and its follow-ups."""

    def as_input(self, kind: InputKind) -> Input:
        return Input(kind, self.messages, self.idempotency_key, self.request_hash)


def add_job(tx: Transaction, conversation: Conversation, asked: Submission) -> Job:
    """Put a job last in a conversation that is locked, and that it may write in."""
    blocked_by = last_open_job(tx, conversation, asked.if_busy)
    job, given = _new_job(tx, conversation, asked)
    take_turn(tx, conversation, job, blocked_by)
    inputs.add(tx, job, given, waits=bool(blocked_by))
    return job


def add_job_without_turn(tx: Transaction, conversation: Conversation, asked: Submission) -> Job:
    """Add a job that holds up nothing in its conversation. `jobs/due.py` gives it a turn at its `run_at`."""
    job, given = _new_job(tx, conversation, asked)
    # The feed finds other jobs by their turns.
    job.update(in_feed=True, submitted_with=(job.submitted_with or {}) | {"if_busy": asked.if_busy})
    job.note_wait("scheduled", tx.now)
    inputs.add(tx, job, given, waits=True)
    return job


def last_open_job(tx: Transaction, conversation: Conversation, if_busy: str) -> str | None:
    """Return the job that a new one would wait behind. Raises `Refused` if the new one may not wait."""
    if not conversation.open_jobs:
        return None
    last: str = tx.rows(_LAST_OPEN_JOB(key=conversation.key))[0]["id"]
    if if_busy == "reject":
        message = f"The conversation has an open job, {last}, and `if_busy` is `reject`."
        raise Refused(409, "conversation_busy", message)
    return last


def take_turn(tx: Transaction, conversation: Conversation, job: Job, blocked_by: str | None) -> None:
    conversation.update(turns=conversation.turns + 1, open_jobs=conversation.open_jobs + 1)
    job.update(turn=conversation.turns, blocked_by=blocked_by, watched=job.watched or conversation.watched)
    if blocked_by:
        job.note_wait("conversation", tx.now)
    else:
        begin_turn(tx, job)


def _new_job(tx: Transaction, conversation: Conversation, asked: Submission) -> tuple[Job, Input]:
    job = Job.new(
        **{name: getattr(asked, name) for name in _STORED_AS_GIVEN},
        id=asked.job_id,
        conversation_key=conversation.key,
        turn=0,
        **asked.spec.to_columns(),
        time_left=asked.spec.timeout,
        created_at=tx.now,
    )
    noted = {
        "traceparent": valid_traceparent(asked.traceparent),
        "webhooks": asked.webhooks,
        "overrides": list(asked.overrides),
    }
    job.update(
        submitted_with={name: value for name, value in noted.items() if value} or None,
        watched=asked.watched or conversation.watched,
    )
    tx.emit(tx.add(job), "job.queued")
    given = asked.as_input(InputKind.FOLLOW_UP if asked.kind == JobKind.FOLLOW_UP else InputKind.JOB)
    job.update(turn_start=max(given.prompt.stop - 1, 0))
    return job, given


def begin_turn(tx: Transaction, job: Job) -> None:
    """An input that waited joins the history, the clock starts, and a loop may take the first step."""
    conversation = conversation_of(tx, job)
    inputs.take_notices(tx, conversation)
    start = conversation.message_count
    assert job.time_left is not None
    job.update(message_count=start, turn_start=start + job.turn_start, blocked_by=None)
    job.update(ready_at=tx.now, deadline=tx.now + job.time_left, time_left=None)
    if job.waits:
        job.note_wait(None, tx.now)
    inputs.drain(tx, job, steering=False)


_STORED_AS_GIVEN = [name for name in Submission.__dataclass_fields__ if name in jobs.c]
