"""The routes of tools, and of the caller's own key."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Annotated

from fastapi import Query, Response

from toolq import models
from toolq.core.errors import Refused, not_found
from toolq.orchestrator import views
from toolq.orchestrator.api.bodies import Signed, ToolPatterns
from toolq.orchestrator.api.parameters import Limit
from toolq.orchestrator.api.routing import ApiRequest, needs, new_router, reply
from toolq.orchestrator.api.sending import send_page
from toolq.store.calls import pauses
from toolq.store.engine.store import Store
from toolq.store.fleet import pause_patterns, registry
from toolq.store.queries import reads

router = new_router("tools")

AllTenants = Annotated[bool, Query(description="For every tenant. It needs the scope `operate`.")]

_VERSION = version("toolq")


@router.get("/tools", response_model=models.Page[models.Tool])
async def list_tools(request: ApiRequest, limit: Limit = 1000, after: str = "") -> Response:
    """Your tenant's, by name."""
    tools = {name: tool for name, tool in (await request.offered()).tools.items() if name > after}
    return await _send_tools(request, tools, limit)


@router.post("/tools/pause", response_model=models.Page[models.Tool], openapi_extra=needs("admin"))
async def pause_tools(request: ApiRequest, body: ToolPatterns, all_tenants: AllTenants = False) -> Response:
    """Pause the tools that match, and any that match when they are deployed later."""
    patterns, tools = await _asked_for(request, body, all_tenants)
    service, tenant, decider = request.service, request.caller.tenant, request.caller.decider(body.by)
    store = service.runtime.store
    await service.in_batches(pauses.pause_all(store, tenant, list(tools), patterns, decider, all_tenants))
    # A worker may have published another tool just before the patterns were stored.
    matching = _matching(await request.offered(), patterns)
    if missed := list(matching.keys() - tools.keys()):
        await service.in_batches(pauses.pause_all(store, tenant, missed, [], decider, all_tenants))
    return await _send_tools(request, matching)


@router.post("/tools/resume", response_model=models.Page[models.Tool], openapi_extra=needs("admin"))
async def resume_tools(request: ApiRequest, body: ToolPatterns, all_tenants: AllTenants = False) -> Response:
    """Resume the tools that match, and stop pausing later ones by these patterns."""
    patterns, tools = await _asked_for(request, body, all_tenants)
    caller = request.caller
    await request.service.threads.run(
        pauses.resume_all, caller.tenant, list(tools), patterns, caller.decider(body.by), all_tenants
    )
    return await _send_tools(request, tools)


async def _asked_for(
    request: ApiRequest, body: ToolPatterns, all_tenants: bool
) -> tuple[list[str], dict[str, registry.RegisteredTool]]:
    """Return the request's patterns, and the tools that match them."""
    if all_tenants:
        request.app.state.gate.require(request.caller, "operate")
    if not (body.patterns or body.writes):
        raise Refused(422, "invalid_request", "Name the tools in `patterns`, or set `writes`.")
    fleet = await request.offered()
    for pattern in body.patterns:
        if not _matching(fleet, [pattern]):
            message = f"No tool matches {pattern!r}, so nothing was changed. See `toolq tools`."
            raise Refused(404, "not_found", message)
    patterns = list(dict.fromkeys(body.patterns + [pause_patterns.WRITES] * body.writes))
    return patterns, _matching(fleet, patterns)


def _matching(fleet: registry.Fleet, patterns: list[str]) -> dict[str, registry.RegisteredTool]:
    return {
        name: tool
        for name, tool in fleet.tools.items()
        if any(pause_patterns.matches(pattern, tool.definition) for pattern in patterns)
    }


async def _send_tools(
    request: ApiRequest, tools: dict[str, registry.RegisteredTool], limit: int | None = None
) -> Response:
    def read(store: Store) -> Iterator[tuple[str, views.View]]:
        backlog = reads.backlog(store, request.caller.tenant)
        paused = pauses.paused_tools(store, request.caller.tenant)
        for name in sorted(tools):
            yield name, views.tool(tools[name], backlog.get(name, 0), name in paused)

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
