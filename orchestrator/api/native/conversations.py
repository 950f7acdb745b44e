"""The routes of conversations. An id may hold slashes, and even line breaks."""

from typing import Annotated, Any

from fastapi import Query, Response
from starlette.convertors import PathConvertor, register_url_convertor

from toolq import models
from toolq.core.errors import not_found
from toolq.orchestrator.api.parameters import Limit
from toolq.orchestrator.api.routing import ApiRequest, needs, new_router, page
from toolq.store.queries import reads
from toolq.store.upkeep import deletion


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
    found = await request.service.threads.call(
        reads.list_messages, request.caller.tenant, conversation_id, start, limit + 1
    )
    if found is None:
        raise not_found("conversation", conversation_id)
    return page(found, limit, lambda entry: entry["position"], lambda entry: entry["message"])


@router.delete("/conversations/{conversation_id:anything}", status_code=204, openapi_extra=needs("admin"))
async def delete_conversation(request: ApiRequest, conversation_id: str) -> Response:
    """Removes its jobs, calls, messages, events and cached results."""
    await request.service.threads.run(deletion.delete_conversation, request.caller.tenant, conversation_id)
    return Response(status_code=204)
