"""The routes of the Responses API."""

from typing import Annotated, Any, Literal

from fastapi import Query, Response
from pydantic import BaseModel, ConfigDict

from toolq.core.errors import not_found
from toolq.orchestrator.admission.draft import Idempotency
from toolq.orchestrator.api.native.streams import RESPONSES
from toolq.orchestrator.api.parameters import Order
from toolq.orchestrator.api.protocols.openai.errors import openai_router
from toolq.orchestrator.api.protocols.openai.handler import IdempotencyKey
from toolq.orchestrator.api.protocols.openai.request import invalid
from toolq.orchestrator.api.protocols.responses.creation import Creation
from toolq.orchestrator.api.protocols.responses.renderer import ResponseRenderer
from toolq.orchestrator.api.protocols.responses.request import CreateResponseRequest
from toolq.orchestrator.api.protocols.responses.sending import send_response
from toolq.orchestrator.api.routing import ApiRequest, needs
from toolq.orchestrator.api.sending import send_document
from toolq.orchestrator.documents import Document
from toolq.store.engine.store import Store
from toolq.store.jobs import turns
from toolq.store.openai import responses
from toolq.store.queries import files


class ResponseObject(BaseModel):
    """As at OpenAI. It also repeats its request's settings."""

    model_config = ConfigDict(extra="allow")

    id: str
    object: Literal["response"]
    status: Literal["queued", "in_progress", "completed", "incomplete", "failed", "cancelled"]
    output: list[dict[str, Any]]
    error: dict[str, str] | None
    usage: dict[str, Any] | None


class InputItemList(BaseModel):
    object: Literal["list"]
    data: list[dict[str, Any]]
    first_id: str | None
    last_id: str | None
    has_more: bool


router = openai_router()


@router.post("/responses", response_model=ResponseObject, responses=RESPONSES, openapi_extra=needs("submit"))
async def create_response(
    request: ApiRequest, body: CreateResponseRequest, idempotency_key: IdempotencyKey = None
) -> Response:
    """Runs a job, with the workers' tools. A request that answers its function calls resumes it."""
    # The same body can be sent to /v1/jobs, whose job has no response.
    idempotency = Idempotency(idempotency_key, ["response", request.sent]) if idempotency_key else None
    return await Creation(request, body, idempotency).respond()


@router.get("/responses/{response_id}", response_model=ResponseObject, responses=RESPONSES)
async def get_response(
    request: ApiRequest,
    response_id: str,
    stream: Annotated[bool, Query(description="Send its events, from the first to the last.")] = False,
    starting_after: Annotated[int, Query(ge=-1, description="Only those after this sequence number.")] = -1,
) -> Response:
    response = await _named(request, response_id)
    if stream and response.has_live_text:
        raise invalid("stream: its deltas were not stored. Create a response with `background` to resume it.")
    response.starting_after = starting_after
    return await send_response(request.service, response, stream)


@router.post("/responses/{response_id}/cancel", response_model=ResponseObject, openapi_extra=needs("submit"))
async def cancel_response(request: ApiRequest, response_id: str) -> Response:
    """Cancels its job, unless a later response has resumed that. One that has ended is given as it is."""
    response, threads = await _named(request, response_id), request.service.threads
    if await threads.call(responses.is_latest, response.stored.job_id, response.stored.step):
        await threads.run(turns.cancel, request.caller.tenant, response.stored.job_id)
    return await send_response(request.service, response)


@router.get("/responses/{response_id}/input_items", response_model=InputItemList)
async def list_input_items(
    request: ApiRequest,
    response_id: str,
    after: Annotated[str | None, Query(description="The `last_id` of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    order: Order = "desc",
) -> Response:
    """The items of its own request."""
    stored = (await _named(request, response_id)).stored

    def read(store: Store) -> Document:
        found = store.first(
            responses.INPUT(tenant=request.caller.tenant, job_id=stored.job_id, step=stored.step)
        )
        if found is None:
            raise not_found("response", response_id)
        prefix = response_id.replace("resp_", "item_")
        items = [item | {"id": f"{prefix}_{at}"} for at, item in enumerate(found["input"])]
        if order == "desc":
            items.reverse()
        ids = [None, *(item["id"] for item in items)]
        if after not in ids:
            raise invalid("after: the response has no such input item.")
        page = [files.as_sent(store, item) for item in items[ids.index(after) :][:limit]]
        first, last = (page[0]["id"], page[-1]["id"]) if page else (None, ids[-1])
        listed = {"object": "list", "data": page, "first_id": first, "last_id": last if page else None}
        return Document.of(listed | {"has_more": last != ids[-1]})

    async with request.service.large_reads:
        document = await request.service.threads.call(read)
    return await send_document(request.service, document)


async def _named(request: ApiRequest, response_id: str) -> ResponseRenderer:
    for name, value in request.query_params.multi_items():
        if name.removesuffix("[]") == "include" and value != "reasoning.encrypted_content":
            raise invalid(f"include: toolq does not support {value[:100]!r}.")
    return await request.service.threads.call(ResponseRenderer.named, request.caller.tenant, response_id)
