"""Any error of a request, as a status, a code and a message."""

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from toolq.core.errors import DatabaseUnavailable, Refused
from toolq.orchestrator.admission.bodies import invalid_fields

_ROUTES = (
    "The routes are at /docs. Of OpenAI's, there are /v1/responses, /v1/chat/completions and /v1/models."
)


def as_refusal(error: Exception) -> Refused:
    if isinstance(error, Refused):
        return error
    if isinstance(error, RequestValidationError):
        return invalid_fields(error.errors())
    if isinstance(error, DatabaseUnavailable):
        return Refused(
            503, "database_unavailable", "The database is away. Try again shortly.", {"retry-after": "1"}
        )
    if isinstance(error, HTTPException):
        code = {404: "not_found", 405: "method_not_allowed"}.get(error.status_code, "invalid_request")
        return Refused(error.status_code, code, f"{error.detail}. {_ROUTES}", dict(error.headers or {}))
    return Refused(500, "internal_error", "toolq failed. The cause is in the orchestrator's log.")
