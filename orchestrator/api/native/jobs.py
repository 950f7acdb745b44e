"""The routes of jobs."""

from collections.abc import Iterator
from typing import Annotated, Literal

from fastapi import Header, Query, Response

from toolq import models
from toolq.core.errors import not_found
from toolq.core.spec import Setup
from toolq.core.statuses import JobStatus
from toolq.orchestrator import views
from toolq.orchestrator.admission.bodies import JobRequest, JobSettings
from toolq.orchestrator.admission.draft import Idempotency, JobDraft
from toolq.orchestrator.api import replays
from toolq.orchestrator.api.bodies import ReplayRequest
from toolq.orchestrator.api.events import EventStream
from toolq.orchestrator.api.native import streams
from toolq.orchestrator.api.parameters import (
    SCHEDULE_NAME,
    After,
    AgentVersion,
    Limit,
    Order,
    Results,
    Since,
    Until,
    User,
    Wait,
    check_wait,
    given_filters,
)
from toolq.orchestrator.api.routing import ApiRequest, needs, new_router
from toolq.orchestrator.api.sending import send_page, send_view
from toolq.store.engine.store import Store
from toolq.store.jobs import step_log, turns
from toolq.store.queries import reads

router = new_router("jobs")


@router.post(
    "/jobs",
    status_code=201,
    response_model=models.Job,
    responses={
        200: {"model": models.Job, "description": "A steered job, or this Idempotency-Key's earlier one."}
    },
    openapi_extra=needs("submit"),
)
async def submit_job(
    request: ApiRequest,
    body: JobRequest,
    wait: Wait = 0,
    idempotency_key: Annotated[str | None, Header(description="The same key gives the same job.")] = None,
) -> Response:
    """Answers once the job is committed. From then on it will reach an end."""
    service, tenant = request.service, request.caller.tenant
    check_wait(service.settings, wait)
    idempotency = Idempotency(idempotency_key, request.sent) if idempotency_key else None
    draft = body.draft(idempotency, request.headers.get("traceparent"))
    with service.watches.watch(draft.job_id) as watch:
        job_id = await service.admit(draft, tenant, is_small=request.is_small)
        if job_id == draft.job_id:
            watch.seen = 1  # it is known to be queued, so there is nothing to read yet
            return await send_view(service, await service.settled(tenant, job_id, wait, watch), 201)
    return await get_job(request, job_id, wait)


@router.get("/jobs", response_model=models.Page[models.Job])
async def list_jobs(
    request: ApiRequest,
    status: JobStatus | None = None,
    conversation_id: str | None = None,
    tool: str | None = None,
    agent: str | None = None,
    agent_version: AgentVersion = None,
    since: Since = None,
    until: Until = None,
    user: User = None,
    replay_of: Annotated[
        str | None, Query(pattern=r"^job_[0-9a-f]{1,40}$", description="Only the replays of this job.")
    ] = None,
    schedule: Annotated[str | None, Query(pattern=SCHEDULE_NAME, description="Only this schedule's.")] = None,
    with_call: Annotated[
        Literal["failed", "resolvable"] | None,
        Query(description="Only jobs with a call that failed but was not rejected, or that is `resolvable`."),
    ] = None,
    results: Results = True,
    limit: Limit = 100,
    after: After = None,
    order: Order = "desc",
) -> Response:
    filters = given_filters(
        status=status,
        conversation_id=conversation_id,
        tool=tool,
        agent=agent,
        agent_version=agent_version,
        since=since,
        until=until,
        user=user,
        replay_of=replay_of,
        schedule=schedule,
        with_call=with_call,
    )
    fleet = request.service.runtime.catalog.fleet

    def read(store: Store) -> Iterator[tuple[str, views.View]]:
        for job, calls in reads.list_jobs(
            store, request.caller.tenant, filters, after, limit + 1, order == "asc"
        ):
            yield job.id, views.job(job, calls, fleet, results)

    return await send_page(request.service, read, limit)


@router.get("/jobs/{job_id}", response_model=models.Job)
async def get_job(request: ApiRequest, job_id: str, wait: Wait = 0, results: Results = True) -> Response:
    service = request.service
    check_wait(service.settings, wait)
    with service.watches.watch(job_id) as watch:
        return await send_view(
            service, await service.settled(request.caller.tenant, job_id, wait, watch, results)
        )


@router.get("/jobs/{job_id}/steps", response_model=models.Page[models.Step])
async def list_steps(
    request: ApiRequest,
    job_id: str,
    limit: Limit = 1000,
    after: Annotated[int, Query(ge=0, description="The `next` of the page before.")] = 0,
) -> Response:
    """The job's model calls, each with its tokens and its failed tries."""

    def read(store: Store) -> list[tuple[int, views.View]]:
        if not (job := reads.job(store, request.caller.tenant, job_id)):
            raise not_found("job", job_id)
        requests = store.rows(step_log.of_steps(job_id, min(after, job.steps) + 1, job.steps + 1))
        steps = views.steps(job, requests, reads.all_events(store, job) if job.retried_at else ())
        return [(step["number"], step) for step in steps if step["number"] > after]

    return await send_page(request.service, read, limit)


@router.post("/jobs/{job_id}/cancel", response_model=models.Job, openapi_extra=needs("submit"))
async def cancel_job(request: ApiRequest, job_id: str) -> Response:
    """Kills its running tools, but for `at_most_once` ones. A job that has ended is given as it is."""
    await request.service.threads.run(turns.cancel, request.caller.tenant, job_id)
    return await get_job(request, job_id)


@router.post("/jobs/{job_id}/retry", response_model=models.Job, openapi_extra=needs("submit"))
async def retry_job(request: ApiRequest, job_id: str, body: JobSettings) -> Response:
    """A failed job goes on from its last stored step, with fresh limits and any settings given."""
    service, tenant = request.service, request.caller.tenant

    def changed(store: Store) -> Setup:
        earlier = reads.setup_of(store, tenant, job_id)
        draft = JobDraft(agent=earlier.agent, earlier=earlier, settings=body.given())
        return service.runtime.admission.resolve(draft, tenant)

    service.runtime.budgets.require_funds(tenant)
    setup = await service.threads.call(changed) if request.sent else None
    await service.threads.run(turns.retry, tenant, job_id, setup)
    return await get_job(request, job_id)


@router.post(
    "/jobs/{job_id}/replay", status_code=201, response_model=models.Job, openapi_extra=needs("submit")
)
async def replay_job(request: ApiRequest, job_id: str, body: ReplayRequest) -> Response:
    """A new job on the same input, in a fork. No tool runs: each call gets an equal call's outcome."""
    service, tenant = request.service, request.caller.tenant
    made = await replays.replay(service, tenant, job_id, body)
    return await send_view(service, await service.job(tenant, made), 201)


@router.get("/jobs/{job_id}/events", response_class=Response, responses=streams.RESPONSES)
async def stream_events(
    request: ApiRequest,
    job_id: str,
    last_event_id: streams.LastEventId = None,
    results: Results = True,
    timeout: streams.Timeout = None,
) -> Response:
    """Server-sent events, until the job is final."""
    after = streams.number_of_job_event(last_event_id)
    stream = await EventStream.open(request.service, request.caller.tenant, job_id, after, results)
    return streams.send_events(request.service, stream.events, timeout)
