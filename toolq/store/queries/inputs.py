"""Reads what was submitted to a conversation, whether or not it has joined the history."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import and_, case, func, select, type_coerce

from toolq.core.errors import not_found
from toolq.core.message import Message, Origin
from toolq.database.sql import Arg, Size, Sql, unindexed
from toolq.store.conversations import history
from toolq.store.conversations.inputs import InputKind
from toolq.store.conversations.lookup import FIND_KEY, lookup_of
from toolq.store.engine.rows import Job
from toolq.store.engine.store import Store
from toolq.store.engine.tables import inputs, jobs, messages

_SMALL_BYTES = 4096


@dataclass(frozen=True, slots=True)
class ListedInput:
    conversation_key: str
    number: int
    job_id: str
    kind: str
    user: str | None
    preview: str
    created_at: float
    start: int | None
    """Its place in the history, once it has one. A job's own input starts at its last user message."""
    end: int | None


@dataclass(frozen=True, slots=True)
class _Start:
    conversation_key: str
    number: int
    turn: int


@dataclass(frozen=True, slots=True)
class _PromptMessage:
    number: int
    body: dict[str, Any] | None
    """None if the query leaves out large messages, and this is one."""


_steers = inputs.c.kind == InputKind.STEER.value
_with_job = inputs.join(jobs, jobs.c.id == inputs.c.job_id)
_of_conversation = inputs.c.conversation_key == Arg("key")
_START = Sql(
    select(inputs.c.conversation_key, inputs.c.number, jobs.c.turn)
    .select_from(_with_job)
    .where(inputs.c.job_id == Arg("id"))
    .order_by(inputs.c.number)
    .limit(1),
    _Start,
)
_PAGE = Sql(
    select(
        *inputs.c["conversation_key", "number", "job_id", "kind", "created_at"],
        *jobs.c["user", "preview"],
        case((inputs.c.joined, case((_steers, inputs.c.position), else_=jobs.c.turn_start))).label("start"),
        case(
            (
                inputs.c.joined,
                case((_steers, inputs.c.position + inputs.c.message_count), else_=jobs.c.message_count),
            )
        ).label("end"),
    )
    .select_from(_with_job)
    .where(_of_conversation, inputs.c.number > Arg("after"), jobs.c.turn >= Arg("turn"))
    .order_by(inputs.c.number)
    .limit(Arg("count")),
    ListedInput,
)
IN_PROMPT = and_(
    messages.c.conversation_key == case((inputs.c.joined, inputs.c.conversation_key), else_=inputs.c.job_id),
    messages.c.position >= inputs.c.position + inputs.c.prompt_start,
    messages.c.position < inputs.c.position + inputs.c.prompt_end,
)
_prompts = (
    select(inputs.c.number)
    .select_from(inputs.join(messages, IN_PROMPT))
    .where(_of_conversation, inputs.c.number >= Arg("first"), inputs.c.number <= Arg("last"))
    .order_by(inputs.c.number, messages.c.position)
)
_if_small = type_coerce(
    case(
        (
            and_(inputs.c.prompt_end - inputs.c.prompt_start <= 10, Size(messages.c.message) <= _SMALL_BYTES),
            messages.c.message,
        )
    ),
    messages.c.message.type,
)
_SMALL_PROMPTS = Sql(_prompts.add_columns(_if_small.label("body")), _PromptMessage)
_WHOLE_PROMPTS = Sql(_prompts.add_columns(messages.c.message.label("body")), _PromptMessage)

_JOB = Sql(
    select(*Job.columns("metadata", "preview")).where(
        jobs.c.id == Arg("id"), unindexed(jobs.c.tenant) == Arg("tenant")
    ),
    Job.snapshot,
)
_job_start = (
    select(inputs.c.position).where(inputs.c.job_id == Arg("id")).order_by(inputs.c.number).limit(1)
).scalar_subquery()
_of_job = (messages.c.conversation_key == Arg("key"), messages.c.position >= _job_start)
_first_reply = (
    select(func.min(messages.c.position))
    .where(*_of_job, messages.c.role == "assistant", messages.c.origin == Origin.MODEL.value)
    .correlate(None)
    .scalar_subquery()
)
_BEFORE_FIRST_REPLY = history.select_messages(
    *_of_job, messages.c.position < Arg("end"), messages.c.position < func.coalesce(_first_reply, Arg("end"))
)


def read_page(
    store: Store, tenant: str, conversation_id: str, from_job: str | None, after: int, count: int
) -> list[ListedInput]:
    """The inputs whose numbers follow `after`, oldest first."""
    if not (key := store.first(FIND_KEY(lookup=lookup_of(tenant, conversation_id)))):
        raise not_found("conversation", conversation_id)
    turn = 0
    if from_job is not None:
        start = store.first(_START(id=from_job)) if from_job.isidentifier() else None
        if not start or start.conversation_key != key:
            raise not_found("job", from_job)
        turn, after = start.turn, max(after, start.number - 1)
    return store.rows(_PAGE(key=key, after=after, turn=turn, count=count))


def texts_of(store: Store, page: Sequence[ListedInput]) -> Iterator[str]:
    """The text of each input's last user messages. A large one is read only when its turn comes."""
    if not page:
        return
    key = page[0].conversation_key
    bodies: dict[int, list[dict[str, Any] | None]] = {}
    for found in store.rows(_SMALL_PROMPTS(key=key, first=page[0].number, last=page[-1].number)):
        bodies.setdefault(found.number, []).append(found.body)
    for each in page:
        if None in (own := bodies.get(each.number, [])):
            own = [
                found.body
                for found in store.rows(_WHOLE_PROMPTS(key=key, first=each.number, last=each.number))
            ]
        yield "\n\n".join(Message(body, Origin.USER).text for body in own if body) if own else each.preview


def job_as_given(store: Store, tenant: str, job_id: str) -> Job:
    if not (found := store.first(_JOB(id=job_id, tenant=tenant))):
        raise not_found("job", job_id)
    return found


def input_of(store: Store, job: Job) -> list[Message]:
    """What an ended job was given before its model first replied, for running it again."""
    key, end = (job.id, job.unread) if job.unread else (job.conversation_key, job.message_count)
    if not (found := store.rows(_BEFORE_FIRST_REPLY(id=job.id, key=key, end=end))):
        raise not_found("job", job.id)
    return [each.message for each in found]
