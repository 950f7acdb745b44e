"""The routes of Chat Completions, and of the list of models."""

from fastapi import Response

from toolq.orchestrator.admission.draft import Idempotency
from toolq.orchestrator.api.native.streams import RESPONSES
from toolq.orchestrator.api.protocols.chat import listing, shapes
from toolq.orchestrator.api.protocols.chat.completion import Completion
from toolq.orchestrator.api.protocols.chat.request import ChatCompletionRequest
from toolq.orchestrator.api.protocols.openai.errors import openai_router
from toolq.orchestrator.api.protocols.openai.handler import IdempotencyKey
from toolq.orchestrator.api.protocols.openai.request import AGENT_PREFIX
from toolq.orchestrator.api.routing import ApiRequest, needs, reply

router = openai_router()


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
    responses=RESPONSES,
    openapi_extra=needs("submit"),
)
async def create_chat_completion(
    request: ApiRequest, body: ChatCompletionRequest, idempotency_key: IdempotencyKey = None
) -> Response:
    """Runs a job, with the workers' tools. A request that answers its `tool_calls` resumes it.

    The header `x-toolq-job-id` names the job.
    """
    idempotency = Idempotency(idempotency_key, request.sent) if idempotency_key else None
    return await Completion(request, body, idempotency).respond()
