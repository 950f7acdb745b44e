"""The routes of tools, and of the caller's own key."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Annotated

from fastapi import Query, Response

from toolq import models
from toolq.core.errors import not_found
from toolq.orchestrator import views
from toolq.orchestrator.api.bodies import Signed
from toolq.orchestrator.api.parameters import Limit
from toolq.orchestrator.api.routing import ApiRequest, needs, new_router, reply
from toolq.orchestrator.api.sending import send_page
from toolq.store.calls import pauses
from toolq.store.engine.store import Store
from toolq.store.fleet import registry
from toolq.store.queries import reads

router = new_router("tools")

AllTenants = Annotated[bool, Query(description="For every tenant. It needs the scope `operate`.")]

_VERSION = version("toolq")


@router.get("/tools", response_model=models.Page[models.Tool])
async def list_tools(request: ApiRequest, limit: Limit = 1000, after: str = "") -> Response:
    """Your tenant's, by name."""
    fleet = await request.offered()

    def read(store: Store) -> Iterator[tuple[str, views.View]]:
        backlog = reads.backlog(store, request.caller.tenant)
        paused = pauses.paused_tools(store, request.caller.tenant)
        for name in sorted(name for name in fleet.tools if name > after):
            yield name, views.tool(fleet.tools[name], backlog.get(name, 0), name in paused)

    return await send_page(request.service, read, limit)


@router.delete("/tools/{name}", status_code=204, openapi_extra=needs("operate"))
async def remove_tool(request: ApiRequest, name: str) -> Response:
    """Stop offering a tool that no live worker serves."""
    if not (await request.offered()).permits(name):
        raise not_found("tool", name)
    await request.service.threads.run(registry.remove_tool, name)
    return Response(status_code=204)


@router.post("/tools/{name}/pause", response_model=models.Tool, openapi_extra=needs("admin"))
async def pause_tool(
    request: ApiRequest, name: str, body: Signed, all_tenants: AllTenants = False
) -> Response:
    """Hold your tenant's calls of a tool. Once this is answered, no attempt starts."""
    tool, service, caller = await _to_switch(request, name, all_tenants), request.service, request.caller
    await service.in_batches(
        pauses.pause(service.runtime.store, caller.tenant, name, caller.decider(body.by), all_tenants)
    )
    return await _send_tool(request, tool)


@router.post("/tools/{name}/resume", response_model=models.Tool, openapi_extra=needs("admin"))
async def resume_tool(
    request: ApiRequest, name: str, body: Signed, all_tenants: AllTenants = False
) -> Response:
    """Let the held calls go on. A pause for all tenants is lifted only with `all_tenants`."""
    tool, caller = await _to_switch(request, name, all_tenants), request.caller
    await request.service.threads.run(
        pauses.resume, caller.tenant, name, caller.decider(body.by), all_tenants
    )
    return await _send_tool(request, tool)


async def _to_switch(request: ApiRequest, name: str, all_tenants: bool) -> registry.RegisteredTool:
    if all_tenants:
        request.app.state.gate.require(request.caller, "operate")
    if not (tool := (await request.offered()).tools.get(name)):
        raise not_found("tool", name)
    return tool


async def _send_tool(request: ApiRequest, tool: registry.RegisteredTool) -> Response:
    def read(store: Store) -> views.View:
        tenant, name = request.caller.tenant, tool.definition.name
        return views.tool(
            tool, reads.backlog(store, tenant).get(name, 0), name in pauses.paused_tools(store, tenant)
        )

    return reply(await request.service.threads.call(read))


@router.get("/me", response_model=models.Caller)
async def describe_caller(request: ApiRequest) -> Response:
    """What the key may do, and what it is talking to."""
    caller, settings = request.caller, request.service.settings
    deployment = {"version": _VERSION, "model": settings.model, "flower_url": settings.flower_url}
    key = {"tenant": caller.tenant, "scopes": sorted(caller.scopes), "key": caller.name}
    person = {"person": caller.person, "roles": sorted(caller.roles)}
    return reply(key | person | {"keys_required": request.app.state.gate.needs_key} | deployment)
