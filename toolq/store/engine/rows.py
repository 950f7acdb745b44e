"""A conversation, a job and a call, as a transition holds them.

A row always has the small columns that its class names. The large ones are read by name, with
`Transaction.large`.
"""

import inspect
import os
import time
from typing import Any, ClassVar, NoReturn, Self

from sqlalchemy import ColumnElement, Table, case, func

from toolq.core.definition import Policy
from toolq.core.route import Route
from toolq.core.statuses import CallStatus, JobStatus
from toolq.core.usage import NANODOLLARS, Usage, to_nanodollars
from toolq.database.sql import Record
from toolq.store.engine import tables


def new_id(kind: str) -> str:
    """An id that sorts by age, which keeps lists in order and new index entries together."""
    return f"{kind}_{time.time_ns() // 1000:014x}{os.urandom(7).hex()}"


class Row:
    __slots__ = ("__dict__", "large", "stored", "unsaved")
    table: ClassVar[Table]
    small: ClassVar[list[str]]
    initial: ClassVar[Record]
    primary_key: ClassVar[str]

    large: Record
    """The large columns that have been read or written so far."""
    unsaved: Record
    stored: bool

    def __init_subclass__(cls) -> None:
        cls.small = list(inspect.get_annotations(cls))
        cls.initial = {str(column.name): column.info.get("initial") for column in cls.table.c}
        [cls.primary_key] = cls.table.primary_key.columns.keys()

    def __init__(self, record: Record, stored: bool = True) -> None:
        large = {name: record.pop(name) for name in record.keys() - self.small}
        for name, value in (("__dict__", record), ("large", large), ("unsaved", {}), ("stored", stored)):
            object.__setattr__(self, name, value)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"A row is written with `update({name}=...)`.")

    def update(self, **values: Any) -> None:
        """Write columns. They are sent with the transaction's next read, or with its commit."""
        own = self.__dict__
        for name, value in values.items():
            (own if name in own else self.large)[name] = value
        self.unsaved.update(values)

    def mark_saved(self) -> None:
        object.__setattr__(self, "stored", True)
        self.unsaved.clear()

    @classmethod
    def new(cls, **values: Any) -> Self:
        return cls(cls.initial | values, stored=False)

    @classmethod
    def columns(cls, *large: str) -> list[ColumnElement[Any]]:
        return [cls.table.c[name] for name in (*cls.small, *large)]


class Conversation(Row):
    __slots__ = ()
    table = tables.conversations

    key: str
    """New when a deleted conversation's id is used again, so that no cache can confuse the two."""
    lookup: str
    """A hash of the tenant and the client's id, which may be any text."""
    owner: str | None
    """For a private one, a hash of the only user who may write in it."""
    turns: int
    open_jobs: int
    message_count: int
    """As of the last job's end: the job whose turn it is keeps the count meanwhile."""
    forked_at: float | None
    watched: bool
    """Whether anyone has opened its events. Its jobs are then `watched` from their start."""
    event_count: int
    """How many of its jobs' events have been given a number in it."""


class Job(Row):
    """Large: `settings` (a `JobSpec`), `metadata`, `preview`, `input`, `output` and `parsed`."""

    __slots__ = ()
    table = tables.jobs

    id: str
    tenant: str
    user: str | None
    conversation_id: str
    conversation_key: str
    turn: int
    """Its place among its conversation's jobs."""
    driver: str | None
    """A `Driver`, for a job that has no model."""
    replay_of: str | None
    follows: str | None
    """The detached call whose outcome is its input."""
    agent: str | None
    agent_version: str | None
    parent_call_id: str | None
    root_job_id: str | None
    """For a child, the job at the top of its tree."""
    has_news: bool
    """Whether it is a child, and its parent's call has yet to hear of a change."""
    model: str
    status: JobStatus
    error: dict[str, str] | None
    truncated: bool

    blocked_by: str | None
    ready_at: float | None
    """From when a loop may claim its next step."""
    owner: str | None
    """The loop that is asking the model."""
    claim: int
    """The token of the latest claim. A write with an older one changes nothing."""
    claimed_at: float | None
    claim_failures: int
    model_failures: int
    """Of the open step."""
    model_error: str | None
    """What the provider said at the last of `model_failures`."""
    tried_models: dict[str, bool] | None
    """Those that the open step has fallen back from since its last wait, and whether each may recover."""

    deadline: float | None
    time_left: float | None
    """Takes the deadline's place while the job's clock is stopped."""
    action_timeout: float

    steps: int
    repairs: int
    call_count: int
    open_calls: int
    """How many of the last step's calls have no answer yet. The call that makes it 0 resumes the job."""
    awaiting_calls: int
    paused_calls: int
    detached_calls: int
    """Of all its steps."""
    unanswered: bool
    """Whether the history still lacks the answers to the last step's calls."""
    streaks: dict[str, list[Any]] | None
    """For the signature of each of the last step's calls: its answer's hash, and for how many steps."""
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    priced_tokens: int
    nanodollars: int
    paid_models: list[str] | None
    """Those in whose totals it has been counted as a job."""
    extra_payments: list[str] | None
    """The ids of the replies that it has been charged for and that are no steps."""
    spent: dict[str, int] | None
    """The steps, calls, tokens and money used before the last retry, which its limits no longer count."""

    message_count: int
    """The length of the conversation's history."""
    turn_start: int
    """The position of the user's message that it answers."""
    unread: int
    """How many messages wait in its inbox."""
    event_count: int
    numbered_events: int
    """How many of them have a number in the conversation too."""
    in_feed: bool
    """Whether some have, and more are there or expected. An index on the counts would slow every event."""
    watched: bool
    """Whether anyone has opened its events. If not, only its end and its need for action are announced."""
    webhooks: bool
    traceparent: str | None

    created_at: float
    retried_at: float | None
    finished_at: float | None

    def __init__(self, record: Record, stored: bool = True) -> None:
        record["status"] = JobStatus(record["status"])
        super().__init__(record, stored)

    @property
    def tokens_used(self) -> int:
        """Those that count against its `max_total_tokens`."""
        return self.input_tokens + self.output_tokens - (self.spent or {}).get("tokens", 0)

    @property
    def nanodollars_used(self) -> int:
        """Those that count against its `max_cost`."""
        return self.nanodollars - (self.spent or {}).get("nanodollars", 0)

    def dollars_left(self, max_cost: float, parts: int = 1) -> float:
        """As the `max_cost` of a job that carries on its work, which is never 0."""
        return max(1, (to_nanodollars(max_cost) - self.nanodollars_used) // parts) / NANODOLLARS

    @property
    def usage(self) -> Usage:
        return Usage.of(vars(self))

    def add_usage(self, more: Usage) -> None:
        self.update(**(self.usage + more).to_columns())


class Call(Row):
    """Large: `arguments`, `raw_arguments`, `result`, `late_result`, and `answer`, which the model is told."""

    __slots__ = ()
    table = tables.calls

    id: str
    job_id: str
    tenant: str
    step: int
    position: int
    model_call_id: str
    name: str
    signature: str
    """A hash of its name and arguments."""
    route: Route
    """Null where schema 0001 stored the row, but never as it is read."""
    options: dict[str, Any] | None
    """Its tool's policy, if a worker is to run it."""
    status: CallStatus
    error: dict[str, str] | None
    cached: bool
    answered: bool
    """Whether the model has its answer. That joins the history when the step's last call has one."""

    waits_for: str | None
    paused: bool
    """Whether it waits for something that awaits someone. That stops its job's clock."""
    due_at: float | None
    """When its backoff is over, or its wait for an action expires."""
    queue: str | None
    queued_at: float | None
    published_at: float | None
    worker: str | None
    """Set while an attempt or a check is open, which can be a moment longer than the call is."""
    token: str | None
    """Of that attempt or check."""
    attempts: list[dict[str, Any]]
    progress: dict[str, Any] | None
    callback: dict[str, Any] | None
    """Who brought its outcome, after its tool deferred."""

    detach_at: float | None
    detached: bool
    """Whether the model was told that it is pending. Its `report` then has what the model hears later."""
    unreported_in: str | None
    """The key of its conversation, from when it is detached until its outcome has started a job there."""
    followed_by: str | None

    child_job_id: str | None
    child_state: str | None
    """A `ChildState`, until the child's end has come up."""
    child_usage: list[int] | None
    """How much of the child's usage its own job has been given."""

    checked: bool
    """Whether its tool's check has let it through, with the arguments that it has now."""
    check_failures: int
    approval_reason: str | None
    decision: dict[str, Any] | None

    effect: str | None
    """The key of its `once_per` hold."""
    former_effects: list[str] | None
    """The keys that the same effect may have been held under before its tools shared it."""
    duplicate_of: str | None
    provisional: bool
    """Whether it is a duplicate that was given an outcome which has yet to be settled."""
    resolvable: bool
    resolution: dict[str, Any] | None

    created_at: float
    finished_at: float | None

    def __init__(self, record: Record, stored: bool = True) -> None:
        record["status"] = CallStatus(record["status"])
        super().__init__(record, stored)

    @classmethod
    def columns(cls, *large: str) -> list[ColumnElement[Any]]:
        return [ROUTE if column is cls.table.c.route else column for column in super().columns(*large)]

    @property
    def policy(self) -> Policy:
        return Policy.from_stored(self.options) if self.options else _DEFAULT_POLICY

    @property
    def attempt_is_open(self) -> bool:
        return bool(self.attempts) and "finished_at" not in self.attempts[-1]


_DEFAULT_POLICY = Policy()
# Schema 0001 had no such column, and two routes.
ROUTE = func.coalesce(
    tables.calls.c.route,
    case((tables.calls.c.options.is_(None), Route.CLIENT.value), else_=Route.WORKER.value),
).label("route")
