"""Errors in OpenAI's shape, with the statuses from which its SDK picks an exception."""

import logging
import re
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from toolq.core.codes import Code
from toolq.core.errors import Refused
from toolq.core.model_failure import FailureKind
from toolq.orchestrator.api.refusals import as_refusal
from toolq.orchestrator.api.routing import GuardedRoute, reply

log = logging.getLogger("toolq.api")

NO_QUOTA = "insufficient_quota"
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_FAILURES: dict[str, int] = {Code.MODEL_ERROR: 502, Code.INVALID_OUTPUT: 502, Code.TIMEOUT: 504}
# A provider's 401 or 403 is about the operator's key and not the caller's, so it stays a 502.
_PASSED_ON = (400, 404, 413, 422, 429)
_PARAM = re.compile(r"([a-z_]+(?:\[\d+\]|\.\w+)*): ")


class OpenAiError(BaseModel):
    message: str
    type: str = Field(examples=["invalid_request_error"])
    param: str | None
    code: str = Field(examples=["approval_required"])
    job_id: str | None


class OpenAiErrorReply(BaseModel):
    error: OpenAiError


class OpenAiRoute(GuardedRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def in_openai_terms(request: Request) -> Response:
            try:
                return await handle(request)
            except Exception as error:
                return error_reply(error, {})

        return in_openai_terms


def openai_router() -> APIRouter:
    errors: dict[int | str, dict[str, Any]] = {
        "4XX": {"model": OpenAiErrorReply, "description": "Refused, or 409 if the job awaits approval."},
        "5XX": {"model": OpenAiErrorReply, "description": "The model or the database failed."},
    }
    return APIRouter(prefix="/v1", tags=["OpenAI"], route_class=OpenAiRoute, responses=errors)


def error_reply(error: Exception, wording: Mapping[str, str], job_id: str | None = None) -> Response:
    status, body, headers = describe(error, wording, job_id)
    if job_id:
        headers |= job_headers(job_id) | {"x-should-retry": "false"}
    elif status == 409:
        headers["x-should-retry"] = "false"  # the SDK takes any other 409 for a lock that will pass
    return reply(body, status, headers)


def describe(
    error: Exception, wording: Mapping[str, str], job_id: str | None
) -> tuple[int, dict[str, Any], dict[str, str]]:
    """Return the status, body and headers. `wording` maps patterns in a message to the endpoint's words."""
    refused = as_refusal(error)
    if refused.status == 500:
        log.error("A request to an OpenAI endpoint failed.", exc_info=error)
    status = 400 if refused.status == 422 else refused.status
    message = refused.message
    for pattern, words in wording.items():
        message = re.sub(pattern, words, message)
    if refused.code == "unknown_tool":
        message = re.sub(r"^tools:", "toolq_tools:", message)
    named = _PARAM.match(message)
    kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    detail = {
        "message": message,
        "type": NO_QUOTA if refused.code == NO_QUOTA else kind,
        "param": named[1] if named else None,
        "code": refused.code,
        "job_id": job_id,
    }
    return status, {"error": detail}, dict(refused.headers)


def job_headers(job_id: str) -> dict[str, str]:
    """The SDK shows the second on every reply and exception, as the request's id."""
    return {"x-toolq-job-id": job_id, "x-request-id": job_id}


def failure_of(job_id: str, error: dict[str, Any]) -> Refused:
    code, message = error["code"], f"{error['message']} (The job is {job_id}.)"
    if code == Code.CONTEXT_LENGTH:
        return Refused(400, "context_length_exceeded", f"messages: {message}")
    kind, status = error.get("kind"), error.get("status", 0)
    if kind == FailureKind.NO_QUOTA:
        return Refused(429, NO_QUOTA, message)
    if status not in _PASSED_ON:
        status = 400 if kind == FailureKind.FLAGGED else _FAILURES.get(code, 400)
    return Refused(status, code, message)
