"""A job's output as the job goes on, and how a protocol turns it into a stream."""

from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing, contextmanager
from typing import Protocol

from toolq.core.errors import Refused
from toolq.core.statuses import JobStatus
from toolq.orchestrator.api.events import Event, WatchedStream
from toolq.orchestrator.api.live_text import LiveText
from toolq.orchestrator.api.protocols.items import Item
from toolq.orchestrator.api.protocols.output import JobOutput
from toolq.orchestrator.api.service import Service
from toolq.orchestrator.api.watches import Watch
from toolq.store.engine.store import Store
from toolq.store.queries import reads
from toolq.store.queries.output import Page


class Renderer(Protocol):
    """Writes one output in one protocol. It does no I/O."""

    def opening(self) -> Iterable[Event]: ...

    def render(self, item: Item) -> Iterable[Event]: ...

    def error(self, error: Exception) -> Iterable[Event]:
        """Tell of an error that came after the stream had begun."""


async def follow(service: Service, output: JobOutput, *, live: bool) -> AsyncGenerator[list[Item]]:
    """Give the items in batches, up to the ending. An empty batch is a heartbeat.

    A `live` reader gets each item as it happens, and the model's text. Any other is woken only when the job
    ends or waits for someone.
    """
    async with aclosing(_OutputStream(service, output, live).batches()) as batches:
        async for batch in batches:
            yield batch
    if not output.ending:
        place = f"/v1/jobs/{output.cursor.job_id}"
        message = f"This orchestrator is stopping, and the job goes on. Its answer will be at {place}."
        raise Refused(503, "shutting_down", message)


async def rendered(renderer: Renderer, batches: AsyncGenerator[list[Item]]) -> AsyncGenerator[list[Event]]:
    """Turn batches of items into batches of events. Only a heartbeat gives an empty one."""
    if opening := list(renderer.opening()):
        yield opening
    async with aclosing(batches):
        async for batch in batches:
            if (events := [event for item in batch for event in renderer.render(item)]) or not batch:
                yield events


async def with_errors(
    renderer: Renderer, batches: AsyncGenerator[list[Event]], held: Iterable[Event] = ()
) -> AsyncGenerator[list[Event]]:
    """The body of a stream: the events that were `held` back, the rest, and an error as the last event."""
    try:
        async with aclosing(batches):
            if held:
                yield list(held)
            async for batch in batches:
                yield batch
    except Exception as error:
        yield list(renderer.error(error))


class _OutputStream(WatchedStream[Page, Item]):
    def __init__(self, service: Service, output: JobOutput, live: bool) -> None:
        self._service, self._output, self._live = service, output, live
        self._job_id, self._text, self._needs_notices = output.cursor.job_id, None, live

    @contextmanager
    def _watching(self) -> Iterator[Watch]:
        watches = self._service.watches
        with watches.watch(self._job_id, every_event=self._live) as watch:
            if not self._live:
                yield watch
                return
            with watches.hear_text(self._job_id, watch):
                yield watch

    def _read(self, store: Store) -> Page:
        if self._needs_notices:
            spec = reads.start_watching(store, self._output.tenant, self._job_id)
            self._needs_notices = False
            if self._live and spec:
                streams = spec.stream and spec.output_schema is None
                self._text = LiveText(self._service.runtime.notices, self._job_id, streams)
        return self._output.fetch(store)

    def _events_in(self, watch: Watch, found: Page, waiting_texts: int) -> list[Item]:
        taken, job = list(self._output.take(found, self._text)), found.job
        self._ended, watch.seen = self._output.ending is not None, job.event_count
        # While a job requires action, the end of one of its other calls is announced only if it is watched.
        self._needs_notices = job.status == JobStatus.REQUIRES_ACTION and not job.watched
        if self._output.has_more or self._needs_notices:
            watch.changed = True
        elif self._text and not self._ended:
            self._text.caught_up(job.steps, bool(job.owner))
            if waiting_texts and watch.texts[0].step > job.steps + 1:
                watch.texts.popleft()  # It is for a step that the database does not know.
        return taken
