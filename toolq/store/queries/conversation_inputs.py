"""What was submitted to a conversation, with the inputs that have yet to join its history."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, Literal

from sqlalchemy import select

from toolq.core.errors import not_found
from toolq.database.sql import Arg, Record, Sql
from toolq.store.engine.store import Store
from toolq.store.engine.tables import conversations, inbox, jobs, messages
from toolq.store.jobs.creation import lookup_of
from toolq.store.queries import reads

Message = dict[str, Any]

_CONVERSATION = Sql(select(conversations.c.key).where(conversations.c.lookup == Arg("lookup")))
_PLACE = Sql(select(*jobs.c["conversation_key", "turn"]).where(jobs.c.id == Arg("id")))
_steered = select(inbox.c.event).where(inbox.c.job_id == jobs.c.id).limit(1).scalar_subquery()
_job = select(
    *jobs.c["id", "conversation_key", "user", "follows", "preview", "created_at"],
    *jobs.c["turn_start", "message_count", "event_count"],
    _steered.label("steered"),
)
_JOB = Sql(_job.where(jobs.c.id == Arg("id")))
_JOBS = Sql(
    _job.where(jobs.c.conversation_key == Arg("key"), jobs.c.turn >= Arg("turn")).order_by(jobs.c.turn)
)
_STEERING = Sql(select(*inbox.c["event", "position"]).where(inbox.c.job_id == Arg("id")))
_UNREAD = Sql(
    select(inbox.c.message)
    .where(inbox.c.job_id == Arg("id"), inbox.c.event == Arg("event"), inbox.c.message.is_not(None))
    .order_by(inbox.c.position)
)
_QUEUED = Sql(select(jobs.c.input).where(jobs.c.id == Arg("id")))
_MESSAGE_OF_JOB = Sql(
    select(messages.c.message).where(
        messages.c.conversation_key == Arg("key"),
        messages.c.position == Arg("position"),
        messages.c.job_id == Arg("id"),
    )
)


@dataclass(frozen=True, slots=True)
class Input:
    job: Record
    kind: Literal["job", "steer", "follow_up"]
    at: float
    preview: str
    positions: range | None
    """In the history: a steering input's messages, or a job's from its last user message on."""
    event: int = 0
    """The number of the event that told of a steering input."""


def read_all(store: Store, tenant: str, conversation_id: str, from_job: str | None) -> list[Input]:
    """Oldest first."""
    if not (found := store.rows(_CONVERSATION(lookup=lookup_of(tenant, conversation_id)))):
        raise not_found("conversation", conversation_id)
    key, turn = found[0]["key"], 0
    if from_job is not None:
        places = store.rows(_PLACE(id=from_job)) if from_job.isidentifier() else []
        if not places or places[0]["conversation_key"] != key:
            raise not_found("job", from_job)
        turn = places[0]["turn"]
    inputs = [each for job in store.rows(_JOBS(key=key, turn=turn)) for each in _of_job(store, job)]
    return sorted(inputs, key=lambda each: each.at)


def _of_job(store: Store, job: Record) -> Iterator[Input]:
    turn = range(job["turn_start"], job["message_count"]) if job["message_count"] else None
    yield Input(job, "follow_up" if job["follows"] else "job", job["created_at"], job["preview"], turn)
    if job["steered"] is None:
        return
    places: dict[int, list[int]] = {}
    for row in store.rows(_STEERING(id=job["id"])):
        places.setdefault(row["event"], []).append(row["position"])
    unread: list[Input] = []
    for event in reads.all_events(store, job):
        if event["event"] == "input.steered" and event["number"] in places:
            unread.append(Input(job, "steer", event["at"], event["preview"], None, event["number"]))
        elif event["event"] == "input.joined":
            for each in unread:
                start = event["input_position"] + min(places[each.event])
                yield replace(each, positions=range(start, start + len(places[each.event])))
            unread = []
    yield from unread


def text_of(store: Store, given: Input) -> str:
    """Its last user messages, back to one in another role: what is before that is history."""

    def is_from_user(message: Message) -> bool:
        return bool(message["role"] == "user")

    newest_first = _newest_first(store, given)
    last = next(filter(is_from_user, newest_first), None)
    if last is None:
        joined = _joined_since(store, given) if given.positions is None else None
        return text_of(store, joined) if joined else given.preview
    return "\n\n".join(map(_text, reversed([last, *takewhile(is_from_user, newest_first)])))


def _joined_since(store: Store, given: Input) -> Input | None:
    """The same input, if it has moved to the history since it was listed."""
    now = (each for job in store.rows(_JOB(id=given.job["id"])) for each in _of_job(store, job))
    return next((each for each in now if each.event == given.event and each.positions), None)


def _newest_first(store: Store, given: Input) -> Iterator[Message]:
    job = given.job
    if given.positions is None and given.kind == "steer":
        return (row["message"] for row in reversed(store.rows(_UNREAD(id=job["id"], event=given.event))))
    if given.positions is None:
        return (each for row in store.rows(_QUEUED(id=job["id"])) for each in reversed(row["input"] or []))
    positions = given.positions if given.kind == "steer" else range(given.positions.start + 1)
    return _in_history(store, job, reversed(positions))


def _in_history(store: Store, job: Record, positions: Iterable[int]) -> Iterator[Message]:
    for position in positions:
        found = store.rows(_MESSAGE_OF_JOB(key=job["conversation_key"], position=position, id=job["id"]))
        if not found:
            return
        yield found[0]["message"]


def _text(message: Message) -> str:
    """A picture or a file is only named."""
    content = message.get("content") or ""
    if not isinstance(content, list):
        return str(content)
    parts = [part for part in content if isinstance(part, dict)]
    return "\n".join(str(part.get("text", f"[{part.get('type')}]")) for part in parts)
