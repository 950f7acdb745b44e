"""A job, a request to the model and an attempt as spans, by OpenTelemetry's GenAI conventions."""

from typing import Any

from toolq.core.model_failure import StepFailure
from toolq.core.outcome import Failure, Outcome, Success
from toolq.core.plan import Plan
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction
from toolq.tracing import Span, SpanAddress

# OpenTelemetry's names for the APIs that are not OpenAI's.
_PROVIDER_NAMES = {
    "anthropic": "anthropic",
    "google": "gcp.gemini",
    "bedrock": "aws.bedrock",
    "mistral": "mistral_ai",
}


def address_of_attempt(job: Job, call: Call) -> SpanAddress:
    return _address(job, f"{call.id} {len(call.attempts)}")


def address_of_call(job: Job, call: Call) -> SpanAddress:
    return _address(job, call.id)


def of_job(tx: Transaction, job: Job, failure: Failure | None) -> Span:
    attributes = _of_model(job, "invoke_agent", *_served_as(tx, job)) | {
        "gen_ai.agent.name": job.agent,
        "gen_ai.agent.version": job.agent_version,
        "toolq.model": job.model,
        "toolq.tenant": job.tenant,
        "toolq.job.status": job.status.value,
        # Not `gen_ai.usage`, which backends add up over a trace's spans, and the steps already have.
        "toolq.job.input_tokens": job.usage.input_tokens,
        "toolq.job.output_tokens": job.usage.output_tokens,
    }
    name = f"invoke_agent {job.agent}" if job.agent else "invoke_agent"
    return Span(_address(job), name, job.retried_at or job.created_at, tx.now, attributes, failure)


def of_request(tx: Transaction, job: Job, result: Plan | Failure) -> Span:
    address = _address(job, f"claim {job.claim}")
    api, model = _served_as(tx, job)
    if isinstance(result, Plan | StepFailure) and result.served_model:
        api, model = result.api, result.served_model
    name, started_at = f"chat {model}", job.claimed_at or tx.now
    attributes = _of_model(job, "chat", api, model) | {"toolq.step": job.steps + 1}
    if isinstance(result, Failure):
        return Span(address, name, started_at, tx.now, attributes, result)
    used = result.usage
    attributes |= {
        "gen_ai.response.model": model,
        "gen_ai.usage.input_tokens": used.input_tokens,
        "gen_ai.usage.output_tokens": used.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": used.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": used.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": used.reasoning_tokens,
        "toolq.model": result.model or job.model,
    }
    content = {"gen_ai.output.messages": _said(result)}
    return Span(address, name, started_at, tx.now, attributes, None, content)


def of_attempt(tx: Transaction, job: Job, call: Call, outcome: Outcome) -> Span:
    attempt = call.attempts[-1]
    more = {"toolq.attempt": len(call.attempts), "toolq.worker": attempt["worker"]}
    return _of_tool(tx, job, call, outcome, address_of_attempt(job, call), attempt["started_at"], more)


def of_delegation(tx: Transaction, job: Job, call: Call, outcome: Outcome) -> Span:
    """Return the parent span of a child job's own span."""
    return _of_tool(tx, job, call, outcome, address_of_call(job, call), call.created_at, {})


def _of_tool(
    tx: Transaction,
    job: Job,
    call: Call,
    outcome: Outcome,
    address: SpanAddress,
    since: float,
    more: dict[str, Any],
) -> Span:
    attributes = more | {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": call.model_call_id,
        "toolq.job.id": job.id,
        "toolq.step": call.step,
        "toolq.call.id": call.id,
    }
    content = {"gen_ai.tool.call.arguments": tx.large(call, "arguments")}
    if isinstance(outcome, Success):
        content["gen_ai.tool.call.result"] = outcome.value
    failure = outcome if isinstance(outcome, Failure) else None
    return Span(address, f"execute_tool {call.name}", since, tx.now, attributes, failure, content)


def _address(job: Job, child: str | None = None) -> SpanAddress:
    return SpanAddress(job.id, job.traceparent, job.retried_at, child)


def _served_as(tx: Transaction, job: Job) -> tuple[str | None, str]:
    return tx.tracer.served_as(job.model) if tx.tracer else (None, job.model)


def _of_model(job: Job, operation: str, api: str | None, model: str) -> dict[str, Any]:
    return {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": _PROVIDER_NAMES.get(api or "", "openai"),
        "gen_ai.request.model": model,
        "gen_ai.conversation.id": job.conversation_id,
        "toolq.job.id": job.id,
    }


def _said(plan: Plan) -> list[dict[str, Any]]:
    parts = [{"type": "text", "content": text}] if (text := plan.message.get("content")) else []
    parts += [
        {"type": "tool_call", "id": call.model_call_id, "name": call.name, "arguments": call.arguments}
        for call in plan.calls
    ]
    reason = "tool_call" if plan.calls else "length" if plan.answer.get("truncated") else "stop"
    return [{"role": "assistant", "parts": parts, "finish_reason": reason}]
