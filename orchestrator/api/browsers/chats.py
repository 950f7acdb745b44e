"""The routes of chat pages. They take only a token, since that names the user and the agent."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import Annotated

from fastapi import Query, Response

from toolq.core import jsontext
from toolq.core.errors import not_found
from toolq.core.statuses import FINAL
from toolq.orchestrator.admission.bodies import validated
from toolq.orchestrator.admission.draft import Idempotency
from toolq.orchestrator.api.browsers import submitting
from toolq.orchestrator.api.browsers.guard import TokenOnlyRoute, holder_of
from toolq.orchestrator.api.browsers.submitting import EndUserRequest
from toolq.orchestrator.api.events import Event
from toolq.orchestrator.api.native.streams import RESPONSES, send_batches
from toolq.orchestrator.api.protocols import items
from toolq.orchestrator.api.protocols.following import follow, rendered, with_errors
from toolq.orchestrator.api.protocols.output import JobOutput
from toolq.orchestrator.api.protocols.ui import vercel
from toolq.orchestrator.api.protocols.ui.ag_ui import AgUiRenderer, AgUiRequest
from toolq.orchestrator.api.protocols.ui.page import PageRenderer, UserMessage
from toolq.orchestrator.api.routing import ApiRequest, new_router
from toolq.orchestrator.api.sending import send_view
from toolq.orchestrator.api.service import Service
from toolq.store.queries.chats import Chat, ChatJob
from toolq.store.queries.output import Cursor

router = new_router("Chat pages", "/v1/ui", TokenOnlyRoute)

_TURNS_SHOWN = 100
_FOLLOW_UP_SECONDS = 5
_POLL_SECONDS = 0.2


@router.post("/vercel", responses=RESPONSES)
async def send_vercel_message(request: ApiRequest, body: vercel.VercelRequest) -> Response:
    """Submit the last user message of `useChat`, and stream its answer."""
    chat = _chat(request, body.id)
    job_id = await _submit(request, chat, body.user_message())
    return _send_vercel_stream(request, chat, vercel.VercelRenderer(job_id, resumes=False))


@router.get("/vercel/{chat_id:path}/stream", responses=RESPONSES)
async def resume_vercel_stream(request: ApiRequest, chat_id: str) -> Response:
    """Stream the chat's open job from its start, or give 204."""
    chat = _chat(request, chat_id)
    if job := await _job_to_resume(request.service, chat):
        return _send_vercel_stream(request, chat, vercel.VercelRenderer(job.id, resumes=True))
    return Response(status_code=204, headers={"cache-control": "no-store"})


@router.get("/vercel/{chat_id:path}/messages")
async def list_vercel_messages(
    request: ApiRequest,
    chat_id: str,
    limit: Annotated[int, Query(ge=1, le=_TURNS_SHOWN, description="How many turns.")] = _TURNS_SHOWN,
    before: Annotated[str | None, Query(description="The id of the oldest message that you have.")] = None,
) -> Response:
    """The chat's last turns, as a list of UI messages. It is empty for a new chat."""
    chat, threads = _chat(request, chat_id), request.service.threads
    later = await threads.call(chat.job, before.partition("-")[0]) if before else None
    if before and not later:
        raise not_found("message", before)
    turns = await threads.call(chat.turns, limit, later.turn if later else None)
    reply = await send_view(request.service, [each for turn in turns for each in vercel.messages_of(turn)])
    reply.headers["cache-control"] = "no-store"
    return reply


@router.post("/ag-ui", responses=RESPONSES)
async def run_ag_ui(request: ApiRequest, body: AgUiRequest) -> Response:
    """Send the thread's history, and stream the answer to a new user message or else the open job."""
    chat, service, message = _chat(request, body.thread_id), request.service, body.user_message()
    job_id = await _submit(request, chat, message) if message else ""
    history = await service.threads.call(chat.turns, _TURNS_SHOWN)
    # A client that only wants the news sends an old message again. The history has that one's answer.
    if not any(
        turn.job_id == job_id and (turn is history[-1] or turn.status not in FINAL) for turn in history
    ):
        job = await _job_to_resume(service, chat)
        job_id, history = job.id if job else "", await service.threads.call(chat.turns, _TURNS_SHOWN)
    renderer = AgUiRenderer(body, history, job_id)

    async def history_alone() -> AsyncGenerator[list[Event]]:
        yield [*renderer.opening(), *renderer.finished(truncated=False)]

    return _send_stream(service, chat, renderer) if job_id else send_batches(service, history_alone())


def _chat(request: ApiRequest, chat_id: str) -> Chat:
    """Equal ids of two users or agents name two conversations, so an id need not be secret."""
    who = holder_of(request).who
    return Chat(who, f"chat_{jsontext.fingerprint(who.user, who.agent, chat_id)}")


async def _submit(request: ApiRequest, chat: Chat, message: UserMessage) -> str:
    """Return the message's job, which is an earlier one if the message has been sent before."""
    service = request.service
    # A message of the history has an id of toolq's, which begins with that of its job.
    if earlier := await service.threads.call(chat.job, message.id.partition("-")[0]):
        return earlier.id
    parts = [part for part in message.parts if part.get("text", "file").strip()]
    only_text = len(parts) <= 1 and all(part["type"] == "text" for part in parts)
    given = "".join(part["text"] for part in parts) if only_text else [{"role": "user", "content": parts}]
    draft = validated(EndUserRequest, {"input": given, "stream": True}, service.settings).draft()
    # In these protocols each message has an answer of its own, so it cannot join another's job.
    if_busy = service.runtime.admission.if_busy_of(replace(draft, agent=chat.who.agent))
    draft = replace(
        draft,
        conversation_id=chat.conversation_id,
        if_busy="enqueue" if if_busy == "steer" else if_busy,
        idempotency=Idempotency(f"{chat.conversation_id}\n{message.id}", parts),
    )
    return await submitting.submit(request, draft, may_be_new=True)


async def _job_to_resume(service: Service, chat: Chat) -> ChatJob | None:
    """The chat's first open job, or a follow-up that starts within a few seconds."""
    threads, clock = service.threads, asyncio.get_running_loop().time
    last, until = await threads.call(chat.last_job), clock() + _FOLLOW_UP_SECONDS
    if job := last and await threads.call(chat.first_open_job):
        return job
    while last:
        expected = await threads.call(chat.expects_follow_up)
        if (job := await threads.call(chat.job_after, last.turn)) or not expected or clock() > until:
            return job
        await asyncio.sleep(_POLL_SECONDS)
    return None


def _send_vercel_stream(request: ApiRequest, chat: Chat, renderer: vercel.VercelRenderer) -> Response:
    reply = _send_stream(request.service, chat, renderer)
    reply.headers.update(vercel.HEADERS)
    return reply


def _send_stream(service: Service, chat: Chat, renderer: PageRenderer) -> Response:
    batches = _output_until_someone_is_awaited(service, chat, renderer.turn.job_id)
    return send_batches(service, with_errors(renderer, rendered(renderer, batches)))


async def _output_until_someone_is_awaited(
    service: Service, chat: Chat, job_id: str
) -> AsyncGenerator[list[items.Item]]:
    """A person may take days. So the stream also ends if its job is queued behind one that waits."""
    while True:
        first = await service.threads.call(chat.job_ahead_of, job_id)
        output = JobOutput(chat.who.tenant, Cursor(first.id if first else job_id))
        async with aclosing(follow(service, output, live=not first)) as batches:
            async for batch in batches:
                waits = bool(batch) and isinstance(batch[-1], items.AwaitsApproval | items.CalledClient)
                yield batch if not first else [items.AwaitsApproval([])] if waits else []
                if waits:
                    return
        if not first:
            return
