"""Storing what came of a request to the model."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from toolq.core.codes import Code
from toolq.core.message import Message, Origin
from toolq.core.outcome import Failure
from toolq.core.plan import Plan, PlannedCall
from toolq.core.route import Route
from toolq.core.spec import JobKind
from toolq.core.usage import Payment
from toolq.database.sql import Query
from toolq.store.calls import effects, lifecycle
from toolq.store.calls.routes import ROUTES
from toolq.store.conversations import history
from toolq.store.engine.locks import lock_job, lock_jobs
from toolq.store.engine.rows import Call, Job, new_id
from toolq.store.engine.transaction import Transaction
from toolq.store.jobs import charges, claims, step_log, turns
from toolq.store.jobs.step_log import Step
from toolq.store.telemetry import facts

_LIMITS = (Code.MAX_STEPS, Code.MAX_TOOL_CALLS, Code.TOKEN_BUDGET, Code.COST_BUDGET)
_ORCHESTRATOR_DIED = Failure(Code.ORCHESTRATOR_LOST, "The orchestrator that was asking the model died.")
_WAITS_AFTER_DEATHS = (0, 1, 5, 30, 120)


@dataclass(frozen=True, slots=True)
class Answered:
    job_id: str
    token: int
    plan: Plan


@dataclass(frozen=True, slots=True)
class Destination:
    """Where a request that failed had gone."""

    model: str
    failing_provider: str | None
    """None if the request itself was wrong."""
    falls_back: bool
    is_failing_model: bool = False
    """Whether it counts against the health of a model that the API lists."""


def complete_and_claim(
    tx: Transaction,
    answered: Sequence[Answered],
    owner: str,
    count: int,
    after_tenant: str,
    known: claims.Known,
    ready_since: float = 0,
    skipped_tenants: Sequence[str] = (),
) -> tuple[list[bool], list[claims.Claim]]:
    """Store many steps and claim more jobs in one commit, so a step costs less the busier the loop is."""
    ready, *last_paid = _lock(tx, answered, claims.ready(after_tenant, count, ready_since, skipped_tenants))
    claimed = claims.claim(tx, owner, [tx.load(Job, record) for record in ready], known)
    return [_complete(tx, step, paid) for step, paid in zip(answered, last_paid, strict=True)], claimed


def complete(tx: Transaction, job_id: str, token: int, plan: Plan) -> bool:
    """Store a step and carry out its plan, unless the claim is gone: cancelled, timed out or taken over."""
    answered = Answered(job_id, token, plan)
    [last_paid] = _lock(tx, [answered])
    return _complete(tx, answered, last_paid)


def _lock(tx: Transaction, answered: Sequence[Answered], *also: Query[Any]) -> list[list[Any]]:
    """Lock the steps' jobs. Returns the rows of `also`, and then each job's latest paid request."""
    job_ids = [step.job_id for step in answered]
    ending = [step.job_id for step in answered if step.plan.ends_job]
    return lock_jobs(tx, job_ids, ending, *also, *(step_log.LAST_PAID(job_id=each) for each in job_ids))


def _complete(tx: Transaction, answered: Answered, last_paid: list[Step]) -> bool:
    token, plan = answered.token, answered.plan
    job = _lock_claimed(tx, answered.job_id, token, to_end=plan.ends_job)
    if job is None:
        return False
    if job.unread and plan.answer and not plan.calls:  # the model has yet to hear the user out
        # The message has renewed a follow-up's limits since this step was claimed.
        plan = replace(plan, answer={}, failure=None if job.kind == JobKind.FOLLOW_UP else plan.past_a_limit)
        job.update(repairs=0, ready_at=tx.now)
    elif job.unread and job.kind == JobKind.FOLLOW_UP and plan.failure and plan.failure.code in _LIMITS:
        # So a limit that this step met ends only its calls, which were never checked.
        plan = replace(plan, failure=None, calls=[replace(each, failure=plan.failure) for each in plan.calls])
        job.update(repairs=0, ready_at=None if plan.calls else tx.now)
    facts.request_answered(tx, job, plan)
    payment, position = Payment(token, plan.model or job.model, plan.usage), job.message_count
    is_new = charges.charge_step(tx, job, payment, last_paid)
    step_log.add_answer(tx, job, payment, position, is_new=is_new)
    history.append(tx, job, Message(plan.message, Origin.MODEL, plan.raw))
    job.update(steps=job.steps + 1, owner=None, model_failures=0, **plan.answer)
    tx.emit(job, "step.completed", step=job.steps, claim=token, position=position)

    if plan.calls:
        job.update(repairs=0)
        open_calls(tx, job, plan)
    elif plan.repair:
        history.append(tx, job, Message.prompt(plan.repair))
        job.update(repairs=job.repairs + 1, ready_at=tx.now, streaks=None)
    if plan.ends_job:
        turns.end(tx, job, plan.failure)
    return True


def fail(
    tx: Transaction,
    job_id: str,
    token: int,
    failure: Failure,
    retry_in: float | None,
    sent_to: Destination | None = None,
) -> None:
    """Store a request that got no reply. The wait for the next one is only a time on the job's row."""
    job = _lock_claimed(tx, job_id, token, to_end=retry_in is None)
    if job is None:
        return
    model, falls_back = (sent_to.model, sent_to.falls_back) if sent_to else (None, False)
    if sent_to and sent_to.failing_provider:
        facts.provider_asked(tx, sent_to.failing_provider, answered=False)
    if sent_to and sent_to.is_failing_model:
        facts.model_failed(tx, sent_to.model)
    if retry_in is not None:
        job.update(model_failures=job.model_failures + (not falls_back))
        _ask_again(tx, job, failure, retry_in, model, falls_back)
        return
    if failure.code in (Code.COST_BUDGET, Code.TOKEN_BUDGET):
        job.update(owner=None)  # no request was sent
    turns.end(tx, job, failure, model=model)


def give_back(tx: Transaction, job_id: str, token: int) -> bool:
    """Free a claim that its loop has dropped. That is not the model's failure, so uses no retry."""
    if job := _lock_claimed(tx, job_id, token, to_end=False):
        lost = Failure(Code.ORCHESTRATOR_LOST, "The orchestrator that was asking the model stopped.")
        _ask_again(tx, job, lost, 0)
    return job is not None


def take_back(tx: Transaction, job_id: str, token: int) -> bool:
    """Free a claim whose loop has died. The step may be the cause, so each time it waits longer."""
    job = _lock_claimed(tx, job_id, token, to_end=True)
    if job is None:
        return False
    earlier = chain(*tx.read_all(queries)) if (queries := step_log.failed_tries(job)) else ()
    deaths = sum(step.error == _ORCHESTRATOR_DIED.error for step in earlier)
    if deaths < len(_WAITS_AFTER_DEATHS):
        # Jobs that were lost together come back apart, so that the others outlive the one at fault.
        _ask_again(tx, job, _ORCHESTRATOR_DIED, _WAITS_AFTER_DEATHS[deaths] * random.uniform(1, 2))
    else:
        message = (
            f"An orchestrator died each of the {deaths + 1} times that one took this step. If it runs out of "
            "memory, give it more, or lower TOOLQ_MAX_OPEN_REQUEST_BYTES and TOOLQ_MAX_HISTORY_BYTES."
        )
        turns.end(tx, job, Failure(Code.ORCHESTRATOR_LOST, message))
    return True


def _lock_claimed(tx: Transaction, job_id: str, token: int, *, to_end: bool) -> Job | None:
    job = lock_job(tx, job_id, with_conversation=to_end)
    return job if job and job.owner and job.claim == token else None


def _ask_again(
    tx: Transaction,
    job: Job,
    failure: Failure,
    delay: float,
    model: str | None = None,
    falls_back: bool = False,
) -> None:
    facts.request_failed(tx, job, failure)
    job.update(owner=None, ready_at=tx.now + delay)
    step_log.add_failure(tx, job, failure, model, falls_back=falls_back)
    tx.emit(job, "step.retrying", step=job.steps + 1, claim=job.claim)


def open_calls(tx: Transaction, job: Job, plan: Plan) -> None:
    job.update(call_count=job.call_count + len(plan.calls), unanswered=True)
    opened = [tx.add(_new_call(tx, job, position, planned)) for position, planned in enumerate(plan.calls)]
    # Effects are locked in one order, whatever the model's was.
    effects.lock(tx, opened)
    for call in opened:
        if failure := plan.calls[call.position].failure:
            lifecycle.end(tx, job, call, failure)
        elif not plan.ends_job:  # or the job's end answers it
            if plan.detach_after is not None and call.route != Route.CLIENT:
                call.update(detach_at=tx.now + plan.detach_after)
                tx.announce("due", plan.detach_after)
            ROUTES[call.route].dispatch(tx, job, call)


def _new_call(tx: Transaction, job: Job, position: int, planned: PlannedCall) -> Call:
    if job.kind == JobKind.REPLAY:  # here and not in the loop, so that no plan can make a replay act
        planned = replace(planned, route=Route.RECORDED, options=None, effects=())
    return Call.new(
        id=new_id("call"),
        job_id=job.id,
        tenant=job.tenant,
        step=job.steps,
        position=position,
        created_at=tx.now,
        model_call_id=planned.model_call_id,
        name=planned.name,
        route=planned.route,
        arguments=planned.arguments,
        raw_arguments=planned.raw_arguments,
        signature=planned.signature,
        written_signature=planned.written_signature,
        options=planned.options,
        result=planned.result,
        effect=planned.effects[0] if planned.effects else None,
        former_effects=planned.effects[1:] or None,
    )
