"""What a request to `/v1/responses` asked for. Its output is not stored again: that is its job's steps.

A job has one response for each request that began or resumed it, known by the step after which it began.
"""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select

from toolq.database.sql import Among, Arg, Record, Sql, arguments_for, unindexed
from toolq.store.engine.large import LargeColumns
from toolq.store.engine.store import Store
from toolq.store.engine.tables import calls, jobs, messages, responses
from toolq.store.engine.transaction import Transaction

_LARGE_ANSWER = LargeColumns(calls.c.answer)

_ADD = Sql(
    lambda dialect: dialect.insert(responses).values(arguments_for(responses)).on_conflict_do_nothing()
)
_of_job = responses.c.job_id == Arg("job_id")
_own = (
    *(_of_job, responses.c.step == Arg("step")),
    *(jobs.c.id == responses.c.job_id, unindexed(jobs.c.tenant) == Arg("tenant")),
)
_FIND = Sql(select(*responses.c["job_id", "step", "created_at", "request"], jobs.c.agent).where(*_own))
_INPUT = Sql(select(responses.c.input).where(*_own))
_LATEST = Sql(select(func.max(responses.c.step).label("step")).where(_of_job))
_CALLS = Sql(
    select(*calls.c["id", "step", "name", "route", "arguments", "model_call_id"])
    .where(calls.c.job_id == Arg("job_id"), calls.c.step >= Arg("first"), calls.c.step <= Arg("last"))
    .order_by(calls.c.step, calls.c.position)
)
_ANSWERS = Sql(
    select(calls.c.id, calls.c.child_usage, *_LARGE_ANSWER.selected()).where(
        Among(calls.c.id, "ids"), unindexed(calls.c.tenant) == Arg("tenant")
    )
)
_MESSAGES = Sql(
    select(*messages.c["position", "message", "raw"]).where(
        messages.c.conversation_key == Arg("key"), messages.c.position == Arg("position")
    )
)


@dataclass(frozen=True, slots=True)
class ResponseRequest:
    request: dict[str, Any]
    """The fields that its response repeats."""
    input: list[dict[str, Any]] | None
    """None where the client has asked for it not to be stored."""


def add(tx: Transaction, job_id: str, step: int, asked: ResponseRequest) -> None:
    """The same results again resume nothing, and get the response that they had."""
    tx.write(_ADD(job_id=job_id, step=step, created_at=tx.now, request=asked.request, input=asked.input))


def find(store: Store, tenant: str, job_id: str, step: int) -> Record | None:
    return next(iter(store.rows(_FIND(tenant=tenant, job_id=job_id, step=step))), None)


def input_of(store: Store, tenant: str, job_id: str, step: int) -> list[dict[str, Any]] | None:
    return next((row["input"] for row in store.rows(_INPUT(tenant=tenant, job_id=job_id, step=step))), None)


def is_latest(store: Store, job_id: str, step: int) -> bool:
    return bool(store.rows(_LATEST(job_id=job_id))[0]["step"] == step)


def steps(store: Store, job: Record, events: list[Record]) -> tuple[dict[int, Record], list[Record]]:
    """For these `step.completed` events: their messages by position, and their calls in order."""
    if not events:
        return {}, []
    its_calls, *found = store.read(
        _CALLS(job_id=job["id"], first=events[0]["step"], last=events[-1]["step"]),
        *(_MESSAGES(key=job["conversation_key"], position=event["position"]) for event in events),
    )
    return {rows[0]["position"]: rows[0] for rows in found if rows}, its_calls


def answers(store: Store, tenant: str, call_ids: list[str]) -> dict[str, Record]:
    """What the model was told of those that are the tenant's calls. A large `answer` is a `LargeValue`."""
    found = store.rows(_ANSWERS(tenant=tenant, ids=call_ids)) if call_ids else []
    return {call["id"]: call for call in _LARGE_ANSWER.marked(found)}
