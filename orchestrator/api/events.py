"""One reader's stream of a job: the stored events in order, with the model's text between them."""

import math
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterator
from contextlib import AbstractContextManager, aclosing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Self, TypeVar

from toolq.core.errors import not_found
from toolq.core.events import StoredEvent
from toolq.core.statuses import FINAL
from toolq.orchestrator import views
from toolq.orchestrator.api.live_text import LiveText, TextDelta, TextEvent
from toolq.orchestrator.api.service import Service
from toolq.orchestrator.api.watches import Tick, Watch
from toolq.store.engine.rows import Job
from toolq.store.engine.store import Store
from toolq.store.queries import reads

TRANSITIONS_AT_ONCE = 50

T = TypeVar("T")
E = TypeVar("E")
_Read = tuple[Job, list[tuple[StoredEvent, dict[str, Any]]]]
"""The job, and its next events with their data."""


@dataclass(frozen=True, slots=True)
class Event:
    name: str
    data: dict[str, Any]
    id: int | str | None = None


PING = Event("ping", {})
"""Keeps a quiet connection open."""
DONE = Event("", {"done": True})
"""Is sent as `[DONE]`, with which some protocols end a stream."""


class WatchedStream(ABC, Generic[T, E]):
    """Reads the database whenever its watch is woken, and passes on the model's text in between."""

    _service: Service
    _text: LiveText | None
    _ended = False

    @abstractmethod
    def _watching(self) -> AbstractContextManager[Watch]: ...

    @abstractmethod
    def _read(self, store: Store) -> T | None:
        """None once what it follows has been deleted."""

    @abstractmethod
    def _events_in(self, watch: Watch, found: T, waiting_texts: int) -> list[E | TextEvent]:
        """`waiting_texts` is how many of the watch's texts had come before the read began."""

    async def batches(self, seconds: float = math.inf) -> AsyncGenerator[list[E | TextEvent]]:
        """Give all that has come since the last batch, or an empty list as a heartbeat.

        It ends when no more can come, when this process stops, or after so many seconds.
        """
        with self._watching() as watch:
            watch.changed, watch.seen, waiting_texts = True, -1, 0
            read = partial(self._service.threads.call, self._read)
            async with aclosing(self._service.watches.follow(watch, read, seconds)) as news:
                async for found in news:
                    if found is None:
                        return
                    if found is Tick.HEARTBEAT:
                        yield []
                        continue
                    batch = [] if isinstance(found, Tick) else self._events_in(watch, found, waiting_texts)
                    if self._text and not self._ended:
                        batch += self._text.take(watch.texts)
                    # Text that is left over belongs to a later step, whose events have yet to be read.
                    if waiting_texts := len(watch.texts):
                        watch.changed = True
                    if batch:
                        yield batch
                    if self._ended:
                        return


class NativeStream(WatchedStream[T, Event]):
    async def events(self, seconds: float = math.inf) -> AsyncGenerator[Event]:
        async with aclosing(self.batches(seconds)) as batches:
            async for batch in batches:
                for each in batch or [PING]:
                    yield each if isinstance(each, Event) else _text_event(each)


def _text_event(news: TextEvent) -> Event:
    if isinstance(news, TextDelta):
        return Event("text.delta", {"job_id": news.job_id, "text": news.text, "step": news.step})
    return Event("text.reset", {"job_id": news.job_id, "step": news.step})


class EventStream(NativeStream[_Read]):
    _text: LiveText

    def __init__(
        self, service: Service, tenant: str, job_id: str, after: int, streams_text: bool, results: bool
    ) -> None:
        self._service, self._tenant, self._job_id, self._after = service, tenant, job_id, after
        self._text = LiveText(service.runtime.notices, job_id, streams_text)
        self._results = results

    @classmethod
    async def open(
        cls, service: Service, tenant: str, job_id: str, after: int = 0, results: bool = True
    ) -> Self:
        spec = await service.threads.call(reads.start_watching, tenant, job_id)
        if spec is None:
            raise not_found("job", job_id)
        return cls(service, tenant, job_id, after, spec.stream, results)

    @contextmanager
    def _watching(self) -> Iterator[Watch]:
        watches = self._service.watches
        with watches.watch(self._job_id, every_event=True) as watch, watches.hear_text(self._job_id, watch):
            yield watch

    def _events_in(self, watch: Watch, found: _Read, waiting_texts: int) -> list[Event | TextEvent]:
        job, stored = found
        events = [event for item, data in stored for event in self._with_its_text(item, data)]
        if self._after < job.event_count:
            watch.changed = True
            return events
        self._ended = job.status in FINAL
        self._text.caught_up(job.steps, bool(job.owner))
        watch.seen = job.event_count
        if waiting_texts and watch.texts[0].step > job.steps + 1:
            watch.texts.popleft()  # for a step that the database does not know
        return events

    def _read(self, store: Store) -> _Read | None:
        found = reads.job_with_events(store, self._tenant, self._job_id, self._after, TRANSITIONS_AT_ONCE)
        if found is None:
            return None
        job, items = found
        data = views.read_events(store, job, items, self._service.runtime.catalog.fleet, self._results)
        return None if data is None else (job, list(zip(items, data, strict=False)))

    def _with_its_text(self, item: StoredEvent, data: dict[str, Any]) -> Iterator[Event | TextEvent]:
        yield from self._text.before(item, data.get("text", ""))
        self._after = item["number"]
        yield Event(item["event"], data, item["number"])
