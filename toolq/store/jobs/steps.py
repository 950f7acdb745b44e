"""Steps: a loop claims a ready job, asks the model, and stores what came of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from sqlalchemy import select

from toolq.core.outcome import Failure
from toolq.database.sql import Arg, Now, Record, Sql, unindexed
from toolq.store.calls import lifecycle
from toolq.store.engine import tables
from toolq.store.engine.locks import JOB_STATE, job_locks, lock_job, lock_job_and_conversation
from toolq.store.engine.rows import Call, Job, new_id
from toolq.store.engine.transaction import Transaction
from toolq.store.jobs import history, turns
from toolq.store.telemetry import facts

_jobs = tables.jobs.c
_READY = Sql(
    select(*JOB_STATE, _jobs.settings)
    .where(_jobs.ready_at <= Now(), unindexed(_jobs.tenant) > Arg("after"))
    .order_by(unindexed(_jobs.tenant), _jobs.id)
    .limit(Arg("count"))
    .with_for_update(skip_locked=True)
)
CLAIMED_BY = Sql(select(_jobs.id, _jobs.claim).where(_jobs.owner == Arg("owner")))


@dataclass(frozen=True, slots=True)
class Claim:
    job: Job
    new_messages: list[Record]
    """The history from where the loop's copy of it ends."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PlannedCall:
    """It is refused if it has a `failure`, goes to a worker if it has `options`, or is the client's."""

    model_call_id: str
    name: str
    arguments: dict[str, Any]
    signature: str
    raw_arguments: str | None = None
    options: dict[str, Any] | None = None
    effect: str | None = None
    failure: Failure | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """What follows from a reply. With no calls, no `repair` and no `failure`, the job is complete."""

    message: dict[str, Any]
    raw: dict[str, Any] | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    calls: Sequence[PlannedCall] = ()
    repair: str | None = None
    """What to tell the model of an answer that broke the output's schema."""
    failure: Failure | None = None
    answer: dict[str, Any] = field(default_factory=dict)
    """The `output`, `parsed` and `truncated` of a complete job."""

    @property
    def ends_job(self) -> bool:
        return bool(self.failure or self.answer)


@dataclass(frozen=True, slots=True)
class Answered:
    job_id: str
    token: int
    plan: Plan


def exchange(
    tx: Transaction,
    answered: list[Answered],
    owner: str,
    count: int,
    after_tenant: str,
    known: Callable[[Job], int],
) -> tuple[list[bool], list[Claim]]:
    """`complete` many steps and `claim` more in one commit, so a step costs less the busier the loop is."""
    ending = [step.job_id for step in answered if step.plan.ends_job]
    tx.read_ahead(
        *job_locks([step.job_id for step in answered], ending), _READY(after=after_tenant, count=count)
    )
    claims = claim(tx, owner, count, after_tenant, known)
    return [complete(tx, step.job_id, step.token, step.plan) for step in answered], claims


def claim(
    tx: Transaction, owner: str, count: int, after_tenant: str, known: Callable[[Job], int]
) -> list[Claim]:
    """Claim ready jobs, by tenant and then oldest first. `known` says how much of a history the loop has."""
    ready = [tx.load(Job, record) for record in tx.rows(_READY(after=after_tenant, count=count))]
    wanted = [
        ([history.messages_since(job, have)] if (have := known(job)) < job.message_count else [])
        + ([history.answers_of(job)] if job.unanswered else [])
        for job in ready
    ]
    found = iter(tx.read(*(query for queries in wanted for query in queries)) if any(wanted) else [])
    claims = []
    for job, queries in zip(ready, wanted, strict=True):
        results = list(islice(found, len(queries)))
        answers = history.append_answers(tx, job, results.pop()) if job.unanswered else []
        job.owner, job.claim, job.claimed_at, job.ready_at = owner, job.claim + 1, tx.now, None
        if job.status == "queued":
            job.status = "in_progress"
            tx.emit(job, "job.in_progress")
        claims.append(Claim(job, (results[0] if results else []) + answers))
    return claims


def complete(tx: Transaction, job_id: str, token: int, plan: Plan) -> bool:
    """Store a step and carry out its plan, unless the claim is gone: cancelled, timed out or taken over."""
    job, conversation = _lock_claimed(tx, job_id, token, to_end=plan.ends_job)
    if job is None:
        return False
    facts.request_ended(tx, job, plan)
    history.append(tx, job, plan.message, plan.raw)
    job.steps += 1
    job.input_tokens += plan.input_tokens
    job.output_tokens += plan.output_tokens
    job.owner, job.model_failures = None, 0
    step = {
        "step": job.steps,
        "claim": token,
        "started_at": job.claimed_at,
        "position": job.message_count - 1,
    }
    tx.emit(job, "step.completed", **step, usage=[plan.input_tokens, plan.output_tokens])

    if plan.calls:
        _open_calls(tx, job, plan)
    elif plan.repair:
        history.append(tx, job, {"role": "user", "content": plan.repair})
        job.repairs, job.ready_at, job.streaks = job.repairs + 1, tx.now, None
    for column, value in plan.answer.items():
        setattr(job, column, value)
    if plan.ends_job:
        turns.end(tx, job, conversation, plan.failure)
    lifecycle.settle(tx, job)
    return True


def fail(tx: Transaction, job_id: str, token: int, failure: Failure, retry_in: float | None) -> None:
    """Store a request that got no reply. The wait for the next one is only a time on the job's row."""
    job, conversation = _lock_claimed(tx, job_id, token, to_end=retry_in is None)
    if job is None:
        return
    if retry_in is None:
        turns.end(tx, job, conversation, failure)
    else:
        job.model_failures, job.model_error = job.model_failures + 1, failure.message
        _ask_again(tx, job, failure, retry_in)


def give_back(tx: Transaction, job_id: str, token: int) -> bool:
    """Free a claim whose loop has died or dropped it. That is not the model's failure, so uses no retry."""
    job, _ = _lock_claimed(tx, job_id, token, to_end=False)
    if job is not None:
        _ask_again(
            tx, job, Failure("orchestrator_lost", "The orchestrator that was asking the model stopped."), 0
        )
    return job is not None


def _lock_claimed(tx: Transaction, job_id: str, token: int, *, to_end: bool) -> tuple[Job | None, Record]:
    job, conversation = (
        (lock_job_and_conversation(tx, job_id) or (None, {})) if to_end else (lock_job(tx, job_id), {})
    )
    return job if job and job.owner and job.claim == token else None, conversation


def _ask_again(tx: Transaction, job: Job, failure: Failure, delay: float) -> None:
    facts.request_ended(tx, job, failure)
    job.owner, job.ready_at = None, tx.now + delay
    error = {"code": failure.code, "message": failure.message}
    step = {"step": job.steps + 1, "claim": job.claim, "started_at": job.claimed_at}
    tx.emit(job, "step.retrying", **step, error=error, retry_at=job.ready_at)


def _open_calls(tx: Transaction, job: Job, plan: Plan) -> None:
    job.call_count += len(plan.calls)
    job.open_calls, job.unanswered = len(plan.calls), True
    opened = [tx.add(_new_call(tx, job, position, planned)) for position, planned in enumerate(plan.calls)]
    # Effects are locked in one order, whatever the model's was.
    for call in sorted(opened, key=lambda call: call.effect or ""):
        if failure := plan.calls[call.position].failure:
            lifecycle.end(tx, job, call, failure)
        elif plan.ends_job:
            continue  # the job's end answers it
        elif call.options is None:
            lifecycle.await_action(tx, job, call, "awaiting_result")
        else:
            lifecycle.admit(tx, job, call)


def _new_call(tx: Transaction, job: Job, position: int, planned: PlannedCall) -> Call:
    return Call.new(
        id=new_id("call"),
        job_id=job.id,
        tenant=job.tenant,
        step=job.steps,
        position=position,
        waits_for="worker",
        created_at=tx.now,
        model_call_id=planned.model_call_id,
        name=planned.name,
        arguments=planned.arguments,
        raw_arguments=planned.raw_arguments,
        signature=planned.signature,
        options=planned.options,
        effect=planned.effect,
    )
