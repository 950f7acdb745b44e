"""The rows from which a job's output is rebuilt, a page of its events at a time."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select

from toolq.core.errors import not_found
from toolq.core.statuses import JobWaitsFor, WaitsFor
from toolq.core.usage import Usage
from toolq.database.sql import Among, Arg, Now, Sql, unindexed
from toolq.store.engine.large import LargeColumns, LargeValue
from toolq.store.engine.rows import Call
from toolq.store.engine.store import Store
from toolq.store.engine.tables import calls, jobs
from toolq.store.jobs import step_log
from toolq.store.jobs.children import JOBS_OF_TREE
from toolq.store.queries.reads import MESSAGE, TRANSITIONS, Transition

CALL_ENDS = ("tool_call.completed", "tool_call.failed", "tool_call.cancelled", "tool_call.detached")
_TRANSITIONS_AT_ONCE = 50


@dataclass(frozen=True, slots=True)
class Cursor:
    """A place in a job's output: after so many steps, which are among its first `event` events."""

    job_id: str
    step: int = 0
    event: int = 0


@dataclass(frozen=True, slots=True)
class OutputJob:
    status: str
    waits_for: dict[str, int] | None
    conversation_id: str
    conversation_key: str
    user: str | None
    turn: int
    steps: int
    call_count: int
    event_count: int
    owner: str | None
    watched: bool
    truncated: bool
    parsed: Any
    finished_at: float | None


@dataclass(frozen=True, slots=True)
class OutputCall:
    id: str
    step: int
    name: str
    route: str
    arguments: Any
    model_call_id: str
    child_usage: list[int] | None
    files: dict[str, int] | None
    """The sizes of the files that the model got with its answer."""

    @classmethod
    def from_row(cls, details: dict[str, Any] | None, **columns: Any) -> "OutputCall":
        details = details or {}
        files = None if details.get("detached") else details.get("files")
        return cls(**columns, child_usage=details.get("child_usage"), files=files)


@dataclass(frozen=True, slots=True)
class Page:
    job: OutputJob
    transitions: list[Transition]
    messages: dict[int, dict[str, Any]]
    """The model's message of each step that the transitions complete."""
    usage: dict[int, Usage]
    """What each of those steps used."""
    calls: list[OutputCall]
    """Those of these steps and of the one before, whose sub-agents may have used more since."""
    answers: dict[str, str | LargeValue | None]
    approvals: list[str]


_JOB = Sql(
    select(*jobs.c[*OutputJob.__dataclass_fields__]).where(
        jobs.c.id == Arg("id"), unindexed(jobs.c.tenant) == Arg("tenant")
    ),
    into=OutputJob,
)
CALLS_OF_STEPS = Sql(
    select(*calls.c["id", "step", "name", "route", "arguments", "model_call_id", "details"])
    .where(calls.c.job_id == Arg("id"), calls.c.step >= Arg("first"), calls.c.step <= Arg("last"))
    .order_by(calls.c.step, calls.c.position),
    into=OutputCall.from_row,
)
_LARGE_ANSWER = LargeColumns(calls.c.answer)
_ANSWERS = Sql(
    select(calls.c.id, *_LARGE_ANSWER.selected()).where(Among(calls.c.id, "ids")),
    _LARGE_ANSWER.into(Call.snapshot),
)
_APPROVALS = Sql(
    select(func.coalesce(calls.c.duplicate_of, calls.c.id).label("id"))
    .where(
        Among(calls.c.job_id, JOBS_OF_TREE),
        unindexed(calls.c.waits_for).in_((WaitsFor.APPROVAL.value, WaitsFor.HOLDERS_APPROVAL.value)),
        calls.c.answer.is_(None),
    )
    .order_by(calls.c.id)
)
"""The calls that a job or its sub-agents wait for a person to decide."""
DUE_MUCH_LATER = Sql(
    select(*calls.c["id", "due_at"])
    .where(
        Among(calls.c.job_id, JOBS_OF_TREE),
        unindexed(calls.c.waits_for) == WaitsFor.SCHEDULED.value,
        calls.c.answer.is_(None),
        calls.c.due_at - Now() > 60,
    )
    .limit(1)
)
"""A call that holds up a job, or one of its sub-agents, for longer than a request should stay open."""


def page_after(store: Store, tenant: str, cursor: Cursor, with_results: bool) -> Page:
    """Raises `Refused` if the job is not the tenant's, or is deleted meanwhile."""
    job_id = cursor.job_id
    found, rows = store.read(
        _JOB(id=job_id, tenant=tenant), TRANSITIONS(id=job_id, after=cursor.event, count=_TRANSITIONS_AT_ONCE)
    )
    if not found:
        raise not_found("job", job_id)
    job = found[0]
    transitions = [row for row in rows if row.last <= job.event_count]
    told = [event for row in transitions for event in row.items]
    positions = {
        event["step"]: event["position"]
        for event in told
        if event["event"] == "step.completed" and event["step"] > cursor.step
    }
    ended = [event["call_id"] for event in told if event["event"] in CALL_ENDS] if with_results else []
    last = max(positions, default=cursor.step)
    its_calls: list[OutputCall] = []
    steps: list[step_log.Step] = []
    messages: list[list[dict[str, Any]]] = []
    if positions or job.finished_at:
        its_calls, steps, *messages = store.read_all(
            [
                CALLS_OF_STEPS(id=job_id, first=cursor.step, last=last),
                step_log.answered(job_id, cursor.step + 1, last),
                *(MESSAGE(key=job.conversation_key, position=position) for position in positions.values()),
            ]
        )
    if not all(messages) or (not transitions and cursor.event < job.event_count):
        raise not_found("job", job_id)
    waiting = store.rows(_APPROVALS(tree=job_id)) if JobWaitsFor.APPROVAL in (job.waits_for or ()) else []
    return Page(
        job=job,
        transitions=transitions,
        messages={step: row["message"] for step, [row] in zip(positions, messages, strict=True)},
        usage={step.number: step.usage for step in steps},
        calls=its_calls,
        answers=answers_of(store, ended),
        approvals=list(dict.fromkeys(call["id"] for call in waiting)),
    )


def answers_of(store: Store, call_ids: list[str]) -> dict[str, str | LargeValue | None]:
    """Return what the model was told of each call. Check first that the caller may read these calls."""
    found = store.rows(_ANSWERS(ids=call_ids)) if call_ids else []
    return {call.id: call.answer for call in found}
