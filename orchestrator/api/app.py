"""The application: its routes, and one shape for every error."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from toolq.core.errors import DatabaseUnavailable, Refused
from toolq.orchestrator import console
from toolq.orchestrator.api import chat, mcp, responses
from toolq.orchestrator.api.access import Gate
from toolq.orchestrator.api.bodies import PROBLEMS_SHOWN
from toolq.orchestrator.api.browsers import routes as browsers
from toolq.orchestrator.api.native import (
    agents,
    calls,
    conversations,
    health,
    jobs,
    metrics,
    tokens,
    tools,
    usage,
)
from toolq.orchestrator.api.routing import reply
from toolq.orchestrator.api.service import Service

_ROUTES = (
    "The routes are at /docs. Of OpenAI's, there are /v1/responses, /v1/chat/completions and /v1/models."
)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"key": []}, {}]
        return schema


def create_app(service: Service) -> FastAPI:
    app = _App(
        title="toolq",
        version=version("toolq"),
        description="Runs a language model's tool calls durably. Expect new fields, codes and events.",
        docs_url=None,  # FastAPI's page needs a CDN, so the console serves its own
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service, app.state.gate = service, Gate(service.runtime)
    app.state.presences = {}
    app.router.routes += browsers.router.routes  # as they are, since their class decides what they match
    for module in (
        jobs,
        calls,
        conversations,
        metrics,
        usage,
        tools,
        agents,
        tokens,
        chat,
        responses,
        mcp,
        health,
        console,
    ):
        app.include_router(module.router)
    for kind in (Refused, RequestValidationError, DatabaseUnavailable, HTTPException, Exception):
        app.add_exception_handler(kind, _error_reply)
    if service.settings.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=service.settings.origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=["retry-after"],
        )
    return app


async def _error_reply(request: Request, error: Exception) -> Response:
    refused = as_refusal(error)
    return reply(
        {"error": {"code": refused.code, "message": refused.message}}, refused.status, refused.headers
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
    }.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
    return f"{''.join(steps).removeprefix('.') or place}: {reason}."
