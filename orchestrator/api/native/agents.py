"""The routes of agents, and of the settings that a job ran with."""

from collections.abc import Iterator

from fastapi import Response

from toolq import models
from toolq.core.errors import not_found
from toolq.core.job_settings import RULES
from toolq.orchestrator import views
from toolq.orchestrator.api.parameters import Limit
from toolq.orchestrator.api.routing import ApiRequest, needs, new_router
from toolq.orchestrator.api.sending import send_page, send_view
from toolq.store.engine.store import Store
from toolq.store.fleet import agents
from toolq.store.queries import reads

router = new_router("agents")


@router.get("/agents", response_model=models.Page[models.PublishedAgent])
async def list_agents(request: ApiRequest, limit: Limit = 1000, after: str = "") -> Response:
    """By name, in the version that a job would get. With several tenants, instructions need `operate`."""
    fleet = await request.offered()
    hidden = () if request.app.state.gate.sees_deployment(request.caller) else ("instructions",)

    def read(_: Store) -> Iterator[tuple[str, views.View]]:
        for name, agent in fleet.agents.items():
            if name > after:
                about = {"name": name, "description": agent.definition.description, "version": agent.version}
                settings = {k: v for k, v in agent.definition.settings.items() if k not in hidden}
                yield name, about | {"workers": agent.workers, "settings": settings}

    return await send_page(request.service, read, limit)


@router.delete("/agents/{name}", status_code=204, openapi_extra=needs("operate"))
async def remove_agent(request: ApiRequest, name: str) -> Response:
    """Stop offering an agent that no live worker publishes. Its open jobs go on."""
    if not (await request.offered()).permits(name):
        raise not_found("agent", name)
    await request.service.threads.run(agents.remove, name)
    return Response(status_code=204)


@router.get("/jobs/{job_id}/settings", response_model=models.ResolvedSettings)
async def get_job_settings(request: ApiRequest, job_id: str) -> Response:
    """What the job runs with: its own fields, its agent's, and the defaults."""
    setup = await request.service.threads.call(reads.setup_of, request.caller.tenant, job_id)
    spec = setup.spec
    clients = [{"type": "function", "function": function} for function in spec.client_tools]
    view: views.View = {"agent": setup.agent, "agent_version": setup.agent_version}
    view |= {name: getattr(spec, name) for name in RULES}
    view["tools"] = [*spec.tools, *spec.sub_agents, *clients]
    view["sub_agents"] = {name: member.version for name, member in spec.team.items()}
    return await send_view(request.service, view)
