"""A job, as a transition holds it."""

from typing import Any

from toolq.core.allowance import Allowance, Amounts
from toolq.core.spec import JobKind
from toolq.core.statuses import JobStatus, JobWaitsFor
from toolq.core.usage import Usage
from toolq.database.sql import Record
from toolq.store.engine import tables
from toolq.store.engine.rows.row import COLUMN, LARGE, Columns, Row, taking


class JobColumns(Columns):
    __slots__ = ()

    id: str = COLUMN
    tenant: str = COLUMN
    user: str | None = COLUMN
    conversation_id: str = COLUMN
    conversation_key: str = COLUMN
    turn: int = COLUMN
    """Its place among its conversation's jobs. It is 0 until its `run_at`, and stays 0 if it ends before."""
    run_at: float | None = COLUMN
    """The time that it was asked to run at, or that of its schedule's firing."""
    schedule: str | None = COLUMN
    kind: JobKind = COLUMN
    cause_id: str | None = COLUMN
    agent: str | None = COLUMN
    agent_version: str | None = COLUMN
    root_job_id: str | None = COLUMN
    """For a child, the job at the top of its tree."""
    has_news: bool = COLUMN
    """Whether it is a child, and its parent's call has yet to hear of a change."""
    model: str = COLUMN
    status: JobStatus = COLUMN
    error: dict[str, str] | None = COLUMN
    truncated: bool = COLUMN

    blocked_by: str | None = COLUMN
    ready_at: float | None = COLUMN
    """From when a loop may claim its next step."""
    owner: str | None = COLUMN
    """The loop that is asking the model."""
    claim: int = COLUMN
    """The token of the latest claim. A write with an older one changes nothing."""
    claimed_at: float | None = COLUMN
    model_failures: int = COLUMN
    """How many retries the open step has used. A fallback or a lost orchestrator uses none."""

    deadline: float | None = COLUMN
    time_left: float | None = COLUMN
    """Takes the deadline's place while the job's clock is stopped."""
    action_timeout: float = COLUMN

    steps: int = COLUMN
    repairs: int = COLUMN
    call_count: int = COLUMN
    waits_for: dict[str, int] | None = COLUMN
    """How many of the last step's calls hold it up, by `JobWaitsFor`. The commit keeps it up to date."""
    detached_calls: int = COLUMN
    """Of all its steps."""
    unanswered: bool = COLUMN
    """Whether the history still lacks the answers to the last step's calls."""
    streaks: dict[str, list[Any]] | None = COLUMN
    """For the signature of each of the last step's calls: its answer's hash, and for how many steps."""
    usage_counts: list[int] = COLUMN
    """Its `Usage`, with that of its sub-agents."""
    spent: dict[str, int] | None = COLUMN
    """The `Amounts` that it used before its allowance was last renewed."""

    message_count: int = COLUMN
    """The length of the conversation's history."""
    turn_start: int = COLUMN
    """The position of the user's message that it answers. Before its turn, it counts within its input."""
    unread: int = COLUMN
    """How many messages of its inputs have yet to join the history."""
    event_count: int = COLUMN
    numbered_events: int = COLUMN
    """How many of them have a number in the conversation too."""
    in_feed: bool = COLUMN
    """Whether some have, and more are there or expected. An index on the counts would slow every event."""
    watched: bool = COLUMN
    """Whether anyone has opened its events. If not, only its end and its need for action are announced."""
    submitted_with: dict[str, Any] | None = COLUMN
    """Any `traceparent`, `webhooks`, `overrides`, `if_busy` and `waits` that it has. No query reads these."""

    created_at: float = COLUMN
    retried_at: float | None = COLUMN
    finished_at: float | None = COLUMN

    settings: dict[str, Any] = LARGE
    """A stored `JobSpec`."""
    metadata: dict[str, Any] = LARGE
    preview: str = LARGE
    output: str | None = LARGE
    parsed: Any = LARGE


class Job(Row, JobColumns):
    __slots__ = ()
    table = tables.jobs
    status_type = JobStatus
    update = taking(JobColumns, Row.assign)

    def __init__(self, record: Record, stored: bool = True) -> None:
        record["status"] = JobStatus(record["status"])
        super().__init__(record, stored)

    @property
    def parent_call_id(self) -> str | None:
        return self.cause_id if self.kind == JobKind.CHILD else None

    @property
    def traceparent(self) -> str | None:
        return (self.submitted_with or {}).get("traceparent")

    @property
    def webhooks(self) -> bool:
        return "webhooks" in (self.submitted_with or {})

    @property
    def overrides(self) -> list[str]:
        """The settings in which it differs from its agent."""
        return list((self.submitted_with or {}).get("overrides", ()))

    @property
    def waits(self) -> list[tuple[str | None, float]]:
        """Why and when each wait before its turn began. An entry with no reason is the start of its turn."""
        return list((self.submitted_with or {}).get("waits", ()))

    def note_wait(self, reason: str | None, at: float) -> None:
        self.update(submitted_with=(self.submitted_with or {}) | {"waits": [*self.waits, (reason, at)]})

    @property
    def needs_action(self) -> bool:
        return any(reason in (JobWaitsFor.APPROVAL, JobWaitsFor.RESULT) for reason in self.waits_for or ())

    @property
    def is_paused(self) -> bool:
        """Whether one of its calls stops its clock."""
        return any(reason != JobWaitsFor.TOOL for reason in self.waits_for or ())

    @property
    def usage(self) -> Usage:
        return Usage(*self.usage_counts)

    def add_usage(self, more: Usage) -> None:
        self.update(usage_counts=(self.usage + more).to_list())

    @property
    def allowance(self) -> Allowance:
        used = self.usage
        total = Amounts(self.steps, self.call_count, used.total_tokens, used.nanodollars)
        return Allowance(total, Amounts(**self.spent or {}))

    def renew_allowance(self) -> None:
        self.update(spent=self.allowance.renew().before_renewal._asdict(), repairs=0)
