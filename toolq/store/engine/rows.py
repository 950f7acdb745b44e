"""A job and a call, as a transition holds them. What it assigns is written when it commits."""

import os
import time
from typing import Any, ClassVar, Self

from sqlalchemy import Column, Table

from toolq.core.definition import Policy
from toolq.database.sql import Record
from toolq.store.engine import tables


def new_id(kind: str) -> str:
    """An id that sorts by age, which keeps lists in order and new index entries together."""
    return f"{kind}_{time.time_ns() // 1000:014x}{os.urandom(7).hex()}"


class Row:
    """Notes which columns are assigned. A JSON value must be replaced, not changed in place."""

    __slots__ = ("__dict__", "changed", "stored")
    table: ClassVar[Table]
    initial: ClassVar[Record]
    changed: set[str]
    stored: bool
    id: str

    def __init_subclass__(cls) -> None:
        cls.initial = {str(column.name): column.info.get("initial") for column in cls.table.c}

    def __init__(self, record: Record, stored: bool = True) -> None:
        object.__setattr__(self, "__dict__", record)
        object.__setattr__(self, "changed", set())
        object.__setattr__(self, "stored", stored)

    def __setattr__(self, name: str, value: Any) -> None:
        self.__dict__[name] = value
        self.changed.add(name)

    @classmethod
    def new(cls, **values: Any) -> Self:
        return cls(cls.initial | values, stored=False)

    @classmethod
    def columns(cls, through: str, *more: str) -> list[Column[Any]]:
        """The table's columns up to one. The later ones are large or seldom needed."""
        names = list(cls.initial)
        return [cls.table.c[name] for name in (*names[: names.index(through) + 1], *more)]

    def mark_stored(self) -> None:
        object.__setattr__(self, "stored", True)
        self.changed.clear()


class Job(Row):
    __slots__ = ()
    table = tables.jobs

    tenant: str
    conversation_key: str
    turn: int
    """Its place among its conversation's jobs."""
    status: str
    blocked_by: str | None
    ready_at: float | None
    """From when a loop may claim its next step."""
    owner: str | None
    """The loop that is asking the model."""
    claim: int
    """The token of the latest claim. A write with an older one changes nothing."""
    claimed_at: float | None
    model_failures: int
    """Of the open step."""
    deadline: float | None
    time_left: float | None
    """Takes the deadline's place while the job waits for its turn or for an action."""
    steps: int
    call_count: int
    open_calls: int
    """How many of the last step's calls have no answer yet. The call that makes it 0 resumes the job."""
    awaiting_calls: int
    unanswered: bool
    """Whether the history still lacks the answers to the last step's calls."""
    message_count: int
    """The length of the conversation's history."""
    event_count: int
    watched: bool
    """Whether anyone has opened its events. If not, only its end and its need for action are announced."""
    webhooks: bool
    action_timeout: float
    user: str | None
    traceparent: str | None
    error: dict[str, str] | None
    created_at: float
    retried_at: float | None
    finished_at: float | None

    input_tokens: int
    output_tokens: int
    model_error: str | None
    """What the provider said at the last of `model_failures`."""
    turn_start: int
    """The position of the user's message that it answers."""
    repairs: int
    streaks: dict[str, list[Any]] | None
    """For the signature of each of the last step's calls: its answer's hash, and for how many steps."""
    conversation_id: str
    model: str
    spent: dict[str, int] | None
    """The steps, calls and tokens used before the last retry, which its limits no longer count."""

    settings: dict[str, Any]
    metadata: dict[str, Any]
    input: list[dict[str, Any]] | None
    """Kept here until its turn comes."""
    output: str | None
    parsed: Any
    truncated: bool

    @property
    def final(self) -> bool:
        return self.status in tables.FINAL


class Call(Row):
    __slots__ = ()
    table = tables.calls

    job_id: str
    tenant: str
    step: int
    position: int
    name: str
    status: str
    waits_for: str | None
    """Why it is queued: `worker` (it was published), `backoff`, `limit` or `duplicate`."""
    due_at: float | None
    """When its backoff is over, or its wait for an action expires."""
    queue: str | None
    queued_at: float | None
    published_at: float | None
    worker: str | None
    """Set while an attempt is open, which can be a moment longer than the call is."""
    token: str | None
    """Of the open attempt. A write with another one changes nothing."""
    attempts: list[dict[str, Any]]
    options: dict[str, Any] | None
    """Its tool's policy. None for a call that no worker will run."""
    signature: str
    """A hash of its name and arguments."""
    effect: str | None
    duplicate_of: str | None
    decision: dict[str, Any] | None
    answered: bool
    resolvable: bool
    error: dict[str, str] | None
    created_at: float
    finished_at: float | None

    cached: bool
    model_call_id: str
    arguments: dict[str, Any]
    resolution: dict[str, Any] | None
    result: Any
    answer: str | None
    """What the model is told. It joins the history when the last call of the step has one."""

    @property
    def final(self) -> bool:
        return self.status in tables.FINAL

    @property
    def policy(self) -> Policy:
        return Policy.from_stored(self.options) if self.options else _DEFAULT_POLICY


_DEFAULT_POLICY = Policy()
