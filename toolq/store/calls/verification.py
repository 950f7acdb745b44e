"""When a call's outcome is unknown, its tool's `verify` is asked before a person is."""

from toolq.core.codes import Code
from toolq.core.decider import Decider
from toolq.core.outcome import Effect, Failure, Outcome, Success, Verdict
from toolq.core.statuses import WaitsFor
from toolq.store import audit
from toolq.store.calls import lifecycle
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction

_TRIES = 5
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 300
_VERIFY = Decider(key=None, by="verify")


def end_or_verify(tx: Transaction, job: Job, call: Call, failure: Failure) -> None:
    if failure.code != Code.OUTCOME_UNKNOWN or failure.effect != Effect.UNKNOWN or not call.policy.verify:
        lifecycle.end(tx, job, call, failure)
        return
    state = {"unknown": failure.message, "since": tx.now, "asks": 0, "failures": 0, "said": None}
    call.update(verification=state)
    lifecycle.publish(tx, job, call, WaitsFor.TO_VERIFY)


def finish(tx: Transaction, job: Job, call: Call, verdict: Verdict) -> None:
    """Act on what `verify` said. A failure with no effect is its `ToolError`, and any other tells nothing."""
    if isinstance(verdict, Success):
        _settle(tx, job, call, verdict)
        return
    assert isinstance(verdict, Failure) and call.verification and call.published_at
    state, is_denied = call.verification, verdict.effect == Effect.NONE
    trusts_at = state["since"] + call.policy.verify_after
    # The time of the question counts, since the request may have landed while `verify` ran.
    if is_denied and call.published_at >= trusts_at:
        _settle(tx, job, call, verdict)
        return
    asks, failures = state["asks"] + 1, state["failures"] + (not is_denied)
    call.update(verification=state | {"asks": asks, "failures": failures, "said": verdict.message[:200]})
    if failures >= _TRIES:
        give_up(tx, job, call)
        return
    doublings = min(asks if is_denied else failures, 32) - 1
    pause = min(max(call.policy.backoff, _SHORTEST_PAUSE) * 2**doublings, _LONGEST_PAUSE)
    if is_denied:
        pause = max(0, min(pause, trusts_at - tx.now))
    lifecycle.wait(tx, job, call, WaitsFor.TO_VERIFY_AGAIN, until=tx.now + pause)
    tx.announce("due", pause)


def give_up(tx: Transaction, job: Job, call: Call) -> None:
    assert call.verification
    lifecycle.end(
        tx, job, call, Failure(Code.OUTCOME_UNKNOWN, call.verification["unknown"], effect=Effect.UNKNOWN)
    )


def _settle(tx: Transaction, job: Job, call: Call, outcome: Outcome) -> None:
    call.update(resolution={"action": "resolve", **_VERIFY.to_stored(), "at": tx.now, "digest": ""})
    audit.record_call(
        tx, call, "call.resolved", reason="By its tool's `verify`.", outcome=lifecycle.code_of(outcome)
    )
    lifecycle.end(tx, job, call, outcome)
