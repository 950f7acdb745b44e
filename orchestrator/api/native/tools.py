"""The routes of tools, and of the caller's own key."""

from collections.abc import Iterator
from importlib.metadata import version

from fastapi import Response

from toolq import models
from toolq.core.errors import not_found
from toolq.orchestrator import views
from toolq.orchestrator.api.parameters import Limit
from toolq.orchestrator.api.routing import ApiRequest, needs, new_router, reply
from toolq.orchestrator.api.sending import send_page
from toolq.store.engine.store import Store
from toolq.store.fleet import registry
from toolq.store.queries import reads

router = new_router("tools")

_VERSION = version("toolq")


@router.get("/tools", response_model=models.Page[models.Tool])
async def list_tools(request: ApiRequest, limit: Limit = 1000, after: str = "") -> Response:
    """Your tenant's, by name."""
    fleet = await request.offered()

    def read(store: Store) -> Iterator[tuple[str, views.View]]:
        backlog = reads.backlog(store, request.caller.tenant)
        for name in sorted(name for name in fleet.tools if name > after):
            yield name, views.tool(fleet.tools[name], backlog.get(name, 0))

    return await send_page(request.service, read, limit)


@router.delete("/tools/{name}", status_code=204, openapi_extra=needs("operate"))
async def remove_tool(request: ApiRequest, name: str) -> Response:
    """Stop offering a tool that no live worker serves."""
    if not (await request.offered()).permits(name):
        raise not_found("tool", name)
    await request.service.threads.run(registry.remove_tool, name)
    return Response(status_code=204)


@router.get("/me", response_model=models.Caller)
async def describe_caller(request: ApiRequest) -> Response:
    """What the key may do, and what it is talking to."""
    caller, settings = request.caller, request.service.settings
    deployment = {"version": _VERSION, "model": settings.model, "flower_url": settings.flower_url}
    key = {"tenant": caller.tenant, "scopes": sorted(caller.scopes), "key": caller.name}
    person = {"person": caller.person, "roles": sorted(caller.roles)}
    return reply(key | person | {"keys_required": request.app.state.gate.needs_key} | deployment)
