"""Any error of a request, as a status, a code and a message."""

from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from toolq.core.errors import DatabaseUnavailable, Refused
from toolq.orchestrator.api.bodies import PROBLEMS_SHOWN

_ROUTES = (
    "The routes are at /docs. Of OpenAI's, there are /v1/responses, /v1/chat/completions and /v1/models."
)


def as_refusal(error: Exception) -> Refused:
    if isinstance(error, Refused):
        return error
    if isinstance(error, RequestValidationError):
        return Refused(422, "invalid_request", " ".join(map(_describe, error.errors()[:PROBLEMS_SHOWN])))
    if isinstance(error, DatabaseUnavailable):
        return Refused(
            503, "database_unavailable", "The database is away. Try again shortly.", {"retry-after": "1"}
        )
    if isinstance(error, HTTPException):
        code = {404: "not_found", 405: "method_not_allowed"}.get(error.status_code, "invalid_request")
        return Refused(error.status_code, code, f"{error.detail}. {_ROUTES}", dict(error.headers or {}))
    return Refused(500, "internal_error", "toolq failed. The cause is in the orchestrator's log.")


def _describe(problem: dict[str, Any]) -> str:
    place, *path = problem["loc"]
    steps = [
        f"[{step}]" if isinstance(step, int) else f".{step[:100]}"
        for step in path
        if step not in ("<text>", "<object>")
    ]
    reason = {
        "extra_forbidden": "there is no such field",
        "model_attributes_type": "must be a JSON object",
        "model_type": "must be a JSON object",
        "string_unicode": "has a lone surrogate, as when an emoji is cut in half",
    }.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
    return f"{''.join(steps).removeprefix('.') or place}: {reason}."
