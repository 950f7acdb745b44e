"""What the routes of server-sent events share."""

import math
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import Header, Query, Response

from toolq.core.errors import Refused
from toolq.orchestrator.api.events import DONE, PING, Event
from toolq.orchestrator.api.sending import Stream
from toolq.orchestrator.api.service import Service
from toolq.orchestrator.documents import Document, Part

LastEventId = Annotated[str | None, Header(description="Go on after this event.")]
Timeout = Annotated[float | None, Query(ge=0, description="End the stream after so many seconds.")]
RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/event-stream": {"schema": {"type": "string"}}}}
}
_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-store",
    "x-accel-buffering": "no",  # or nginx would hold events back
}


def number_of_job_event(last_event_id: str | None) -> int:
    number = (last_event_id or "").strip() or "0"
    if not (number.isascii() and number.isdigit() and len(number) < 10):
        raise Refused(422, "invalid_request", "Last-Event-ID: must be the id of one of this job's events.")
    return int(number)


def send_events(
    service: Service, events_for: Callable[[float], AsyncGenerator[Event]], timeout: float | None
) -> Response:
    async def encoded() -> AsyncGenerator[Document]:
        async with aclosing(events_for(math.inf if timeout is None else timeout)) as events:
            async for event in events:
                yield Document(_encoded(event))

    return Stream(service, encoded(), 200, _HEADERS)


def send_batches(service: Service, batches: AsyncGenerator[list[Event]]) -> Response:
    """Send each batch in one write, and an empty one as a ping."""

    async def encoded() -> AsyncGenerator[Document]:
        async with aclosing(batches):
            async for batch in batches:
                yield Document([part for event in batch or [PING] for part in _encoded(event)])

    return Stream(service, encoded(), 200, _HEADERS)


def _encoded(event: Event) -> list[Part]:
    if event is PING or event is DONE:
        return [": ping\n\n" if event is PING else "data: [DONE]\n\n"]
    identity, name = f"id: {event.id}\n" if event.id else "", f"event: {event.name}\n" if event.name else ""
    return [f"{identity}{name}data: ", *Document.of(event.data).parts, "\n\n"]
