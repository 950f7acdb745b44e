"""What a request is answered with, read from its job. It stays the same however far the job goes on."""

from dataclasses import dataclass, field, replace
from typing import Any

from toolq.core import jsontext
from toolq.core.errors import Refused, not_found
from toolq.database.sql import Record
from toolq.orchestrator.api.compat.errors import failure_of
from toolq.orchestrator.loop.decision import REFUSED
from toolq.orchestrator.providers.openai.replies import FILTERED
from toolq.orchestrator.providers.openai.wire import parse_or_none
from toolq.store.engine.store import Store
from toolq.store.jobs import resumption
from toolq.store.queries import reads


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    step: int
    created: int
    input_tokens: int
    output_tokens: int
    finish_reason: str = "stop"
    content: str | None = None
    extras: dict[str, Any] = field(default_factory=dict)
    """The message's `tool_calls`, `function_call` or `refusal`."""


def read_answer(store: Store, tenant: str, job_id: str, after_step: int) -> tuple[Answer | None, int]:
    """The answer to the request that took the job on after this step, if there is one yet.

    Also gives how many events the job has. Raises `Refused` where the job has stopped without an answer.
    """
    found = reads.job_with_events(store, tenant, job_id, 0, 2**31 - 1)
    if found is None:
        raise not_found("job", job_id)
    job, events = found
    steps, call_ids = _up_to_client_calls(events, after_step)
    if call_ids or job["status"] == "completed" or (job["error"] or {}).get("code") == "refusal":
        answer = _answer(store, job, steps, call_ids)
        return _with_childrens_usage(store, job, events, after_step, answer), job["event_count"]
    if job["status"] == "failed":
        raise failure_of(job_id, job["error"])
    if job["status"] == "cancelled":
        raise Refused(409, "cancelled", f"The job {job_id} was cancelled.")
    if job["status"] == "requires_action" and (waiting := store.rows(resumption.APPROVALS(tree=job_id))):
        raise resumption.awaits_approval(job_id, [call["id"] for call in waiting])
    return None, job["event_count"]


def _up_to_client_calls(events: list[Record], after_step: int) -> tuple[list[Record], list[str]]:
    """The request's steps, which end with the first that called the client's tools, and those calls."""
    steps: list[Record] = []
    call_ids: list[str] = []
    for item in events:
        if item["event"] == "step.completed" and item["step"] > after_step:
            if call_ids:
                break
            steps.append(item)
        elif item["event"] == "tool_call.awaiting_result" and steps and not item["attempt"]:  # or it deferred
            call_ids.append(item["call_id"])
    return steps, call_ids


def _answer(store: Store, job: Record, steps: list[Record], call_ids: list[str]) -> Answer:
    stored, calls = store.read(
        reads.MESSAGE(key=job["conversation_key"], position=steps[-1]["position"]),
        reads.calls_by_id(call_ids),
    )
    if not stored:
        raise not_found("job", job["id"])
    message = stored[0]["message"]
    answer = Answer(
        step=steps[-1]["step"],
        created=int(steps[-1]["at"]),
        input_tokens=sum(step["usage"][0] for step in steps),
        output_tokens=sum(step["usage"][1] for step in steps),
        content=message["content"],
    )
    if calls:
        listed = [_tool_call(call) for call in sorted(calls, key=lambda call: call["position"])]
        return replace(answer, finish_reason="tool_calls", extras={"tool_calls": listed})
    if job["error"]:
        refusal = job["error"]["message"].removeprefix(REFUSED)
        return replace(
            answer,
            finish_reason="content_filter" if refusal == FILTERED else "stop",
            content=None if message["content"] == refusal else message["content"],
            extras={"refusal": refusal},
        )
    if job["truncated"]:
        return replace(answer, finish_reason="length", content=job["output"])
    if legacy := message.get("tool_calls"):
        return replace(answer, finish_reason="function_call", extras={"function_call": legacy[0]["function"]})
    if job["parsed"] is not None and parse_or_none(job["output"]) is None:
        # No SDK reads JSON in a code fence, or after thinking.
        return replace(answer, content=jsontext.dumps(job["parsed"]))
    return answer


def _with_childrens_usage(
    store: Store, job: Record, events: list[Record], after_step: int, answer: Answer
) -> Answer:
    if job["input_tokens"] == sum(item["usage"][0] for item in events if item["event"] == "step.completed"):
        return answer
    # A sub-agent that is called beside the client's tools may still run, so it counts in the next answer.
    calls = store.rows(reads.calls_of_job(job["id"]))
    used = [c["child_usage"] for c in calls if c["child_usage"] and after_step <= c["step"] < answer.step]
    return replace(
        answer,
        input_tokens=answer.input_tokens + sum(each[0] for each in used),
        output_tokens=answer.output_tokens + sum(each[1] for each in used),
    )


def _tool_call(call: Record) -> dict[str, Any]:
    function = {"name": call["name"], "arguments": jsontext.for_model(call["arguments"])}
    return {"id": call["id"], "type": "function", "function": function}
