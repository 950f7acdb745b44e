"""The routes of jobs."""

from collections.abc import AsyncIterator
from typing import Annotated, Literal

from fastapi import Header, Response
from sse_starlette import EventSourceResponse

from toolq import models
from toolq.core import jsontext
from toolq.core.errors import Refused, not_found
from toolq.orchestrator import views
from toolq.orchestrator.api.bodies import JobRequest
from toolq.orchestrator.api.events import EventStream
from toolq.orchestrator.api.parameters import After, Limit, Order, Wait, check_wait, given
from toolq.orchestrator.api.routing import ApiRequest, needs, new_router, page, reply
from toolq.orchestrator.api.service import Idempotency
from toolq.store.engine.rows import new_id
from toolq.store.jobs import turns
from toolq.store.queries import reads

router = new_router("jobs")

Status = Literal["queued", "in_progress", "requires_action", "completed", "failed", "cancelled"]


@router.post(
    "/jobs",
    status_code=201,
    response_model=models.Job,
    responses={200: {"model": models.Job, "description": "The job that this Idempotency-Key made before."}},
    openapi_extra=needs("submit"),
)
async def submit_job(
    request: ApiRequest,
    body: JobRequest,
    wait: Wait = 0,
    idempotency_key: Annotated[str | None, Header(description="The same key gives the same job.")] = None,
) -> Response:
    """Answers once the job is committed. From then on it will reach an end."""
    service, tenant, fresh_id = request.service, request.caller.tenant, new_id("job")
    check_wait(service.settings, wait)
    idempotency = Idempotency(idempotency_key, await request.json()) if idempotency_key else None
    with service.watches.watch(fresh_id) as watch:
        job_id = await service.submit(tenant, fresh_id, body, idempotency, request.headers.get("traceparent"))
        if job_id == fresh_id:
            watch.seen = 1  # it is known to be queued, so there is nothing to read yet
            return reply(await service.settled(tenant, job_id, wait, watch), 201)
    return await get_job(request, job_id, wait)


@router.get("/jobs", response_model=models.Page[models.Job])
async def list_jobs(
    request: ApiRequest,
    status: Status | None = None,
    conversation_id: str | None = None,
    tool: str | None = None,
    limit: Limit = 100,
    after: After = None,
    order: Order = "desc",
) -> Response:
    filters = given(status=status, conversation_id=conversation_id, tool=tool)
    service = request.service
    found = await service.threads.call(
        reads.list_jobs, request.caller.tenant, filters, after, limit + 1, order == "asc"
    )
    fleet = service.runtime.catalog.fleet
    return page(found, limit, lambda each: each[0]["id"], lambda each: views.job(each[0], each[1], fleet))


@router.get("/jobs/{job_id}", response_model=models.Job)
async def get_job(request: ApiRequest, job_id: str, wait: Wait = 0) -> Response:
    service = request.service
    check_wait(service.settings, wait)
    with service.watches.watch(job_id) as watch:
        return reply(await service.settled(request.caller.tenant, job_id, wait, watch))


@router.get("/jobs/{job_id}/steps", response_model=models.Page[models.Step])
async def list_steps(request: ApiRequest, job_id: str) -> Response:
    """The job's model calls, each with its tokens and its failed tries, all on one page."""
    found = await request.service.threads.call(
        reads.job_with_events, request.caller.tenant, job_id, 0, 2**31 - 1
    )
    if found is None:
        raise not_found("job", job_id)
    return reply({"data": views.steps(*found), "next": None})


@router.post("/jobs/{job_id}/cancel", response_model=models.Job, openapi_extra=needs("submit"))
async def cancel_job(request: ApiRequest, job_id: str) -> Response:
    """Kills its running tools, but for `at_most_once` ones. A job that has ended is given as it is."""
    await request.service.threads.run(turns.cancel, request.caller.tenant, job_id)
    return await get_job(request, job_id)


@router.post("/jobs/{job_id}/retry", response_model=models.Job, openapi_extra=needs("submit"))
async def retry_job(request: ApiRequest, job_id: str) -> Response:
    """A failed job goes on from its last stored step, with fresh limits."""
    await request.service.threads.run(turns.retry, request.caller.tenant, job_id)
    return await get_job(request, job_id)


@router.get(
    "/jobs/{job_id}/events",
    response_class=Response,
    responses={200: {"content": {"text/event-stream": {"schema": {"type": "string"}}}}},
)
async def stream_events(
    request: ApiRequest,
    job_id: str,
    last_event_id: Annotated[str | None, Header(description="Go on after this event.")] = None,
) -> Response:
    """Server-sent events, until the job is final."""
    after = (last_event_id or "").strip() or "0"
    if not (after.isascii() and after.isdigit() and len(after) < 10):
        raise Refused(422, "invalid_request", "Last-Event-ID: must be the id of one of this job's events.")
    stream = await EventStream.open(request.service, request.caller.tenant, job_id, int(after))

    async def encoded() -> AsyncIterator[bytes]:
        async for event in stream.events():
            identity = f"id: {event.number}\n" if event.number else ""
            yield f"{identity}event: {event.name}\ndata: {jsontext.dumps(event.data)}\n\n".encode()

    return EventSourceResponse(encoded(), ping=10, sep="\n", send_timeout=60)
