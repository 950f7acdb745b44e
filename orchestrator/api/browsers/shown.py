"""What a token sees. It is built from these lists alone, so a new field or event is hidden until added."""

from collections.abc import Iterable

from toolq.core.errors import Refused
from toolq.core.statuses import CallStatus, JobStatus
from toolq.orchestrator.api.events import Event
from toolq.orchestrator.views import View
from toolq.store.queries.reads import ListedMessage

_JOB = (
    *("id", "conversation_id", "status", "agent", "preview", "follows"),
    *("output", "parsed", "truncated", "created_at", "finished_at"),
)
_CALL = ("id", "name", "status", "progress")
_JOB_EVENTS = {f"job.{status}" for status in JobStatus}
_CALL_EVENTS = {f"tool_call.{what}" for what in (*CallStatus, "progress", "detached")}
_OTHER_EVENTS = {
    "text.delta": ("step", "text"),
    "text.reset": ("step",),
    "step.completed": ("step", "text"),
    "input.steered": ("preview",),
    "input.joined": (),
}
# The real messages may name tools, agents, other jobs and amounts, or quote the provider.
_FAILED = "The job ended with no answer."
_REFUSALS = {
    "conversation_busy": "The conversation is busy. Wait for its job, or cancel it.",
    "too_many_requests": "You have sent too many messages this minute. Please wait a little.",
    "idempotency_conflict": "This Idempotency-Key or message id was used for another request.",
}
_REFUSED = "The agent cannot take this now. The same request with a key shows why."


def job(view: View) -> View:
    return _only(view, _JOB) | {
        "error": view["error"] and {"code": view["error"]["code"], "message": _FAILED},
        "tool_calls": [_only(call, _CALL) for call in view["tool_calls"]],
    }


def event(whole: Event, job_id: str) -> Event | None:
    if whole.name in _JOB_EVENTS:
        data = job(whole.data)
    elif whole.name in _CALL_EVENTS:
        data = _only(whole.data, _CALL)
    elif whole.name in _OTHER_EVENTS:
        data = _only(whole.data, _OTHER_EVENTS[whole.name])
    else:
        return None
    return Event(whole.name, data | {"job_id": job_id}, whole.id)


def message(entry: ListedMessage) -> View:
    return _only(entry.message, ("role", "content")) | {"job_id": entry.job_id, "position": entry.position}


def refusal(refused: Refused) -> Refused:
    return Refused(refused.status, refused.code, _REFUSALS.get(refused.code, _REFUSED), refused.headers)


def _only(view: View, names: Iterable[str]) -> View:
    return {name: view[name] for name in names}
