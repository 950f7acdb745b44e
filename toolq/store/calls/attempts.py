"""Attempts: a worker claims a call, and later says how it went."""

import random
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import select

from toolq.core.definition import ToolDefinition
from toolq.core.outcome import Effect, Failure, Outcome, Success
from toolq.database.sql import Arg, Sql
from toolq.store.calls import cache, effects, lifecycle, limits
from toolq.store.engine import tables
from toolq.store.engine.locks import lock_call
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction
from toolq.store.telemetry import facts, spans
from toolq.tools.decorator import ToolContext
from toolq.tracing import Place

_LONGEST_BACKOFF = 3600

OPEN_ON_WORKER = Sql(
    select(*tables.calls.c["id", "job_id", "token", "status"]).where(tables.calls.c.worker == Arg("worker"))
)


@dataclass(frozen=True, slots=True)
class Started:
    arguments: dict[str, Any]
    context: ToolContext
    at_most_once: bool
    span: Place


def start(tx: Transaction, call_id: str, tool: ToolDefinition, worker: str, token: str) -> Started | None:
    """Claim a published call, or give None: a message may be repeated, late, or for no call at all.

    Repeating it with the same token is safe, so a worker that lost the commit's reply can ask again.
    """
    found = lock_call(tx, call_id, with_inputs=True)
    if found is None or found[1].name != tool.name:
        return None
    job, call = found
    if call.token != token or call.status != "in_progress":
        if call.waits_for != "worker" or not _cleared_to_run(tx, job, call, tool):
            return None
        attempt = {"worker": worker, "queued_at": call.queued_at, "started_at": tx.now}
        call.attempts, call.worker, call.token = [*call.attempts, attempt], worker, token
        lifecycle.move(tx, job, call, "in_progress")
    context = ToolContext(
        job_id=job.id,
        conversation_id=job.conversation_id,
        call_id=call.id,
        attempt=len(call.attempts),
        tenant=job.tenant,
        user=job.user,
        metadata=job.metadata,
        idempotency_key=call.id,
    )
    return Started(call.arguments, context, call.policy.at_most_once, spans.place_of_attempt(job, call))


def finish(tx: Transaction, call_id: str, token: str, outcome: Outcome, *, taken_over: bool = False) -> bool:
    """Close an attempt, if it is still the open one. `taken_over` says that its whole worker is gone."""
    found = lock_call(tx, call_id)
    if found is None or found[1].token != token:
        return False
    job, call = found
    policy = call.policy
    error = None if isinstance(outcome, Success) else {"code": outcome.code, "message": outcome.message}
    call.attempts = [*call.attempts[:-1], call.attempts[-1] | {"finished_at": tx.now, "error": error}]
    call.worker = call.token = None
    facts.attempt_ended(tx, job, call, outcome, taken_over)
    if policy.limited:
        tx.then(limits.release, call.name)
    if call.final:
        return True

    if isinstance(outcome, Success):
        if policy.cache_ttl:
            cache.put(tx, job, call, policy.cache_ttl)
        lifecycle.end(tx, job, call, outcome)
    elif policy.at_most_once and outcome.effect == Effect.UNKNOWN:
        lifecycle.end(tx, job, call, _unknown(outcome.message))
    elif outcome.retry and not policy.at_most_once and len(call.attempts) <= policy.retries:
        doubled = policy.backoff * 2 ** min(len(call.attempts) - 1, 32)
        delay = (
            0 if taken_over else min(doubled, max(policy.backoff, _LONGEST_BACKOFF)) * random.uniform(1, 1.25)
        )
        _retry(tx, job, call, delay, error)
    elif len(call.attempts) > 1 and outcome.effect == Effect.NONE:
        # That this attempt changed nothing says nothing of the earlier ones.
        lifecycle.end(tx, job, call, replace(outcome, effect=Effect.UNKNOWN))
    else:
        lifecycle.end(tx, job, call, outcome)
    lifecycle.settle(tx, job)
    return True


def _cleared_to_run(tx: Transaction, job: Job, call: Call, tool: ToolDefinition) -> bool:
    """Apply the policy of the code that will run, which a deploy may have changed since the call's step.

    A safeguard holds if either version has it.
    """
    asked, own = call.policy, tool.policy
    if own != asked:
        once = asked if asked.once_per is not None else own
        call.options = replace(
            own,
            approval=asked.approval or own.approval,
            at_most_once=asked.at_most_once or own.at_most_once,
            once_per=once.once_per,
            once_ttl=once.once_ttl,
        ).to_stored()
        if own.at_most_once and call.attempts:
            lifecycle.end(tx, job, call, _unknown("An earlier attempt did not succeed."))
        elif (own.approval and call.decision is None) or (own.once_per is not None and call.effect is None):
            call.effect = call.effect or effects.key_of(job.tenant, tool, call.arguments)
            lifecycle.admit(tx, job, call)
        lifecycle.settle(tx, job)
        if call.waits_for != "worker" or tx.deliveries:
            return False
    if own.limited and not limits.may_start(tx, call):
        call.waits_for = "limit"
        tx.announce("due", 0.25)
        return False
    return True


def _retry(tx: Transaction, job: Job, call: Call, delay: float, error: dict[str, str] | None) -> None:
    lifecycle.move(tx, job, call, "queued", error=error, retry_at=tx.now + delay)
    if delay:
        call.waits_for, call.due_at = "backoff", tx.now + delay
        tx.announce("due", delay)
    else:
        lifecycle.enqueue(tx, call)


def _unknown(cause: str) -> Failure:
    return Failure("outcome_unknown", f"{cause.rstrip('.')}. {lifecycle.UNKNOWN}", effect=Effect.UNKNOWN)
