"""The routes of conversations and their users. An id may hold slashes, and even line breaks."""

from typing import Annotated, Any

from fastapi import Query, Response
from starlette.convertors import PathConvertor, register_url_convertor

from toolq import models
from toolq.core.errors import not_found
from toolq.orchestrator.api.parameters import Limit
from toolq.orchestrator.api.routing import ApiRequest, needs, new_router
from toolq.orchestrator.api.sending import send_page
from toolq.store.engine.store import Store
from toolq.store.queries import reads
from toolq.store.upkeep import deletion, erasure


class _Anything(PathConvertor):
    regex = "(?s:.+)"


register_url_convertor("anything", _Anything())
router = new_router("conversations")


@router.get("/conversations/{conversation_id:anything}/messages", response_model=models.Page[dict[str, Any]])
async def list_messages(
    request: ApiRequest,
    conversation_id: str,
    limit: Limit = 1000,
    after: Annotated[int | None, Query(ge=0, lt=2**31, description="The `next` of the page before.")] = None,
) -> Response:
    """Oldest first, in the Chat Completions form."""
    start = -1 if after is None else after

    def read(store: Store) -> list[tuple[int, Any]]:
        found = reads.list_messages(store, request.caller.tenant, conversation_id, start, limit + 1)
        if found is None:
            raise not_found("conversation", conversation_id)
        return [(entry["position"], entry["message"]) for entry in found]

    return await send_page(request.service, read, limit)


@router.delete("/conversations/{conversation_id:anything}", status_code=204, openapi_extra=needs("admin"))
async def delete_conversation(request: ApiRequest, conversation_id: str) -> Response:
    """Removes its jobs, calls, messages, events and cached results."""
    await request.service.threads.run(deletion.delete_conversation, request.caller.tenant, conversation_id)
    return Response(status_code=204)


@router.delete("/users/{user:anything}", status_code=204, openapi_extra=needs("admin"))
async def delete_user(request: ApiRequest, user: str) -> Response:
    """Deletes each conversation that the user ever wrote in. After a 409 for some, send it again."""
    threads = request.service.threads
    batches = erasure.erase_user(request.service.runtime.store, request.caller.tenant, user)
    # Between two batches, the thread serves the other requests that wait for it.
    while await threads.call(lambda _: next(batches, False)):
        pass
    return Response(status_code=204)
