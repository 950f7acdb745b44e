"""The routes that the `openai` SDK calls."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Response
from sse_starlette import EventSourceResponse
from starlette.types import Receive, Scope, Send

from toolq.orchestrator.api.chat import listing, shapes, wire
from toolq.orchestrator.api.chat.completion import Completion
from toolq.orchestrator.api.chat.errors import OpenAiRoute, describe, error_reply, job_headers
from toolq.orchestrator.api.chat.replies import Answer
from toolq.orchestrator.api.chat.request import AGENT_PREFIX, ChatCompletionRequest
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
    """The default model, those of `TOOLQ_MODELS_FILE`, and the agents. A request may name any other."""
    runtime = request.service.runtime
    models = await request.service.threads.call(listing.read_models, runtime)
    offered = runtime.catalog.offered_to(request.caller.tenant)
    agents = [listing.listed(AGENT_PREFIX + name) for name in offered.agents]
    return reply({"object": "list", "data": models + agents})


@router.get("/models/{model:path}", response_model=shapes.ListedModel)
async def get_model(request: ApiRequest, model: str) -> Response:
    """Any name is taken, as a request may name any. Only the provider can refuse one."""
    models = await request.service.threads.call(listing.read_models, request.service.runtime)
    return reply(next((each for each in models if each["id"] == model), listing.listed(model)))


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
    idempotency = Idempotency(idempotency_key, request.sent) if idempotency_key else None
    completion = Completion(request, body, idempotency)
    try:
        await completion.begin()
        return await _respond(request, body, completion)
    except Exception as error:
        return error_reply(error, completion.job_id or None)


async def _respond(request: ApiRequest, body: ChatCompletionRequest, completion: Completion) -> Response:
    job_id, model = completion.job_id, body.model or request.service.settings.model
    include_usage = bool(body.stream_options and body.stream_options.include_usage)
    writer = wire.CompletionWriter(job_id, completion.after_step, model, include_usage)
    texts: asyncio.Queue[str | None] = asyncio.Queue()
    stirred = asyncio.Event()

    def put(text: str | None) -> None:
        texts.put_nowait(text)
        stirred.set()

    def on_end(task: asyncio.Task[Answer]) -> None:
        put(None)
        if not task.cancelled():
            task.exception()  # or asyncio would log one that a vanished client never read
        else:
            completion.abandon()

    answering = asyncio.create_task(completion.answer(put))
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
        return reply(writer.whole(answering.result()), headers=job_headers(job_id))

    completion.may_be_retried = False

    async def chunks() -> AsyncIterator[bytes]:
        yield writer.opening()
        while (text := await texts.get()) is not None:
            yield writer.text(text)
        try:
            yield writer.closing(answering.result())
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
