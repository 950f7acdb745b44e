"""Probes, which need no key."""

from fastapi import APIRouter, Request

from toolq.models import ErrorReply
from toolq.orchestrator.api.service import Service
from toolq.store.queries import health

router = APIRouter(tags=["probes"])


@router.get("/healthz")
async def liveness() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz", responses={503: {"model": ErrorReply, "description": "The database takes no writes."}})
async def readiness(request: Request) -> dict[str, str]:
    """Jobs can be accepted. That needs a database that takes writes, but not the broker."""
    service: Service = request.app.state.service
    await service.threads.call(health.require_writes)
    return {"status": "ok", "broker": "ok" if service.runtime.notices.connected else "away"}
