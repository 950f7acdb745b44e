"""One reader's stream of a conversation: the events of all of its jobs, those to come too."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Self

from toolq.core.errors import Refused
from toolq.core.events import StoredEvent
from toolq.orchestrator import views
from toolq.orchestrator.api.events import TRANSITIONS_AT_ONCE, Event, NativeStream
from toolq.orchestrator.api.live_text import LiveText, TextEvent
from toolq.orchestrator.api.service import Service
from toolq.orchestrator.api.watches import Watch
from toolq.store.conversations import feed
from toolq.store.engine.store import Store
from toolq.store.queries import reads


@dataclass(slots=True)
class _Read:
    page: feed.Page | None = None
    """None where there is more to read at once."""
    stored: list[tuple[str, StoredEvent, views.View]] = field(default_factory=list)
    streams_text: dict[str, bool] = field(default_factory=dict)


class ConversationStream(NativeStream[_Read]):
    def __init__(
        self, service: Service, tenant: str, key: str, after: int | None, from_job: str | None, results: bool
    ) -> None:
        self._service, self._tenant, self._key, self._results = service, tenant, key, results
        self._after, self._from_job = after, from_job
        self._text = None
        self._hearing_text = ExitStack()
        self._is_live = False

    @classmethod
    async def open(
        cls,
        service: Service,
        tenant: str,
        conversation_id: str,
        last_event_id: str = "",
        from_job: str | None = None,
        results: bool = True,
    ) -> Self:
        tag, _, number = last_event_id.rpartition("-")
        if last_event_id and not (tag and number.isascii() and number.isdigit() and len(number) < 10):
            message = "Last-Event-ID: must be the id of an event from this conversation's own stream."
            raise Refused(422, "invalid_request", message)
        key = await service.threads.call(
            feed.start_watching, tenant, conversation_id, None if last_event_id else from_job
        )
        # Another tag is that of a deleted conversation with this id, so all of this one's events are new.
        after = int(number) if tag == _tag(key) else 0
        return cls(service, tenant, key, None if from_job and not tag else after, from_job, results)

    @contextmanager
    def _watching(self) -> Iterator[Watch]:
        with self._service.watches.watch_conversation(self._key) as watch, self._hearing_text:
            yield watch

    def _events_in(self, watch: Watch, found: _Read, waiting_texts: int) -> list[Event | TextEvent]:
        events = list(self._with_text(watch, found))
        if found.page is None or found.page.more:
            watch.changed = True
            return events
        self._is_live, watch.seen = True, found.page.event_count
        if running := found.page.running:
            self._text_of(watch, running.id, found, None).caught_up(running.steps, bool(running.owner))
        if waiting_texts and watch.texts and (not running or watch.texts[0].step > running.steps + 1):
            watch.texts.popleft()  # for a step that the database does not know
        return events

    def _read(self, store: Store) -> _Read | None:
        if self._after is None:
            self._after = feed.events_before(store, self._key, self._from_job or "")
            return _Read()
        page = feed.read(store, self._key, self._after, TRANSITIONS_AT_ONCE)
        if page is None:
            return None
        found, fleet = _Read(page), self._service.runtime.catalog.fleet
        for job_id, items in page.by_job:
            job = reads.job(store, self._tenant, job_id)
            data = (job and views.read_events(store, job, items, fleet, self._results)) or []
            found.stored += [(job_id, item, each) for item, each in zip(items, data, strict=False)]
            if len(data) < len(items):  # a large text has filled the page, or the job has just been pruned
                found.page = None
                break
        writing = {job_id for job_id, item, _ in found.stored if self._is_live and _is_of_step(item)}
        for job_id in writing | ({page.running.id} if page.running else set()):
            known = self._text if self._text and self._text.job_id == job_id else None
            found.streams_text[job_id] = known.streams if known else feed.streams_text(store, job_id)
        return found

    def _with_text(self, watch: Watch, found: _Read) -> Iterator[Event | TextEvent]:
        for job_id, item, data in found.stored:
            if self._is_live and _is_of_step(item):
                self._text_of(watch, job_id, found, item["step"] - 1)
            if self._text and self._text.job_id == job_id:
                yield from self._text.before(item, data.get("text", ""))
            self._after = item["number"]
            yield Event(item["event"], data | {"job_id": job_id}, f"{_tag(self._key)}-{item['number']}")

    def _text_of(self, watch: Watch, job_id: str, found: _Read, steps_done: int | None) -> LiveText:
        """Only the job whose turn it is writes text, so the last one's is given up."""
        if self._text is None or self._text.job_id != job_id:
            notices = self._service.runtime.notices
            self._hearing_text.close()
            self._hearing_text.enter_context(self._service.watches.hear_text(job_id, watch))
            watch.texts.clear()
            self._text = LiveText(notices, job_id, found.streams_text[job_id], steps_done)
        return self._text


def _tag(key: str) -> str:
    return key[-6:]


def _is_of_step(item: StoredEvent) -> bool:
    return item["event"].startswith("step.")
