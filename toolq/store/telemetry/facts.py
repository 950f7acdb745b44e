"""What a transition notes as something ends: a fact for the metrics, and a span for the trace.

A fact commits with its transition, so it is counted exactly once, whatever crashes or is deleted
later. `metrics.py` adds the facts up. Every label here is from a fixed set or names a worker's tool.
"""

from typing import TYPE_CHECKING

from toolq.core.outcome import Failure, Outcome
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction
from toolq.store.telemetry import spans

if TYPE_CHECKING:
    from toolq.store.jobs.steps import Plan

OTHER_TOOL = "(other)"
"""Stands for a client's tool, or a name that the model made up. No tool can have it as its name."""

# Any other code counts as the last of its set.
JOB_OUTCOMES = (
    *("completed", "cancelled", "timeout", "max_steps", "max_tool_calls", "token_budget"),
    *("invalid_output", "refusal", "context_length", "model_error"),
)
REQUEST_OUTCOMES = ("completed", "cancelled", "timeout", "orchestrator_lost", "context_length", "model_error")
ATTEMPT_OUTCOMES = (
    *("completed", "cancelled", "timeout", "worker_lost", "invalid_arguments"),
    *("tool_failed", "tool_error"),
)
CALL_OUTCOMES = (
    *("unknown_tool", "truncated", "repeated_call", "duplicate_call", "rejected", "expired"),
    *("unavailable", "outcome_unknown", *ATTEMPT_OUTCOMES),
)


def job_ended(tx: Transaction, job: Job, failure: Failure | None) -> None:
    tx.measure("job", _label(failure, JOB_OUTCOMES), _since(tx, job.retried_at or job.created_at))
    if tx.traced:
        tx.spans.append(spans.of_job(tx, job, failure))


def request_ended(tx: Transaction, job: Job, result: "Plan | Failure") -> None:
    """One try at a step, before the job counts that step."""
    tokens = (0, 0) if isinstance(result, Failure) else (result.input_tokens, result.output_tokens)
    tx.measure("request", _label(result, REQUEST_OUTCOMES), _since(tx, job.claimed_at), *tokens)
    if tx.traced:
        tx.spans.append(spans.of_request(tx, job, result))


def attempt_ended(tx: Transaction, job: Job, call: Call, outcome: Outcome, taken_over: bool) -> None:
    attempt = call.attempts[-1]
    seconds = _since(tx, attempt["started_at"])
    waited = round(max(0, attempt["started_at"] - attempt["queued_at"]), 6)
    label = _label(outcome, ATTEMPT_OUTCOMES)
    tx.measure("attempt", call.tenant, call.name, label, seconds, waited, taken_over)
    if tx.traced:
        tx.spans.append(spans.of_attempt(tx, job, call, outcome))


def call_ended(tx: Transaction, call: Call, outcome: Outcome) -> None:
    """Before the call's status changes."""
    if call.final:
        return  # a person is settling an unknown outcome, which was counted
    label = _label(outcome, CALL_OUTCOMES)
    if call.options is not None:
        tx.measure("call", call.name, label, vars(call).get("cached", False))  # not always loaded
    elif call.status == "awaiting_result" or label == "unknown_tool":
        tx.measure("call", OTHER_TOOL, label, False)
    else:
        tx.measure("refusal", call.name, label)  # whether a worker's tool has this name is looked up later


def _label(outcome: object, labels: tuple[str, ...]) -> str:
    if not isinstance(outcome, Failure):
        return "completed"
    return outcome.code if outcome.code in labels and outcome.code != "completed" else labels[-1]


def _since(tx: Transaction, moment: float | None) -> float:
    return round(max(0, tx.now - (moment or tx.now)), 6)
