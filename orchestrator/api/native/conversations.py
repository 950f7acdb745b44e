"""The routes of conversations and their users. An id may hold slashes, and even line breaks."""

from collections.abc import Iterator
from itertools import repeat
from typing import Annotated, Any

from fastapi import Query, Response
from starlette.convertors import PathConvertor, register_url_convertor

from toolq import models
from toolq.core.errors import not_found
from toolq.orchestrator import views
from toolq.orchestrator.api.bodies import ForkRequest
from toolq.orchestrator.api.conversation_events import ConversationStream
from toolq.orchestrator.api.native import streams
from toolq.orchestrator.api.parameters import Limit, Results
from toolq.orchestrator.api.routing import ApiRequest, needs, new_router, reply
from toolq.orchestrator.api.sending import send_page
from toolq.store.access import erased_users
from toolq.store.conversations import writers
from toolq.store.engine.rows import new_id
from toolq.store.engine.store import Store
from toolq.store.jobs import forks
from toolq.store.queries import inputs, reads, summaries
from toolq.store.upkeep import deletion, erasure


class _Anything(PathConvertor):
    regex = "(?s:.+)"


register_url_convertor("anything", _Anything())
PATH = "/conversations/{conversation_id:anything}"
router = new_router("conversations")


@router.get(f"{PATH}/messages", response_model=models.Page[dict[str, Any]])
async def list_messages(
    request: ApiRequest,
    conversation_id: str,
    limit: Limit = 1000,
    after: Annotated[int | None, Query(ge=0, lt=2**31, description="The `next` of the page before.")] = None,
) -> Response:
    """Oldest first, in the Chat Completions form."""
    start = -1 if after is None else after

    def read(store: Store) -> Iterator[tuple[int, Any]]:
        found = reads.list_messages(store, request.caller.tenant, conversation_id, start, limit + 1)
        if found is None:
            raise not_found("conversation", conversation_id)
        return ((entry.position, reads.message_as_sent(store, entry)) for entry in found)

    return await send_page(request.service, read, limit)


@router.get(f"{PATH}/inputs", response_model=models.Page[models.Input])
async def list_inputs(
    request: ApiRequest,
    conversation_id: str,
    from_job: Annotated[str | None, Query(description="Leave out the jobs before this one.")] = None,
    text: Annotated[bool, Query(description="False leaves out the texts.")] = True,
    limit: Limit = 1000,
    after: Annotated[int, Query(ge=0, lt=2**31, description="The `next` of the page before.")] = 0,
) -> Response:
    """What was submitted, oldest first, with the inputs that still wait to join the messages."""

    def read(store: Store) -> Iterator[tuple[int, views.View]]:
        page = inputs.read_page(store, request.caller.tenant, conversation_id, from_job, after, limit + 1)
        for each, its_text in zip(page, inputs.texts_of(store, page) if text else repeat(None), strict=False):
            yield each.number, views.given_input(each, its_text)

    return await send_page(request.service, read, limit)


@router.get(f"{PATH}/summaries", response_model=models.Page[models.Summary])
async def list_summaries(
    request: ApiRequest,
    conversation_id: str,
    limit: Limit = 100,
    after: Annotated[int, Query(ge=0, lt=2**31, description="The `next` of the page before.")] = 0,
) -> Response:
    """Oldest first. Each takes in the one before it."""

    def read(store: Store) -> list[tuple[int, Any]]:
        found = summaries.read_page(store, request.caller.tenant, conversation_id, after, limit + 1)
        if found is None:
            raise not_found("conversation", conversation_id)
        return [(position, {"position": position, "text": text}) for position, text in found]

    return await send_page(request.service, read, limit)


@router.get(f"{PATH}/events", response_class=Response, responses=streams.RESPONSES)
async def stream_conversation_events(
    request: ApiRequest,
    conversation_id: str,
    last_event_id: streams.LastEventId = None,
    from_job: Annotated[str | None, Query(description="Begin at this job's first event.")] = None,
    results: Results = True,
    timeout: streams.Timeout = None,
) -> Response:
    """Server-sent events of its jobs, future ones too, until it is deleted."""
    stream = await ConversationStream.open(
        request.service,
        request.caller.tenant,
        conversation_id,
        (last_event_id or "").strip(),
        from_job,
        results,
    )
    return streams.send_events(request.service, stream.events, timeout)


@router.post(
    f"{PATH}/fork",
    status_code=201,
    response_model=models.Conversation,
    openapi_extra=needs("submit"),
)
async def fork_conversation(request: ApiRequest, conversation_id: str, body: ForkRequest) -> Response:
    """A new conversation that begins with a copy of this one's messages."""
    asked = forks.Fork(
        tenant=request.caller.tenant,
        source_id=conversation_id,
        conversation_id=body.conversation_id or new_id("conv"),
        before_job=body.before_job,
    )
    await request.service.in_batches(forks.fork(request.service.runtime.store, asked))
    return reply({"id": asked.conversation_id}, 201)


@router.delete(PATH, status_code=204, openapi_extra=needs("admin"))
async def delete_conversation(request: ApiRequest, conversation_id: str) -> Response:
    """Removes its jobs, calls, messages, events and cached results."""
    await request.service.threads.run(deletion.delete_conversation, request.caller.tenant, conversation_id)
    return Response(status_code=204)


@router.delete("/users/{user:anything}", status_code=204, openapi_extra=needs("admin"))
async def delete_user(request: ApiRequest, user: str) -> Response:
    """Ends the user's tokens, and deletes each conversation that they wrote in. Repeat it after a 409."""
    service, tenant = request.service, request.caller.tenant
    longest_ttl = service.settings.max_token_seconds
    await service.threads.run(erased_users.end_tokens, writers.writer_of(tenant, user), longest_ttl)
    await service.threads.call(lambda _: service.runtime.catalog.refresh_access(0))
    await service.threads.call(lambda _: service.committed.admit_of_user(user))
    await service.in_batches(
        erasure.erase_user(service.runtime.store, tenant, user, request.caller.decider())
    )
    return Response(status_code=204)
