"""A worker's transitions: it claims calls, to check them or to run them, and says how each went."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select

from toolq.core.approval import Approval, Terms
from toolq.core.definition import Policy, ToolDefinition
from toolq.core.outcome import (
    Deferral,
    Effect,
    Failure,
    NeedsApproval,
    Outcome,
    Progress,
    Stage,
    Success,
    Verdict,
)
from toolq.core.statuses import PUBLISHED, VERIFICATION, CallStatus, WaitsFor
from toolq.database.sql import Arg, Sql
from toolq.store.calls import cache, deploys, effects, gates, lifecycle, retries, shares, verification
from toolq.store.calls.gates import approval, check, pause
from toolq.store.engine.locks import lock_calls
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.tables import calls
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import Work
from toolq.store.telemetry import facts, spans
from toolq.tools.decorator import ToolContext
from toolq.tracing import SpanAddress

_STAGES: dict[WaitsFor | None, Stage] = {WaitsFor.VERDICT: Stage.CHECK, WaitsFor.VERIFYING: Stage.VERIFY}

OPEN_ON_WORKER = Sql(
    select(*calls.c["id", "job_id", "details", "finished_at"]).where(calls.c.worker == Arg("worker")),
    Call.snapshot,
)


@dataclass(frozen=True, slots=True)
class ClaimRequest:
    """A worker asks to check or run a call. If it loses the reply, it can ask again with the same token."""

    call_id: str
    tool: ToolDefinition
    token: str
    offered: Policy | None = None
    """The tool's policy over all live workers, where that is not this worker's own."""


@dataclass(frozen=True, slots=True)
class Started:
    arguments: dict[str, Any]
    context: ToolContext
    at_most_once: bool
    span: SpanAddress
    stage: Stage


@dataclass(frozen=True, slots=True)
class Ended:
    call_id: str
    token: str
    outcome: Verdict
    taken_over: bool = False
    """Whether its whole worker is thought gone. That worker may yet come back with the real outcome."""
    progress: Progress | None = None
    """The tool's latest progress, if that is not stored yet."""


def finish_and_start(
    tx: Transaction, worker: str, ended: Sequence[Ended], wanted: Sequence[ClaimRequest]
) -> tuple[list[bool], list[Started | None]]:
    """Store many outcomes and claim many calls in one commit.

    Gives whether each outcome was still wanted, and each claim. A claim is None where the message was
    repeated, late, or for no call at all.
    """
    inputs = (
        {
            "of_job": ("metadata",),
            "of_call": (
                "is_paused",
                "arguments",
            ),
        }
        if wanted
        else {}
    )
    ids = {each.call_id for each in ended} | {each.call_id for each in wanted}
    locked = {call.id: (job, call) for job, call in lock_calls(tx, ids, **inputs)}
    verdicts = [(locked[each.call_id][1], each.outcome) for each in ended if each.call_id in locked]
    # A pause waits only for the claims of calls that were published, so no other may start in this commit.
    claimable = {call.id for _, call in locked.values() if call.waits_for in PUBLISHED}
    requests = [
        (each, *locked[each.call_id])
        for each in wanted
        if each.call_id in claimable
        or (each.call_id in locked and locked[each.call_id][1].token == each.token)
    ]
    effects.lock(
        tx,
        (call for _, call in locked.values()),
        *(key for call, verdict in verdicts for key in _keys_from_check(call, verdict)),
        *(key for call, verdict in verdicts for key in shares.keys_of(_shares_from_check(tx, call, verdict))),
        *(key for each, _, call in requests for key in deploys.new_keys(tx, call, each.tool, each.offered)),
    )
    stored = [each.call_id in locked and _finish(tx, *locked[each.call_id], each) for each in ended]
    claims = _claim(tx, worker, requests)
    return stored, [claims.get((each.call_id, each.token)) for each in wanted]


def start(tx: Transaction, call_id: str, tool: ToolDefinition, worker: str, token: str) -> Started | None:
    return finish_and_start(tx, worker, [], [ClaimRequest(call_id, tool, token)])[1][0]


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


def _claim(
    tx: Transaction, worker: str, requests: list[tuple[ClaimRequest, Job, Call]]
) -> dict[tuple[str, str], Started]:
    """Begin the checks and attempts that can begin. Returns them by the call's id and the token."""
    to_start: list[tuple[Job, Call]] = []
    tokens: dict[str, str] = {}
    for request, job, call in requests:
        if call.name != request.tool.name or call.waits_for not in PUBLISHED or call.id in tokens:
            continue
        if call.waits_for == WaitsFor.TO_VERIFY:
            _hand_to_worker(tx, job, call, WaitsFor.VERIFYING, worker, request.token)
            continue
        if not deploys.adopt(tx, call, request.tool, request.offered):
            deploys.leave(call)
            continue
        if not retries.is_safe(call):
            code, message = call.attempts[-1]["error"]["code"], "An earlier attempt did not succeed."
            failure = Failure(code, message, retry=True, effect=Effect.UNKNOWN)
            verification.end_or_verify(tx, job, call, retries.last_word(call, failure))
        elif not check.is_needed(call):
            to_start.append((job, call))
            tokens[call.id] = request.token
        elif not pause.passes(tx, job, call, starting=True):
            continue
        elif check.can_run(request.tool.policy, call.policy):
            _hand_to_worker(tx, job, call, WaitsFor.VERDICT, worker, request.token)
        else:
            lifecycle.wait(tx, job, call, WaitsFor.CHECK)
            deploys.leave(call)
    for job, call in gates.cleared_to_start(tx, to_start):
        token = tokens[call.id]
        attempt = {"worker": worker, "token": token, "queued_at": call.queued_at, "started_at": tx.now}
        call.update(attempts=[*call.attempts, attempt], worker=worker, token=token)
        lifecycle.move(tx, job, call, CallStatus.IN_PROGRESS)
    return {
        (call.id, request.token): _started(tx, job, call)
        for request, job, call in requests
        if call.token == request.token and not call.status.final
    }


def _hand_to_worker(tx: Transaction, job: Job, call: Call, wait: WaitsFor, worker: str, token: str) -> None:
    lifecycle.wait(tx, job, call, wait)
    call.update(worker=worker, token=token, published_at=tx.now)


def _started(tx: Transaction, job: Job, call: Call) -> Started:
    stage = _STAGES.get(call.waits_for, Stage.RUN)
    context = ToolContext(
        job_id=job.id,
        conversation_id=job.conversation_id,
        call_id=call.id,
        attempt=len(call.attempts) + (stage == Stage.CHECK),
        tenant=job.tenant,
        user=job.user,
        metadata=tx.large(job, "metadata"),
        idempotency_key=call.id,
        agent=job.agent,
        agent_version=job.agent_version,
        approvals=[
            {name: each[name] for name in ("person", "by", "key", "at")}
            for each in (Approval.from_stored(call.approval).given if call.approval else ())
        ],
    )
    at_most_once = call.at_most_once and stage == Stage.RUN
    return Started(
        tx.large(call, "arguments"), context, at_most_once, spans.address_of_attempt(job, call), stage
    )


def _keys_from_check(call: Call, verdict: Verdict) -> list[str]:
    """The keys of the call's hold, if this verdict brings the value that names its effect."""
    names_effect = call.waits_for == WaitsFor.VERDICT and call.policy.once_by != "arguments"
    if names_effect and isinstance(verdict, Success | NeedsApproval):
        return effects.keys_of_value(call, verdict.value)
    return []


def _shares_from_check(tx: Transaction, call: Call, verdict: Verdict) -> list[shares.Share]:
    if call.waits_for == WaitsFor.VERDICT and isinstance(verdict, Success | NeedsApproval):
        return shares.of_values(tx, call, verdict.capped)
    return []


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
    elif call.waits_for == WaitsFor.VERIFYING:
        verification.finish(tx, job, call, outcome)
    elif not call.status.final:
        _finish_check(tx, job, call, outcome, ended.taken_over)
    return True


def _finish_check(tx: Transaction, job: Job, call: Call, verdict: Verdict, taken_over: bool) -> None:
    if isinstance(verdict, Failure):
        call.update(check_failures=call.check_failures + 1)
        if verdict.retry and call.check_failures <= call.policy.retries:
            retries.schedule(tx, job, call, verdict, call.check_failures, at_once=taken_over)
        else:
            lifecycle.end(tx, job, call, verdict)
        return
    if isinstance(verdict, NeedsApproval):
        approval.require(call, Terms(verdict.reason, verdict.role, verdict.approvals))
    if keys := _keys_from_check(call, verdict):
        if isinstance(verdict, Success | NeedsApproval):
            effects.note_validation(call, keys, verdict.signature)
        effects.rename(call, keys)
    elif call.policy.has_validators and isinstance(verdict, Success | NeedsApproval):
        call.update(validated_signature=verdict.signature)
    call.update(checked=True, check_failures=0, shares=_shares_from_check(tx, call, verdict) or None)
    gates.dispatch(tx, job, call)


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
            lifecycle.wait(tx, job, call, WaitsFor.DEFERRED, until=tx.now + job.action_timeout)
    elif _is_unsettled(call):
        _settle_if_known(tx, job, call, outcome)
    elif call.status.final:
        if closed["effect"] == Effect.DONE:
            _note_late_effect(tx, job, call, outcome)
    elif isinstance(outcome, Success):
        if policy.cache_ttl:
            cache.put(tx, job, call, policy.cache_ttl)
        lifecycle.end(tx, job, call, outcome)
    elif (
        outcome.retry
        and len(call.attempts) <= policy.retries
        and not policy.at_most_once
        and not call.attempts[-1].get("cancelled")
        and retries.is_safe(call)
    ):
        retries.schedule(tx, job, call, outcome, len(call.attempts), at_once=taken_over)
    else:
        verification.end_or_verify(tx, job, call, retries.last_word(call, outcome))


def _finish_late(tx: Transaction, job: Job, call: Call, token: str, outcome: Outcome) -> bool:
    """Store the real outcome of an attempt that was taken over, if the call's outcome is or was unknown."""
    lost = next(
        (each for each in call.attempts if each.get("token") == token and each.get("taken_over")), None
    )
    effect = Effect.DONE if isinstance(outcome, Success) else outcome.effect
    if lost is None or effect == Effect.UNKNOWN or not (_is_unsettled(call) or call.resolution):
        return False
    known = lost | {"effect": effect, "taken_over": False}
    call.update(attempts=[known if each is lost else each for each in call.attempts])
    if _is_unsettled(call):
        _settle_if_known(tx, job, call, outcome)
    elif isinstance(outcome, Success):
        call.update(late_result=outcome.value)
    if effect == Effect.DONE and call.resolution and call.error:
        _note_late_effect(tx, job, call, outcome)
        shares.count_again(tx, call)
        if effects.is_holder(call):
            effects.hold_again(tx, call)
    return True


def _note_late_effect(tx: Transaction, job: Job, call: Call, outcome: Outcome) -> None:
    """The call keeps the outcome that it ended with, but the audit log must show that it acted."""
    cache.note_change(tx, job, call)
    lifecycle.audit_end(tx, call, outcome, reason="Its attempt took effect after the call had ended.")


def _is_unsettled(call: Call) -> bool:
    return call.resolvable or call.waits_for in VERIFICATION


def _settle_if_known(tx: Transaction, job: Job, call: Call, outcome: Outcome) -> None:
    """Settle a call that ended with no known outcome, if its attempts now give one."""
    if isinstance(outcome, Success) or not effects.may_have_happened(call):
        lifecycle.end(tx, job, call, outcome)
