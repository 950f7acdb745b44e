"""A job's or a conversation's events as one unbroken sequence, over as many connections as it takes."""

import math
import time
from collections.abc import AsyncGenerator
from datetime import datetime
from typing import Any

import httpx2

from toolq.client.connection import Connection, given
from toolq.client.errors import ApiError
from toolq.core import jsontext
from toolq.models import Event, Job

_RECONNECT_SECONDS = 0.2


class _Events:
    def __init__(self, connection: Connection, path: str, after: str | None, query: dict[str, Any]) -> None:
        self._connection, self._path, self._query = connection, path, query
        self._last_id = after
        self._last_job_event: Event | None = None
        self._unfinished: dict[str, Any] | None = None  # the step whose text has been given only in part

    async def read(self, timeout: float | None) -> AsyncGenerator[Event, None]:
        connection = self._connection
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            resumed_at, broken = self._last_id, False
            headers = given({"Accept": "text/event-stream", "Last-Event-ID": resumed_at})
            # The server ends the stream on time. Its pings would keep a timeout on reads from ever passing.
            left = None if deadline == math.inf else max(deadline - time.monotonic(), 0)
            query = self._query | {"timeout": left}
            response = await connection.send(
                "GET", f"{self._path}/events", query=query, headers=headers, deadline=deadline, stream=True
            )
            try:
                if step := self._unfinished:
                    # The server starts that step's text again from its beginning.
                    self._unfinished = None
                    yield Event(event="text.reset", data=step)
                async for sent in connection.transport.events(response):
                    if sent.data:
                        yield self._track(sent)
            except (httpx2.SSEError, ValueError):
                raise connection.not_toolq(response) from None
            except httpx2.RequestError:
                broken = True
            finally:
                await connection.transport.release(response)

            had_nothing = not broken and self._last_id == resumed_at
            if time.monotonic() >= deadline or await self._are_over(had_nothing, deadline):
                return
            await connection.transport.sleep(_RECONNECT_SECONDS)

    async def _are_over(self, had_nothing: bool, deadline: float) -> bool:
        """Asked when a stream has closed, which it also does when its server stops."""
        raise NotImplementedError

    def _track(self, sent: httpx2.ServerSentEvent) -> Event:
        # By the rules of SSE, an event that has no id shows the id of the one before it.
        own_id = sent.id if sent.id and sent.id != self._last_id else None
        event = Event(id=own_id, event=sent.event, data=jsontext.loads(sent.data))
        self._last_id = own_id or self._last_id
        if event.event.startswith("job."):
            self._last_job_event = event
        elif event.event == "text.delta":
            self._unfinished = {name: value for name, value in event.data.items() if name != "text"}
        elif event.event in ("text.reset", "step.completed"):
            is_that_step = self._unfinished and self._unfinished.items() <= event.data.items()
            self._unfinished = None if is_that_step else self._unfinished
        return event


class JobEvents(_Events):
    _final_before = False

    async def _are_over(self, had_nothing: bool, deadline: float) -> bool:
        # Only a failed job can start again.
        if self._last_job_event and self._last_job_event.event in ("job.completed", "job.cancelled"):
            return True
        job = await self._connection.fetch(
            Job, "GET", self._path, query={"results": False}, deadline=deadline
        )
        drained, self._final_before = self._final_before and had_nothing, job.final
        return job.final and self._saw_the_end(job, drained)

    def _saw_the_end(self, job: Job, drained: bool) -> bool:
        """`drained`: a stream opened after the job's end had nothing to add."""
        if self._last_job_event is None:
            return drained
        # The time tells this failure from one that came before a retry.
        at = datetime.fromisoformat(self._last_job_event.data["at"])
        return self._last_job_event.event == f"job.{job.status}" and (drained or at == job.finished_at)


class ConversationEvents(_Events):
    async def _are_over(self, had_nothing: bool, deadline: float) -> bool:
        try:
            await self._connection.send(
                "GET", f"{self._path}/messages", query={"limit": 1}, deadline=deadline
            )
        except ApiError as error:
            if error.status == 404:
                return True
            raise
        return False
