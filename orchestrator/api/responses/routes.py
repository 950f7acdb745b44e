"""The routes of the Responses API."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any, ClassVar, Literal

from fastapi import Query, Response
from pydantic import BaseModel, ConfigDict

from toolq.core.errors import not_found
from toolq.orchestrator.api.compat.delivery import Delivery
from toolq.orchestrator.api.compat.errors import (
    OpenAiRoute,
    describe,
    error_reply,
    job_headers,
    openai_router,
)
from toolq.orchestrator.api.compat.handler import IdempotencyKey
from toolq.orchestrator.api.compat.request import invalid
from toolq.orchestrator.api.events import PING, Event
from toolq.orchestrator.api.native.streams import RESPONSES, send_events
from toolq.orchestrator.api.parameters import Order
from toolq.orchestrator.api.responses.creation import Creation
from toolq.orchestrator.api.responses.following import follow
from toolq.orchestrator.api.responses.output import Output
from toolq.orchestrator.api.responses.request import CreateResponseRequest
from toolq.orchestrator.api.routing import ApiRequest, needs
from toolq.orchestrator.api.sending import send_document
from toolq.orchestrator.documents import Document
from toolq.store.engine.store import Store
from toolq.store.jobs import responses, turns

# Until one of these, a stream's status is held back, so that an early error can still be an HTTP error.
_SHOWS_PROGRESS = ("response.output_text.delta", "response.mcp_call.completed")


class _Route(OpenAiRoute):
    wording: ClassVar = {
        r"^messages:": "input:",
        r"^output_schema:": "text.format:",
        r"^(input: .*)tool message": r"\1function_call_output",
    }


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


router = openai_router(_Route)


@router.post("/responses", response_model=ResponseObject, responses=RESPONSES, openapi_extra=needs("submit"))
async def create_response(
    request: ApiRequest, body: CreateResponseRequest, idempotency_key: IdempotencyKey = None
) -> Response:
    """Runs a job, with the workers' tools. A request that answers its function calls resumes it."""
    creation = Creation(request, body, idempotency_key)
    try:
        await creation.begin()
        if not body.background:
            return await _when_answered(request, body, creation)
        await creation.hand_off()
        return _stream(request, creation.output) if body.stream else await _as_it_is(request, creation.output)
    except Exception as error:
        return error_reply(error, _Route.wording, creation.job_id or None)


@router.get("/responses/{response_id}", response_model=ResponseObject, responses=RESPONSES)
async def get_response(
    request: ApiRequest,
    response_id: str,
    stream: Annotated[bool, Query(description="Send its events, from the first to the last.")] = False,
    starting_after: Annotated[int, Query(ge=-1, description="Only those after this sequence number.")] = -1,
) -> Response:
    output = await _named(request, response_id)
    if stream and output.has_live_text:
        raise invalid("stream: its deltas were not stored. Create a response with `background` to resume it.")
    return _stream(request, output, starting_after) if stream else await _as_it_is(request, output)


@router.post("/responses/{response_id}/cancel", response_model=ResponseObject, openapi_extra=needs("submit"))
async def cancel_response(request: ApiRequest, response_id: str) -> Response:
    """Cancels its job, unless a later response has resumed that. One that has ended is given as it is."""
    output, threads = await _named(request, response_id), request.service.threads
    if await threads.call(responses.is_latest, output.job_id, output.after_step):
        await threads.run(turns.cancel, request.caller.tenant, output.job_id)
    return await _as_it_is(request, output)


@router.get("/responses/{response_id}/input_items", response_model=InputItemList)
async def list_input_items(
    request: ApiRequest,
    response_id: str,
    after: Annotated[str | None, Query(description="The `last_id` of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    order: Order = "desc",
) -> Response:
    """The items of its own request."""
    output = await _named(request, response_id)

    def read(store: Store) -> Document:
        given = responses.input_of(store, request.caller.tenant, output.job_id, output.after_step)
        if given is None:
            raise not_found("response", response_id)
        prefix = output.id.replace("resp_", "item_")
        items = [item | {"id": f"{prefix}_{at}"} for at, item in enumerate(given)][
            :: 1 if order == "asc" else -1
        ]
        ids = [None, *(item["id"] for item in items)]
        if after not in ids:
            raise invalid("after: the response has no such input item.")
        page = items[ids.index(after) :][:limit]
        first, last = (page[0]["id"], page[-1]["id"]) if page else (None, ids[-1])
        listed = {"object": "list", "data": page, "first_id": first, "last_id": last if page else None}
        return Document.of(listed | {"has_more": last != ids[-1]})

    async with request.service.large_reads:
        document = await request.service.threads.call(read)
    return await send_document(request.service, document)


async def _named(request: ApiRequest, response_id: str) -> Output:
    for name, value in request.query_params.multi_items():
        if name.removesuffix("[]") == "include" and value != "reasoning.encrypted_content":
            raise invalid(f"include: toolq does not support {value[:100]!r}.")
    return await request.service.threads.call(Output.named, request.caller.tenant, response_id)


async def _as_it_is(request: ApiRequest, output: Output) -> Response:
    document = await request.service.threads.call(lambda store: Document.of(output.read(store).view()))
    return _of_job(await send_document(request.service, document), output)


async def _when_answered(request: ApiRequest, body: CreateResponseRequest, creation: Creation) -> Response:
    delivery = Delivery(request, creation, creation.answer, lambda event: event.name in _SHOWS_PROGRESS)
    if not await delivery.begin(body.stream):
        return Response(status_code=499)
    if not body.stream:
        return await _as_it_is(request, delivery.result())

    async def events() -> AsyncGenerator[Event]:
        async for event in delivery.pieces():
            yield event
        if not creation.output.ending:  # or its last event has said how it ended
            delivery.result()

    return _send(request, creation.output, events())


def _stream(request: ApiRequest, output: Output, after: int = -1) -> Response:
    return _send(request, output, follow(request.service, request.caller.tenant, output, output.read), after)


def _send(request: ApiRequest, output: Output, events: AsyncGenerator[Event], after: int = -1) -> Response:
    async def told(_: float) -> AsyncGenerator[Event]:
        last = after
        try:
            async with aclosing(events):
                async for event in events:
                    if event is PING or event.data["sequence_number"] > after:
                        last = event.data.get("sequence_number", last)
                        yield event
        except Exception as error:
            # It takes no number of its own, so a stream that is resumed after it misses nothing.
            body = describe(error, _Route.wording, output.job_id)[1]
            yield Event("error", body["error"] | body | {"type": "error", "sequence_number": last})

    return _of_job(send_events(request.service, told, None), output)


def _of_job(response: Response, output: Output) -> Response:
    response.headers.update(job_headers(output.job_id))
    return response
