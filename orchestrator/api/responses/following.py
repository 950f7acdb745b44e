"""A response's events, as its job goes on."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import TypeVar

from toolq.core.errors import DatabaseUnavailable, Refused
from toolq.orchestrator.api.events import PING, Event, EventStream
from toolq.orchestrator.api.responses.output import Output
from toolq.orchestrator.api.service import Service
from toolq.store.engine.store import Store

T = TypeVar("T")


async def follow(
    service: Service, tenant: str, output: Output, read: Callable[[Store], object]
) -> AsyncGenerator[Event]:
    """From the first event to the last. `read` brings the output up to date, and may raise to end this."""

    async def through_outage(work: Callable[[], Awaitable[T]]) -> T:
        while not service.watches.closed:
            with suppress(DatabaseUnavailable):
                return await work()
            await asyncio.sleep(1)
        return await work()

    async def catch_up() -> list[Event]:
        await through_outage(lambda: service.threads.call(read))
        return output.writer.take_events()

    for event in await catch_up():
        yield event
    if output.ending:
        return
    stream = await through_outage(
        lambda: EventStream.open(service, tenant, output.job_id, output.seen, False)
    )
    async with aclosing(stream.events()) as news:
        async for each in news:
            if each is PING:
                yield PING
            elif each.name == "text.reset":
                output.reset_text(each.data["step"])
            elif each.name == "text.delta" and output.has_live_text:
                output.add_text(each.data["step"], each.data["text"])
            is_unread = isinstance(each.id, int) and each.id > output.seen
            for event in await catch_up() if is_unread else output.writer.take_events():
                yield event
            if output.ending:
                return
    for event in await catch_up():
        yield event
    if not output.ending:
        message = f"This orchestrator is stopping, and the response goes on at /v1/responses/{output.id}."
        raise Refused(503, "shutting_down", message)
