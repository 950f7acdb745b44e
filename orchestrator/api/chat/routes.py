"""The routes that the `openai` SDK calls."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Response
from sse_starlette import EventSourceResponse
from starlette.types import Receive, Scope, Send

from toolq.orchestrator.api.chat import shapes, wire
from toolq.orchestrator.api.chat.errors import OpenAiRoute, describe, error_reply, job_headers
from toolq.orchestrator.api.chat.exchange import Exchange
from toolq.orchestrator.api.chat.replies import Answer
from toolq.orchestrator.api.chat.request import ChatCompletionRequest
from toolq.orchestrator.api.routing import ApiRequest, needs, reply
from toolq.orchestrator.api.service import Idempotency

# A stream's status waits this long for the first text, so that an early error can still be an HTTP error.
_QUIET_SECONDS = 5

router = APIRouter(
    prefix="/v1",
    tags=["OpenAI"],
    route_class=OpenAiRoute,
    responses={
        "4XX": {
            "model": shapes.OpenAiErrorReply,
            "description": "Refused, or 409 if the job awaits approval.",
        },
        "5XX": {"model": shapes.OpenAiErrorReply, "description": "The model or the database failed."},
    },
)


@router.get("/models", response_model=shapes.ModelList)
async def list_models(request: ApiRequest) -> Response:
    """The default model. A request may name any other that the provider has."""
    return reply({"object": "list", "data": [_model(request.service.settings.model)]})


@router.get("/models/{model:path}", response_model=shapes.ListedModel)
async def get_model(model: str) -> Response:
    """Any name is taken, as a request may name any. Only the provider can refuse one."""
    return reply(_model(model))


def _model(name: str) -> dict[str, str | int]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "toolq"}


@router.post(
    "/chat/completions",
    response_model=shapes.ChatCompletion,
    responses={
        200: {
            "content": {"text/event-stream": {"schema": {"type": "string"}}},
            "headers": {
                "x-toolq-job-id": {"schema": {"type": "string"}, "description": "The request's job."}
            },
        }
    },
    openapi_extra=needs("submit"),
)
async def create_chat_completion(
    request: ApiRequest,
    body: ChatCompletionRequest,
    idempotency_key: Annotated[
        str | None, Header(description="The same key gives the same job, which outlives a disconnect.")
    ] = None,
) -> Response:
    """Runs a job, with the workers' tools. A request that answers its `tool_calls` resumes it."""
    exchange = Exchange(request.service, request.caller, body)
    idempotency = Idempotency(idempotency_key, request.sent) if idempotency_key else None
    try:
        await exchange.begin(idempotency, request.headers.get("traceparent"))
        return await _respond(request, body, exchange, outlives_client=idempotency is not None)
    except Exception as error:
        return error_reply(error, exchange.job_id or None)


async def _respond(
    request: ApiRequest, body: ChatCompletionRequest, exchange: Exchange, outlives_client: bool
) -> Response:
    job_id, model = exchange.job_id, body.model or request.service.settings.model
    include_usage = bool(body.stream_options and body.stream_options.include_usage)
    completion = wire.Completion(job_id, exchange.after_step, model, include_usage)
    texts: asyncio.Queue[str | None] = asyncio.Queue()
    stirred = asyncio.Event()

    def put(text: str | None) -> None:
        texts.put_nowait(text)
        stirred.set()

    def on_end(task: asyncio.Task[Answer]) -> None:
        put(None)
        if not task.cancelled():
            task.exception()  # or asyncio would log one that a vanished client never read
        elif not outlives_client:
            request.service.abandon(request.caller.tenant, job_id)

    answering = asyncio.create_task(exchange.answer(put))
    answering.add_done_callback(on_end)
    # The body has been read, so all that can still come is the disconnect.
    leaving = asyncio.ensure_future(request.receive())
    stirring = asyncio.create_task(stirred.wait())
    timeout = _QUIET_SECONDS if body.stream else None
    done, pending = await asyncio.wait([leaving, stirring], timeout=timeout, return_when="FIRST_COMPLETED")
    for waiter in pending:
        waiter.cancel()
    if leaving in done:
        answering.cancel()
        return Response(status_code=499)
    if answering.done() and (error := answering.exception()):
        raise error
    if not body.stream:
        return reply(completion.whole(answering.result()), headers=job_headers(job_id))

    async def chunks() -> AsyncIterator[bytes]:
        yield completion.opening()
        while (text := await texts.get()) is not None:
            yield completion.text(text)
        try:
            yield completion.closing(answering.result())
        except Exception as error:
            yield wire.event(describe(error, job_id)[1])

    return _Stream(chunks(), answering, job_id)


class _Stream(EventSourceResponse):
    def __init__(self, chunks: AsyncIterator[bytes], answering: asyncio.Task[Answer], job_id: str) -> None:
        super().__init__(chunks, headers=job_headers(job_id), ping=_QUIET_SECONDS, sep="\n", send_timeout=60)
        self._answering = answering

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._answering.cancel()  # unless it has its answer, the client has gone
