"""A worker's transitions: it claims calls, to check them or to run them, and says how each went."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select

from toolq.core.approval import Approval, Terms
from toolq.core.definition import Policy, ToolDefinition
from toolq.core.outcome import Deferral, Effect, Failure, NeedsApproval, Outcome, Progress, Success, Verdict
from toolq.core.statuses import PUBLISHED, CallStatus, WaitsFor
from toolq.database.sql import Arg, Sql
from toolq.store.calls import answers, approvals, cache, effects, lifecycle, limits
from toolq.store.calls.routes import worker as route
from toolq.store.engine.locks import lock_calls
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.tables import calls
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import Work
from toolq.store.telemetry import facts, spans
from toolq.tools.decorator import ToolContext
from toolq.tracing import SpanAddress

_LONGEST_BACKOFF = 3600

OPEN_ON_WORKER = Sql(
    select(*calls.c["id", "job_id", "token", "status", "finished_at"]).where(calls.c.worker == Arg("worker"))
)


@dataclass(frozen=True, slots=True)
class Wanted:
    """Asking again with the same token is safe, for a worker that lost the commit's reply."""

    call_id: str
    tool: ToolDefinition
    token: str


@dataclass(frozen=True, slots=True)
class Started:
    arguments: dict[str, Any]
    context: ToolContext
    at_most_once: bool
    span: SpanAddress
    check: bool = False
    """Whether to run the tool's check, and not the tool."""


@dataclass(frozen=True, slots=True)
class Ended:
    call_id: str
    token: str
    outcome: Verdict
    taken_over: bool = False
    """Whether its whole worker is thought gone. That worker may yet come back with the real outcome."""
    progress: Progress | None = None
    """The tool's last word, if that is not stored yet."""


def finish_and_start(
    tx: Transaction, worker: str, ended: Sequence[Ended], wanted: Sequence[Wanted]
) -> tuple[list[bool], list[Started | None]]:
    """Store many outcomes and claim many calls in one commit.

    Gives whether each outcome was still wanted, and each claim. A claim is None where the message was
    repeated, late, or for no call at all.
    """
    inputs = {"of_job": ("metadata",), "of_call": ("arguments",)} if wanted else {}
    ids = {each.call_id for each in ended} | {each.call_id for each in wanted}
    locked = {call.id: (job, call) for job, call in lock_calls(tx, ids, **inputs)}
    stored = [False] * len(ended)
    claims: list[Started | None] = [None] * len(wanted)

    # Effects are locked first and then limits, each in the order of their keys.
    cleared = []
    items: list[tuple[int, Ended | Wanted]] = [*enumerate(ended), *enumerate(wanted)]
    known = [(number, item, *locked[item.call_id]) for number, item in items if item.call_id in locked]
    coming = [key for _, item, job, call in known for key in _new_keys(tx, job, call, item)]
    effects.lock(tx, (call for _, call in locked.values()), *coming)
    for number, item, job, call in sorted(known, key=lambda each: each[3].effect or ""):
        if isinstance(item, Ended):
            stored[number] = _finish(tx, job, call, item)
        elif call.name == item.tool.name and _apply_policy(tx, job, call, item) and _holds(tx, job, call):
            cleared.append((number, item, job, call))
    room = limits.Room(tx)
    for number, asked, job, call in sorted(cleared, key=lambda each: each[3].name):
        claims[number] = _start(tx, job, call, asked, worker, room)
    return stored, claims


def start(tx: Transaction, call_id: str, tool: ToolDefinition, worker: str, token: str) -> Started | None:
    return finish_and_start(tx, worker, [], [Wanted(call_id, tool, token)])[1][0]


def finish(tx: Transaction, call_id: str, token: str, outcome: Verdict, *, taken_over: bool = False) -> bool:
    return finish_and_start(tx, "", [Ended(call_id, token, outcome, taken_over)], [])[0][0]


def note_progress(tx: Transaction, latest: Mapping[tuple[str, str], Progress]) -> None:
    """`latest` is by the call's id and the attempt's token."""
    for job, call in lock_calls(tx, {call_id for call_id, _ in latest}):
        _note_progress(tx, job, call, latest.get((call.id, call.token or "")))


def _note_progress(tx: Transaction, job: Job, call: Call, progress: Progress | None) -> None:
    if progress and not call.status.final:
        call.update(progress=progress._asdict())
        lifecycle.note(tx, job, call, "progress", progress=call.progress)


def _new_keys(tx: Transaction, job: Job, call: Call, item: Ended | Wanted) -> list[str]:
    """The keys that this transaction may give the call's hold, from a check's verdict or a new deploy."""
    if isinstance(item, Ended):
        passed = call.waits_for == WaitsFor.VERDICT and call.policy.once_by != "arguments"
        if passed and isinstance(item.outcome, Success | NeedsApproval):
            return effects.keys_of_value(call, item.outcome.value)
        return []
    keys = effects.keys_of(job.tenant, item.tool, tx.large(call, "arguments"))
    # A hold that the call has stands, unless its effect has since been renamed or is compared otherwise.
    is_outdated = item.tool.policy.once_by == "arguments" and (
        call.effect in keys[1:] or call.policy.once_by != "arguments"
    )
    return keys if call.effect is None or is_outdated else []


def _apply_policy(tx: Transaction, job: Job, call: Call, wanted: Wanted) -> bool:
    """Go by the code that will run, which a deploy may have changed since the call's step.

    A safeguard holds if either version has it. Gives False where a new one sends the call back.
    """
    asked, keys = call.policy, _new_keys(tx, job, call, wanted)
    if call.waits_for not in PUBLISHED:
        return True
    if (policy := wanted.tool.policy.with_safeguards_of(asked)) != asked:
        call.update(options=policy.to_stored())
    if keys:
        effects.rename(call, keys)
    if policy.once_by != "arguments" and (policy.once_by, policy.effect) != (asked.once_by, asked.effect):
        call.update(checked=False)
    if not _may_repeat(call):
        last = call.attempts[-1]["error"]
        lifecycle.end(tx, job, call, _unrepeated(call, Failure(**last, retry=True, effect=Effect.UNKNOWN)))
    elif route.needs_check(call):
        call.update(waits_for=WaitsFor.CHECK)
        return True
    elif keys or approvals.is_needed(call):
        route.dispatch(tx, job, call)
    else:
        return True
    lifecycle.settle(tx, job)
    return False


def _holds(tx: Transaction, job: Job, call: Call) -> bool:
    """False where, while the call waited, another took its effect or an equal one's outcome was lost."""
    if call.waits_for == WaitsFor.WORKER and (held := effects.find_obstacle(tx, job, call)):
        route.give_way(tx, job, call, held)
        lifecycle.settle(tx, job)
        return False
    return True


def _may_repeat(call: Call) -> bool:
    """Whether the tool allows another attempt after those that the call has had."""
    if call.policy.at_most_once:
        return not effects.may_have_happened(call)
    harmless = all(each.get("effect") == Effect.NONE or each.get("own_retry") for each in call.attempts)
    return harmless or call.policy.idempotent


def _unrepeated(call: Call, failure: Failure) -> Failure:
    """How a call ends that may have acted, and gets no further attempt."""
    if call.at_most_once:
        return answers.unknown(failure.message)
    return answers.may_have_acted(failure) if failure.retry and not call.policy.idempotent else failure


def _start(
    tx: Transaction, job: Job, call: Call, asked: Wanted, worker: str, room: limits.Room
) -> Started | None:
    if call.token == asked.token and not call.status.final:
        pass  # it has this claim already
    elif call.waits_for == WaitsFor.CHECK and _can_check(asked.tool.policy, call.policy):
        call.update(waits_for=WaitsFor.VERDICT, worker=worker, token=asked.token, published_at=tx.now)
    elif call.waits_for != WaitsFor.WORKER:
        return None
    elif asked.tool.policy.limited and not room.take(call):
        call.update(waits_for=WaitsFor.LIMIT)
        tx.announce("due", 0.25)
        return None
    else:
        attempt = {"worker": worker, "token": asked.token, "queued_at": call.queued_at, "started_at": tx.now}
        call.update(attempts=[*call.attempts, attempt], worker=worker, token=asked.token)
        lifecycle.move(tx, job, call, CallStatus.IN_PROGRESS)
        lifecycle.settle(tx, job)
    checking = call.waits_for == WaitsFor.VERDICT
    context = ToolContext(
        job_id=job.id,
        conversation_id=job.conversation_id,
        call_id=call.id,
        attempt=len(call.attempts) + checking,
        tenant=job.tenant,
        user=job.user,
        metadata=tx.large(job, "metadata"),
        idempotency_key=call.id,
        agent=job.agent,
        agent_version=job.agent_version,
        approvals=[
            {name: each[name] for name in ("person", "by", "key", "at")}
            for each in Approval.from_stored(call.approval).given
        ],
    )
    at_most_once = call.at_most_once and not checking
    return Started(
        tx.large(call, "arguments"), context, at_most_once, spans.address_of_attempt(job, call), checking
    )


def _can_check(own: Policy, needed: Policy) -> bool:
    return own.check == needed.check and needed.once_by in ("arguments", own.once_by)


def _finish(tx: Transaction, job: Job, call: Call, ended: Ended) -> bool:
    outcome = ended.outcome
    if call.token != ended.token:
        if ended.taken_over or not isinstance(outcome, Outcome):
            return False
        return _finish_late(tx, job, call, ended.token, outcome)
    call.update(worker=None, token=None)
    _note_progress(tx, job, call, ended.progress)
    if call.attempt_is_open:
        assert not isinstance(outcome, NeedsApproval)
        _finish_attempt(tx, job, call, outcome, ended.taken_over)
    elif not call.status.final:
        if keys := _new_keys(tx, job, call, ended):
            effects.rename(call, keys)
        _finish_check(tx, job, call, outcome, ended.taken_over)
    lifecycle.settle(tx, job)
    return True


def _finish_check(tx: Transaction, job: Job, call: Call, verdict: Verdict, taken_over: bool) -> None:
    if isinstance(verdict, Failure):
        call.update(check_failures=call.check_failures + 1)
        if verdict.retry and call.check_failures <= call.policy.retries:
            _retry(tx, job, call, verdict, 0 if taken_over else _backoff(call.policy, call.check_failures))
        else:
            lifecycle.end(tx, job, call, verdict)
        return
    if isinstance(verdict, NeedsApproval):
        approvals.require(call, Terms(verdict.reason, verdict.role, verdict.approvals))
    call.update(checked=True, check_failures=0)
    route.dispatch(tx, job, call)


def _finish_attempt(
    tx: Transaction, job: Job, call: Call, outcome: Outcome | Deferral, taken_over: bool
) -> None:
    policy = call.policy
    closed: dict[str, Any] = {"finished_at": tx.now, "error": None, "effect": Effect.DONE}
    if isinstance(outcome, Failure):
        error = {"code": outcome.code, "message": outcome.detail or outcome.message}
        closed |= {"error": error, "effect": outcome.effect, "taken_over": taken_over}
        closed |= {"own_retry": True} if outcome.own_retry else {}
    elif isinstance(outcome, Deferral):
        closed |= {"effect": Effect.UNKNOWN, "deferred": True}
    call.update(attempts=[*call.attempts[:-1], call.attempts[-1] | closed])
    facts.attempt_ended(
        tx, job, call, Success(None) if isinstance(outcome, Deferral) else outcome, taken_over
    )
    cache.note_change(tx, job, call)
    if policy.limited:
        tx.then(Work.RELEASE_LIMIT, call.name)

    if isinstance(outcome, Deferral):
        if not call.status.final:
            lifecycle.await_action(tx, job, call, CallStatus.AWAITING_RESULT)
    elif call.status.final:
        _settle_with(tx, job, call, outcome)
    elif isinstance(outcome, Success):
        if policy.cache_ttl:
            cache.put(tx, job, call, policy.cache_ttl)
        lifecycle.end(tx, job, call, outcome)
    elif (
        outcome.retry
        and len(call.attempts) <= policy.retries
        and not policy.at_most_once
        and _may_repeat(call)
    ):
        _retry(tx, job, call, outcome, 0 if taken_over else _backoff(policy, len(call.attempts)))
    else:
        lifecycle.end(
            tx, job, call, _unrepeated(call, outcome) if outcome.effect == Effect.UNKNOWN else outcome
        )


def _finish_late(tx: Transaction, job: Job, call: Call, token: str, outcome: Outcome) -> bool:
    """The real outcome of an attempt that was taken over. It matters where a person has to check."""
    lost = next(
        (each for each in call.attempts if each.get("token") == token and each.get("taken_over")), None
    )
    effect = Effect.DONE if isinstance(outcome, Success) else outcome.effect
    if lost is None or effect == Effect.UNKNOWN or not (call.resolvable or call.resolution):
        return False
    known = lost | {"effect": effect, "taken_over": False}
    call.update(attempts=[known if each is lost else each for each in call.attempts])
    if call.resolvable:
        _settle_with(tx, job, call, outcome)
    elif isinstance(outcome, Success):
        call.update(late_result=outcome.value)
    if effect == Effect.DONE and call.resolution and call.error and effects.is_holder(call):
        effects.hold_again(tx, call)
    return True


def _settle_with(tx: Transaction, job: Job, call: Call, outcome: Outcome) -> None:
    """Settle a call that ended with no known outcome, if its attempts now give one."""
    if call.resolvable and (isinstance(outcome, Success) or not effects.may_have_happened(call)):
        lifecycle.end(tx, job, call, outcome)


def _backoff(policy: Policy, failures: int) -> float:
    doubled: float = policy.backoff * 2 ** min(failures - 1, 32)
    return min(doubled, max(policy.backoff, _LONGEST_BACKOFF)) * random.uniform(1, 1.25)


def _retry(tx: Transaction, job: Job, call: Call, failure: Failure, delay: float) -> None:
    lifecycle.move(tx, job, call, CallStatus.QUEUED, error=failure.error, retry_at=tx.now + delay)
    if delay:
        call.update(waits_for=WaitsFor.BACKOFF, due_at=tx.now + delay)
        tx.announce("due", delay)
    else:
        route.publish(tx, call)
