"""What the routes of server-sent events share."""

import math
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import Header, Query, Response

from toolq.core.errors import Refused
from toolq.orchestrator.api.events import PING, Event
from toolq.orchestrator.api.sending import Stream
from toolq.orchestrator.api.service import Service
from toolq.orchestrator.documents import Document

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
                if event is PING:
                    yield Document([": ping\n\n"])
                else:
                    identity = f"id: {event.id}\n" if event.id else ""
                    yield Document(
                        [f"{identity}event: {event.name}\ndata: ", *Document.of(event.data).parts, "\n\n"]
                    )

    return Stream(service, encoded(), 200, _HEADERS)
