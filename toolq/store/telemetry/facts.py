"""What a transition notes as something ends: a fact for the metrics, and a span for the trace.

A fact commits with its transition, so it is counted exactly once, whatever crashes or is deleted
later. `metrics.py` adds the facts up. A metric's label is from a fixed set, or names a worker's tool
or a provider.
"""

from toolq.core.codes import Code
from toolq.core.outcome import Failure, Outcome
from toolq.core.plan import Plan
from toolq.core.route import Route
from toolq.core.statuses import CallStatus
from toolq.core.usage import Payment
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction
from toolq.store.telemetry import spans

OTHER_TOOL = "(other)"
"""Stands for a client's tool, or a name that the model made up. No tool can have it as its name."""

# Any other code counts as the last of its set.
_ANY = ("completed", Code.CANCELLED, Code.TIMEOUT)
JOB_OUTCOMES = (
    *(*_ANY, Code.MAX_STEPS, Code.MAX_TOOL_CALLS, Code.TOKEN_BUDGET, Code.INVALID_OUTPUT, Code.REFUSAL),
    *(Code.COST_BUDGET, Code.CONTEXT_LENGTH, Code.ORCHESTRATOR_LOST, Code.INTERNAL_ERROR, Code.MODEL_ERROR),
)
REQUEST_OUTCOMES = (*_ANY, Code.ORCHESTRATOR_LOST, Code.CONTEXT_LENGTH, Code.MODEL_ERROR)
ATTEMPT_OUTCOMES = (*_ANY, Code.WORKER_LOST, Code.INVALID_ARGUMENTS, Code.TOOL_FAILED, "tool_error")
CALL_OUTCOMES = (
    *(
        Code.UNKNOWN_TOOL,
        Code.TRUNCATED,
        Code.REPEATED_CALL,
        Code.DUPLICATE_CALL,
        Code.REJECTED,
        Code.EXPIRED,
    ),
    *(Code.UNAVAILABLE, Code.OUTCOME_UNKNOWN, *ATTEMPT_OUTCOMES),
)
_NO_ERRORS = ("completed", Code.CANCELLED, Code.REJECTED, Code.DUPLICATE_CALL, Code.REPEATED_CALL)


def job_ended(tx: Transaction, job: Job, failure: Failure | None) -> None:
    tx.measure(
        "job",
        _label(failure, JOB_OUTCOMES),
        _since(tx, min(max(job.retried_at or job.created_at, job.run_at or 0), tx.now)),
    )
    if tx.traced:
        tx.spans.append(spans.of_job(tx, job, failure))


def request_answered(tx: Transaction, job: Job, plan: Plan) -> None:
    """Before the job counts the step."""
    used = plan.usage
    tx.measure("request", "completed", _since(tx, job.claimed_at), used.input_tokens, used.output_tokens)
    if plan.provider:
        provider_asked(tx, plan.provider, answered=True)
    if tx.traced:
        tx.spans.append(spans.of_request(tx, job, plan))


def provider_asked(tx: Transaction, provider: str, *, answered: bool) -> None:
    tx.measure("provider", provider, "answered" if answered else "failed")


def model_failed(tx: Transaction, model: str) -> None:
    tx.measure("model_failure", model)


def extra_reply(tx: Transaction, payment: Payment) -> None:
    """A step's request that came too late was counted when its claim ended, but with no tokens."""
    tokens = payment.usage.input_tokens, payment.usage.output_tokens
    if payment.summary:
        tx.measure("request", "completed", round(payment.seconds, 6), *tokens)
    else:
        tx.measure("tokens", *tokens)


def paid(
    tx: Transaction, job: Job, payment: Payment, user: str | None, *, is_first: bool, is_models_first: bool
) -> None:
    """The job counts in its totals with its first reply, and in a model's with its first from that one."""
    counts = payment.usage.to_list()
    tx.measure("usage", job.tenant, user, job.agent, payment.model, is_first, is_models_first, counts)


def request_failed(tx: Transaction, job: Job, failure: Failure) -> None:
    tx.measure("request", _label(failure, REQUEST_OUTCOMES), _since(tx, job.claimed_at), 0, 0)
    if tx.traced:
        tx.spans.append(spans.of_request(tx, job, failure))


def attempt_ended(tx: Transaction, job: Job, call: Call, outcome: Outcome, taken_over: bool) -> None:
    attempt = call.attempts[-1]
    seconds = _since(tx, attempt["started_at"])
    waited = round(max(0, attempt["started_at"] - attempt["queued_at"]), 6)
    label = _label(outcome, ATTEMPT_OUTCOMES)
    tx.measure("attempt", call.tenant, call.name, label, seconds, waited, taken_over)
    if tx.traced:
        tx.spans.append(spans.of_attempt(tx, job, call, outcome))


def call_ended(tx: Transaction, job: Job, call: Call, outcome: Outcome) -> None:
    """Before the call's status changes."""
    if call.status.final:
        return  # its unknown outcome is being settled, and was counted
    if call.route == Route.RECORDED:
        return  # it says nothing of its tool
    label = _label(outcome, CALL_OUTCOMES)
    if tx.traced and call.child_job_id:
        tx.spans.append(spans.of_delegation(tx, job, call, outcome))
    if _is_unseen_error(call, label):
        tx.measure("call_error", call.tenant, call.name)
    if call.options is not None:
        tx.measure("call", call.name, label, call.cached)
    elif call.status == CallStatus.AWAITING_RESULT or label == Code.UNKNOWN_TOOL:
        tx.measure("call", OTHER_TOOL, label, False)
    else:
        tx.measure("refusal", call.name, label)  # whether a worker's tool has this name is looked up later


def _is_unseen_error(call: Call, label: str) -> bool:
    """Whether the call failed in a way that no attempt has counted, as in its check or after it deferred."""
    if label in _NO_ERRORS or call.duplicate_of or call.route == Route.CLIENT:
        return False
    return not call.attempts[-1].get("error") if call.attempts else label != Code.EXPIRED


def _label(outcome: object, labels: tuple[str, ...]) -> str:
    if not isinstance(outcome, Failure):
        return "completed"
    return outcome.code if outcome.code in labels and outcome.code != "completed" else labels[-1]


def _since(tx: Transaction, moment: float | None) -> float:
    return round(max(0, tx.now - (moment or tx.now)), 6)
