"""The routes of Chat Completions, and of the list of models."""

from collections.abc import AsyncIterator
from typing import ClassVar

from fastapi import Response
from sse_starlette import EventSourceResponse

from toolq.orchestrator.api.chat import listing, shapes, wire
from toolq.orchestrator.api.chat.completion import Completion
from toolq.orchestrator.api.chat.request import ChatCompletionRequest
from toolq.orchestrator.api.compat.delivery import QUIET_SECONDS, Delivery
from toolq.orchestrator.api.compat.errors import (
    OpenAiRoute,
    describe,
    error_reply,
    job_headers,
    openai_router,
)
from toolq.orchestrator.api.compat.handler import IdempotencyKey
from toolq.orchestrator.api.compat.request import AGENT_PREFIX
from toolq.orchestrator.api.routing import ApiRequest, needs, reply


class _Route(OpenAiRoute):
    wording: ClassVar = {r"^output_schema:": "response_format:"}


router = openai_router(_Route)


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
    request: ApiRequest, body: ChatCompletionRequest, idempotency_key: IdempotencyKey = None
) -> Response:
    """Runs a job, with the workers' tools. A request that answers its `tool_calls` resumes it."""
    completion = Completion(request, body, idempotency_key)
    try:
        await completion.begin()
        return await _respond(request, body, completion)
    except Exception as error:
        return error_reply(error, _Route.wording, completion.job_id or None)


async def _respond(request: ApiRequest, body: ChatCompletionRequest, completion: Completion) -> Response:
    job_id, model = completion.job_id, body.model or request.service.settings.model
    include_usage = bool(body.stream_options and body.stream_options.include_usage)
    writer = wire.CompletionWriter(job_id, completion.after_step, model, include_usage)
    delivery = Delivery(request, completion, completion.answer)
    if not await delivery.begin(body.stream):
        return Response(status_code=499)
    if not body.stream:
        return reply(writer.whole(delivery.result()), headers=job_headers(job_id))

    async def chunks() -> AsyncIterator[bytes]:
        yield writer.opening()
        async for text in delivery.pieces():
            yield writer.text(text)
        try:
            yield writer.closing(delivery.result())
        except Exception as error:
            yield wire.event(describe(error, _Route.wording, job_id)[1])

    headers = job_headers(job_id)
    return EventSourceResponse(chunks(), headers=headers, ping=QUIET_SECONDS, sep="\n", send_timeout=60)
