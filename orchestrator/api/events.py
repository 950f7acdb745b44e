"""One reader's stream of a job: the stored events in order, with the model's text between them."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from toolq.core.errors import DatabaseUnavailable, not_found
from toolq.core.statuses import FINAL
from toolq.database.sql import Record
from toolq.orchestrator import views
from toolq.orchestrator.api.live_text import LiveText
from toolq.orchestrator.api.service import Service
from toolq.orchestrator.api.watches import Watch
from toolq.store.engine.store import Store
from toolq.store.queries import reads

TRANSITIONS_AT_ONCE = 50
PING_SECONDS = 10

T = TypeVar("T")
_Read = tuple[Record, list[tuple[Record, dict[str, Any]]]]
"""The job, and its next events with their data."""


@dataclass(frozen=True, slots=True)
class Event:
    name: str
    data: dict[str, Any]
    id: int | str | None = None


PING = Event("ping", {})
"""Says that nothing has happened for a while."""


class WatchedStream(ABC, Generic[T]):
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
    def _events_in(self, watch: Watch, found: T, waiting_texts: int) -> list[Event]:
        """`waiting_texts` is how many of the watch's texts had come before the read began."""

    async def events(self, seconds: float = math.inf) -> AsyncGenerator[Event]:
        """Ends when no more can come, when this process stops, or after so many seconds."""
        watches, end_at = self._service.watches, time.monotonic() + seconds
        with self._watching() as watch:
            watch.changed, watch.seen = True, -1
            while not self._ended:
                for name, data in self._text.take(watch.texts) if self._text else ():
                    yield Event(name, data)
                if watch.changed or watch.texts:
                    for event in await self._stored_events(watch):
                        yield event
                elif watches.closed:
                    return
                elif not await watch.wait(min(PING_SECONDS, end_at - time.monotonic())):
                    yield PING
                if time.monotonic() >= end_at and not watch.changed:
                    return

    async def _stored_events(self, watch: Watch) -> list[Event]:
        watch.changed, waiting_texts = False, len(watch.texts)
        try:
            found = await self._service.threads.call(self._read)
        except DatabaseUnavailable:
            watch.seen = -1  # so that the poll wakes this when the database is back
            watch.texts.clear()
            return []
        if found is None:
            self._ended = True
            return []
        return self._events_in(watch, found, waiting_texts)


class EventStream(WatchedStream[_Read]):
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

    def _events_in(self, watch: Watch, found: _Read, waiting_texts: int) -> list[Event]:
        job, stored = found
        events = [event for item, data in stored for event in self._with_its_text(item, data)]
        if self._after < job["event_count"]:
            watch.changed = True
            return events
        self._ended = job["status"] in FINAL
        self._text.caught_up(job)
        watch.seen = job["event_count"]
        if waiting_texts and watch.texts[0].step > job["steps"] + 1:
            watch.texts.popleft()  # for a step that the database does not know
        return events

    def _read(self, store: Store) -> _Read | None:
        found = reads.job_with_events(
            store, self._tenant, self._job_id, self._after, TRANSITIONS_AT_ONCE, whole=False
        )
        if found is None:
            return None
        job, items = found
        data = views.read_events(store, job, items, self._service.runtime.catalog.fleet, self._results)
        return None if data is None else (job, list(zip(items, data, strict=False)))

    def _with_its_text(self, item: Record, data: dict[str, Any]) -> Iterator[Event]:
        yield from (Event(*each) for each in self._text.before(item, data))
        self._after = item["number"]
        yield Event(item["event"], data, item["number"])
