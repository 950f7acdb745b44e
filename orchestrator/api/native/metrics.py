"""The routes of figures: the whole deployment's for Prometheus, and one tenant's for the console."""

from itertools import groupby
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.responses import PlainTextResponse

from toolq import models
from toolq.orchestrator import views
from toolq.orchestrator.api.routing import ApiRequest, new_router, reply
from toolq.orchestrator.api.service import Service
from toolq.orchestrator.metrics import Scrape
from toolq.orchestrator.providers.models_file import DEFAULT_PROVIDER
from toolq.store.engine.store import Store
from toolq.store.telemetry import metrics

router, _v1 = APIRouter(), new_router("tools")

Minutes = Annotated[int, Query(ge=1, le=metrics.MINUTES_KEPT, description="How many minutes to go back.")]


@router.get("/metrics", tags=["probes"], response_class=PlainTextResponse)
async def scrape_metrics(request: Request) -> Response:
    """For Prometheus. The figures are the deployment's, so with several tenants they need `operate`."""
    gate = request.app.state.gate
    caller = await gate.admit(request.headers)
    service: Service = request.app.state.service
    lacks_tools = service.runtime.catalog.access.tenant(caller.tenant).tools is not None
    if lacks_tools or gate.has_several_tenants:
        caller.require("operate")

    def scrape(store: Store) -> bytes:
        fleet, providers = (
            service.runtime.catalog.refresh(),
            [DEFAULT_PROVIDER, *service.runtime.models.providers],
        )
        return generate_latest(Scrape(metrics.read_figures(store), fleet, providers))

    return Response(await service.threads.call(scrape), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@_v1.get("/tools/stats", response_model=models.Page[models.ToolStats])
async def list_tool_stats(request: ApiRequest, minutes: Minutes = 60) -> Response:
    """Your tenant's attempts and errors, minute by minute, for each tool that had any."""
    found = await request.service.threads.call(metrics.read_minutes, request.caller.tenant, minutes)
    data = [
        {"name": name, "minutes": [_minute(at, sums) for _, at, sums in entries]}
        for name, entries in groupby(found, key=lambda entry: entry[0])
    ]
    return reply({"data": data, "next": None})


def _minute(at: float, sums: metrics.Minute) -> dict[str, Any]:
    return {
        "at": views.moment(at),
        "attempts": sums.attempts,
        "errors": sums.errors,
        "mean_seconds": round(sums.seconds / max(sums.attempts, 1), 6),
        "max_seconds": sums.longest,
    }


router.include_router(_v1)
