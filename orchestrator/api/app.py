"""The application: its routes, and one shape for every error."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from toolq.core.errors import DatabaseUnavailable, Refused
from toolq.orchestrator import console
from toolq.orchestrator.api import mcp
from toolq.orchestrator.api.access import Gate
from toolq.orchestrator.api.browsers import chats
from toolq.orchestrator.api.browsers import routes as browsers
from toolq.orchestrator.api.native import (
    agents,
    audit,
    calls,
    conversations,
    files,
    health,
    jobs,
    metrics,
    schedules,
    submissions,
    tokens,
    tools,
    usage,
)
from toolq.orchestrator.api.protocols import chat, responses
from toolq.orchestrator.api.refusals import as_refusal
from toolq.orchestrator.api.routing import operation_id, reply
from toolq.orchestrator.api.service import Service
from toolq.orchestrator.console import sign_in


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
        generate_unique_id_function=operation_id,
    )
    app.state.service, app.state.gate = service, Gate(service.runtime)
    app.state.user_requests = {}
    # These are taken as they are: `include_router` would build each route a second time, and the class of
    # a browser's route decides what it matches.
    native = jobs, submissions, schedules, calls, conversations, files, usage, audit, tools, agents, tokens
    for module in (browsers, chats, *native):
        app.router.routes += module.router.routes
    for module in (metrics, chat, responses, mcp, health, console, sign_in):
        app.include_router(module.router)
    for kind in (Refused, RequestValidationError, DatabaseUnavailable, HTTPException, Exception):
        app.add_exception_handler(kind, _error_reply)
    if service.settings.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=service.settings.origins,
            allow_methods=["GET", "POST", "PUT", "DELETE"],
            allow_headers=["*"],
            expose_headers=["content-disposition", "retry-after"],
        )
    return app


async def _error_reply(request: Request, error: Exception) -> Response:
    refused = as_refusal(error)
    return reply(
        {"error": {"code": refused.code, "message": refused.message}}, refused.status, refused.headers
    )
