"""A token's routes. Each has the path of a key's route, under which the OpenAPI document lists it."""

from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from typing import Annotated

from cachetools import LRUCache
from fastapi import APIRouter, Header, Query, Response

from toolq.core.errors import Refused, not_found
from toolq.core.files import OwnedFile
from toolq.core.statuses import JobStatus
from toolq.orchestrator import views
from toolq.orchestrator.admission.draft import Idempotency
from toolq.orchestrator.api.browsers import shown, submitting
from toolq.orchestrator.api.browsers.guard import TokenRoute, holder_of
from toolq.orchestrator.api.browsers.submitting import EndUserRequest
from toolq.orchestrator.api.conversation_events import ConversationStream
from toolq.orchestrator.api.events import PING, Event, EventStream
from toolq.orchestrator.api.native import conversations, files, streams
from toolq.orchestrator.api.parameters import After, Limit, Order, Wait, check_wait
from toolq.orchestrator.api.routing import ApiRequest
from toolq.orchestrator.api.sending import send_page, send_view
from toolq.store.engine.store import Store
from toolq.store.jobs import turns
from toolq.store.queries import end_users, reads
from toolq.store.queries.files import StoredFile

router = APIRouter(prefix="/v1", route_class=TokenRoute, include_in_schema=False)


@router.post("/jobs")
async def submit_job(
    request: ApiRequest,
    body: EndUserRequest,
    wait: Wait = 0,
    idempotency_key: Annotated[str | None, Header()] = None,
) -> Response:
    check_wait(request.service.settings, wait)
    draft = body.draft(Idempotency(idempotency_key, request.sent) if idempotency_key else None)
    job_id = await submitting.submit(request, draft)
    return await _send_job(request, job_id, wait, 201 if job_id == draft.job_id else 200)


@router.get("/jobs")
async def list_jobs(
    request: ApiRequest,
    status: JobStatus | None = None,
    conversation_id: str | None = None,
    limit: Limit = 100,
    after: After = None,
    order: Order = "desc",
) -> Response:
    who, fleet = holder_of(request).who, request.service.runtime.catalog.fleet
    asked = {"status": status, "conversation_id": conversation_id}
    filters = {name: str(value) for name, value in asked.items() if value} | who.filters

    def read(store: Store) -> Iterator[tuple[str, views.View]]:
        for job, calls in reads.list_jobs(store, who.tenant, filters, after, limit + 1, order == "asc"):
            yield job.id, shown.job(views.job(job, calls, fleet, results=False))

    return await send_page(request.service, read, limit)


@router.get("/jobs/{job_id}")
async def get_job(request: ApiRequest, job_id: str, wait: Wait = 0) -> Response:
    check_wait(request.service.settings, wait)
    await _require_job(request, job_id)
    return await _send_job(request, job_id, wait)


@router.post("/jobs/{job_id}/cancel")
async def cancel_job(request: ApiRequest, job_id: str) -> Response:
    await _require_job(request, job_id)
    await request.service.threads.run(turns.cancel, request.caller.tenant, job_id)
    return await _send_job(request, job_id)


@router.get("/jobs/{job_id}/events")
async def stream_events(
    request: ApiRequest,
    job_id: str,
    last_event_id: streams.LastEventId = None,
    timeout: streams.Timeout = None,
) -> Response:
    await _require_job(request, job_id)
    after = streams.number_of_job_event(last_event_id)
    stream = await EventStream.open(request.service, request.caller.tenant, job_id, after, results=False)
    return _send_events(request, stream.events, timeout, job_id)


@router.get(f"{conversations.PATH}/messages")
async def list_messages(
    request: ApiRequest,
    conversation_id: str,
    limit: Limit = 1000,
    after: Annotated[int, Query(ge=-1, lt=2**31)] = -1,
) -> Response:
    await _require_conversation(request, conversation_id)
    who = holder_of(request).who

    def read(store: Store) -> Iterator[tuple[int, views.View]]:
        for entry in end_users.dialogue(store, who, conversation_id, after):
            if entry.message["content"]:
                yield entry.position, shown.message(entry)

    return await send_page(request.service, read, limit)


@router.get(f"{conversations.PATH}/events")
async def stream_conversation_events(
    request: ApiRequest,
    conversation_id: str,
    last_event_id: streams.LastEventId = None,
    from_job: str | None = None,
    timeout: streams.Timeout = None,
) -> Response:
    await _require_conversation(request, conversation_id)
    if from_job:
        await _require_job(request, from_job)
    stream = await ConversationStream.open(
        request.service,
        request.caller.tenant,
        conversation_id,
        (last_event_id or "").strip(),
        from_job,
        False,
    )
    return _send_events(request, stream.events, timeout)


@router.post("/files")
async def upload_file(request: ApiRequest) -> Response:
    holder, settings = holder_of(request), request.service.settings
    async with holder.requests.uploading:
        file, user = await files.read_upload(request)
        if user not in (None, holder.who.user):
            raise Refused(403, "forbidden", "A browser token can upload only for its own user.")
        # Another orchestrator may have just erased the user.
        await request.app.state.gate.admit_token(request.headers, age=0)
        new = OwnedFile(file, holder.who.tenant, holder.who.user)
        return await files.store_upload(request, new, settings.max_user_jobs * settings.max_file_bytes)


@router.get("/files/{file_id}")
async def get_file(request: ApiRequest, file_id: str) -> Response:
    return files.send_info(await _sent_file(request, file_id))


@router.get("/files/{file_id}/content")
async def download_file(request: ApiRequest, file_id: str) -> Response:
    return files.send_content(request, await _sent_file(request, file_id))


async def _sent_file(request: ApiRequest, file_id: str) -> StoredFile:
    stored, who = await files.own_file(request, file_id), holder_of(request).who
    if not stored.was_sent_by(who.tenant, who.user):
        raise not_found("file", file_id)
    return stored


async def _require_job(request: ApiRequest, job_id: str) -> None:
    if not await request.service.threads.call(end_users.reaches_job, holder_of(request).who, job_id):
        raise not_found("job", job_id)


async def _require_conversation(request: ApiRequest, conversation_id: str) -> None:
    who = holder_of(request).who
    if not await request.service.threads.call(end_users.reaches_conversation, who, conversation_id):
        raise not_found("conversation", conversation_id)


async def _send_job(request: ApiRequest, job_id: str, wait: float = 0, status: int = 200) -> Response:
    service, wait = request.service, min(wait, holder_of(request).seconds_left)
    with service.watches.watch(job_id) as watch:
        view = await service.settled(request.caller.tenant, job_id, wait, watch, results=False)
    return await send_view(service, shown.job(view), status)


def _send_events(
    request: ApiRequest,
    events_for: Callable[[float], AsyncGenerator[Event]],
    timeout: float | None,
    only_job: str | None = None,
) -> Response:
    holder, threads = holder_of(request), request.service.threads
    reached: LRUCache[str, bool] = LRUCache(100)

    async def shown_events(seconds: float) -> AsyncGenerator[Event]:
        async with aclosing(events_for(min(seconds, holder.seconds_left))) as events:
            async for whole in events:
                if not holder.seconds_left:
                    return
                if whole is PING:
                    yield PING
                    continue
                if (job_id := only_job or whole.data["job_id"]) not in reached:
                    reached[job_id] = await threads.call(end_users.reaches_job, holder.who, job_id)
                if reached[job_id] and (event := shown.event(whole, job_id)):
                    yield event

    return streams.send_events(request.service, shown_events, timeout)
