"""A job's events as one unbroken sequence, over as many connections as it takes."""

import math
import time
from collections.abc import AsyncGenerator
from datetime import datetime

import httpx2

from toolq.client.connection import Connection, given, segment
from toolq.core import jsontext
from toolq.models import Event, Job

_RECONNECT_SECONDS = 0.2


class EventStream:
    def __init__(self, connection: Connection, job_id: str, after: str | None, results: bool) -> None:
        self._connection, self._path = connection, f"jobs/{segment(job_id)}"
        self._last_id, self._results = after, results
        self._last_job_event: Event | None = None
        self._unfinished_step: int | None = None  # the step whose text has been given only in part

    async def read(self, timeout: float | None) -> AsyncGenerator[Event, None]:
        connection, final_before = self._connection, False
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            resumed_at, broken = self._last_id, False
            headers = given({"Accept": "text/event-stream", "Last-Event-ID": resumed_at})
            # The server ends the stream on time. Its pings would keep a timeout on reads from ever passing.
            left = None if deadline == math.inf else max(deadline - time.monotonic(), 0)
            query = {"timeout": left, "results": self._results and None}
            response = await connection.send(
                "GET", f"{self._path}/events", query=query, headers=headers, deadline=deadline, stream=True
            )
            try:
                if self._unfinished_step is not None:
                    # The server starts that step's text again from its beginning.
                    step, self._unfinished_step = self._unfinished_step, None
                    yield Event(event="text.reset", data={"step": step})
                async for sent in connection.transport.events(response):
                    if sent.data:
                        yield self._track(sent)
            except (httpx2.SSEError, ValueError):
                raise connection.not_toolq(response) from None
            except httpx2.RequestError:
                broken = True
            finally:
                await connection.transport.release(response)

            # A stream also closes when its server stops, and only a failed job can start again.
            if self._last_job_event and self._last_job_event.event in ("job.completed", "job.cancelled"):
                return
            if time.monotonic() >= deadline:
                return
            job = await connection.fetch(Job, "GET", self._path, query={"results": False}, deadline=deadline)
            drained = final_before and not broken and self._last_id == resumed_at
            if job.final and self._saw_the_end(job, drained):
                return
            final_before = job.final
            await connection.transport.sleep(_RECONNECT_SECONDS)

    def _track(self, sent: httpx2.ServerSentEvent) -> Event:
        # By the rules of SSE, an event that has no id shows the id of the one before it.
        own_id = sent.id if sent.id and sent.id != self._last_id else None
        event = Event(id=own_id, event=sent.event, data=jsontext.loads(sent.data))
        self._last_id = own_id or self._last_id
        if event.event.startswith("job."):
            self._last_job_event = event
        elif event.event == "text.delta":
            self._unfinished_step = event.data["step"]
        elif event.event in ("text.reset", "step.completed") and event.data["step"] == self._unfinished_step:
            self._unfinished_step = None
        return event

    def _saw_the_end(self, job: Job, drained: bool) -> bool:
        """`drained`: a stream opened after the job's end had nothing to add."""
        if self._last_job_event is None:
            return drained
        # The time tells this failure from one that came before a retry.
        at = datetime.fromisoformat(self._last_job_event.data["at"])
        return self._last_job_event.event == f"job.{job.status}" and (drained or at == job.finished_at)
