"""Getting a job's answer to a client that waits for it, and giving the job up if the client goes."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any, Protocol

from fastapi import Response

from toolq.core.errors import DatabaseUnavailable, Refused
from toolq.core.times import iso_time
from toolq.orchestrator.api.events import Event
from toolq.orchestrator.api.native.streams import send_batches
from toolq.orchestrator.api.protocols import items
from toolq.orchestrator.api.protocols.following import Renderer, follow, rendered, with_errors
from toolq.orchestrator.api.protocols.openai.errors import failure_of
from toolq.orchestrator.api.protocols.output import JobOutput
from toolq.orchestrator.api.routing import ApiRequest
from toolq.orchestrator.api.sending import send_view
from toolq.store.engine.rows import new_id
from toolq.store.openai import requests
from toolq.store.queries.output import DUE_MUCH_LATER

_TIMEOUT_HEADERS = ("x-stainless-read-timeout", "x-stainless-timeout")
# The longest `Retry-After` that an SDK waits out.
_LONGEST_PAUSE = 120
# A client's clock starts before its request arrives.
_CLOCK_SLACK = 2


class OpenAiRenderer(Renderer, Protocol):
    place: str
    """Where the answer can be fetched later."""

    def shows_progress(self, event: Event) -> bool:
        """A stream's status is held back until such an event, so that an early error is an HTTP error."""

    def whole(self) -> dict[str, Any]:
        """The reply to a request that does not stream, once every item has been rendered."""


class Delivery:
    def __init__(self, request: ApiRequest, has_key: bool) -> None:
        self._request, self._service, self._arrived = request, request.service, time.monotonic()
        self._waiter = None if has_key else new_id("req")
        count = request.headers.get("x-stainless-retry-count")
        self._retry = None if has_key or count is None else int(_number(count, 1000))
        self._timeout = max(_number(request.headers.get(name), 24 * 3600) for name in _TIMEOUT_HEADERS)
        self._has_begun = self._has_ended = False

    def as_stored(self, fingerprint: str) -> requests.Request:
        window = (self._retry or 0) * ((self._timeout or 3600) + _LONGEST_PAUSE)
        return requests.Request(
            fingerprint=fingerprint,
            waiter=self._waiter,
            retry=self._retry,
            retry_window=window,
            arrived=self._arrived,
        )

    async def send(self, output: JobOutput, renderer: OpenAiRenderer, streams: bool) -> Response:
        """Raises an error that comes before the reply has begun."""
        serving = asyncio.current_task()
        assert serving
        self._service.unanswered_completions += 1
        serving.add_done_callback(lambda _: self._close(output.cursor.job_id))  # It ends with the stream.
        events = self._ending_with(rendered(renderer, self._items(output, renderer.place, streams)))
        holding = asyncio.create_task(_held_back(events, renderer, streams))
        # The body has been read, so all that can still come is the disconnect.
        leaving = asyncio.ensure_future(self._request.receive())
        try:
            done, _ = await asyncio.wait([holding, leaving], return_when="FIRST_COMPLETED")
        finally:
            holding.cancel()
            leaving.cancel()
        if holding not in done:
            return Response(status_code=499)
        held, self._has_begun = holding.result(), True
        if streams:
            return send_batches(self._service, with_errors(renderer, events, held))
        return await send_view(self._service, renderer.whole())

    async def answered(self, job_id: str) -> None:
        """Note that the client is getting its reply, so that no retry is to be expected."""
        if self._waiter and self._retry is not None:
            with suppress(DatabaseUnavailable):
                await self._service.threads.run(requests.answered, job_id, self._waiter)

    def abandon(self, job_id: str, after: float = 0) -> None:
        """Cancel the job, unless the request has an idempotency key or another takes the job over."""

        async def cancel(waiter: str) -> None:
            await asyncio.sleep(after)
            while True:
                with suppress(DatabaseUnavailable):
                    return await self._service.threads.run(requests.abandon, job_id, waiter)
                await asyncio.sleep(1)

        if self._waiter:
            self._service.in_background(cancel(self._waiter))

    async def _items(self, output: JobOutput, place: str, live: bool) -> AsyncGenerator[list[items.Item]]:
        job_id = output.cursor.job_id
        async with aclosing(follow(self._service, output, live=live)) as batches:
            async for batch in batches:
                error = _error_of(batch[-1], job_id, place) if batch else await self._long_wait(job_id, place)
                if (error or output.ending) and (output.job.call_count or not batch):
                    await self.answered(job_id)
                if self._has_begun or not error:
                    yield batch
                if error:
                    raise error

    async def _long_wait(self, job_id: str, place: str) -> Refused | None:
        """Asked at each heartbeat. Left waiting, the client would time out and so cancel a scheduled call."""
        if any(tool.definition.policy.run_at for tool in self._service.runtime.catalog.fleet.tools.values()):
            with suppress(DatabaseUnavailable):
                if call := await self._service.threads.call(
                    lambda store: store.first(DUE_MUCH_LATER(tree=job_id))
                ):
                    due = iso_time(call["due_at"])
                    message = f"The job {job_id} waits for {call['id']}, which is due at {due}."
                    return Refused(409, "call_scheduled", f"{message} Follow it at {place}.")
        return None

    async def _ending_with(self, events: AsyncGenerator[list[Event]]) -> AsyncGenerator[list[Event]]:
        """Note whether the client has stayed to the end, which may be an error."""
        try:
            async with aclosing(events):
                async for batch in events:
                    yield batch
        except Exception:
            self._has_ended = True
            raise
        self._has_ended = True

    def _close(self, job_id: str) -> None:
        self._service.unanswered_completions -= 1
        if self._has_ended:
            return
        # After its timeout an SDK pauses for half a second, doubling up to 8, and then sends its retry.
        timed_out = (
            not self._has_begun and 0 < self._timeout <= time.monotonic() - self._arrived + _CLOCK_SLACK
        )
        self.abandon(job_id, min(0.5 * 2 ** (self._retry or 0), 8) + 3 if timed_out else 0)


async def _held_back(
    events: AsyncGenerator[list[Event]], renderer: OpenAiRenderer, streams: bool
) -> list[Event]:
    """Read up to the end, or for a stream up to its first progress or heartbeat."""
    held: list[Event] = []
    async for batch in events:
        if streams:
            held += batch
            if not batch or any(map(renderer.shows_progress, batch)):
                break
    return held


def _error_of(item: items.Item, job_id: str, place: str) -> Refused | None:
    match item:
        case items.Failed():
            return failure_of(job_id, item.error)
        case items.Cancelled():
            return Refused(409, "cancelled", f"The job {job_id} was cancelled.")
        case items.AwaitsApproval():
            calls = ", ".join(item.call_ids)
            message = (
                f"The job {job_id} waits for a person to approve or reject {calls}. Follow it at {place}."
            )
            return Refused(409, "approval_required", message)
    return None


def _number(text: str | None, most: float) -> float:
    with suppress(ValueError):
        if (number := float(text or 0)) > 0:
            return min(number, most)
    return 0
