"""Requests that wait for a job or a conversation. They share one subscription, and a slow poll behind it."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from enum import Enum, auto
from typing import NamedTuple, TypeVar

from toolq.core.errors import DatabaseUnavailable
from toolq.core.statuses import FINAL, JobStatus
from toolq.orchestrator.runtime import Alarm, Runtime, repeat
from toolq.store.conversations import feed
from toolq.store.queries import reads

SETTLED = frozenset({JobStatus.REQUIRES_ACTION, *FINAL})
HEARTBEAT_SECONDS = 5

T = TypeVar("T")


class Tick(Enum):
    """What `Watches.follow` gives between two reads."""

    WOKEN = auto()
    HEARTBEAT = auto()


class Text(NamedTuple):
    step: int
    claim: int
    offset: int
    text: str


class Watch:
    def __init__(self, every_event: bool) -> None:
        self.every_event = every_event
        self.seen: int | None = None
        """How many of the job's events its reader has read, once it knows that the job is stored."""
        self.changed = False
        # A slow reader loses the oldest, sees the gap, and asks for the text again.
        self.texts: deque[Text] = deque(maxlen=512)
        self._woken = asyncio.Event()
        self._alarm_at: float | None = None

    def wake(self, changed: bool = True) -> None:
        self.changed |= changed
        self._woken.set()

    async def wait(self, until: float) -> None:
        """A stream waits for each piece of text with the same deadline, so its timer is set only once."""
        if until != self._alarm_at:
            self._alarm_at = until
            asyncio.get_running_loop().call_later(until - time.monotonic(), self._on_alarm)
        await self._woken.wait()
        self._woken.clear()

    def _on_alarm(self) -> None:
        self._alarm_at = None
        self._woken.set()


@contextmanager
def _listed(index: dict[str, list[Watch]], key: str, watch: Watch) -> Iterator[Watch]:
    index.setdefault(key, []).append(watch)
    try:
        yield watch
    finally:
        index[key].remove(watch)
        if not index[key]:
            del index[key]


class Watches:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._by_job: dict[str, list[Watch]] = {}
        self._by_conversation: dict[str, list[Watch]] = {}
        self._hearing_text: dict[str, list[Watch]] = {}
        self.closed = False
        runtime.notices.on("job", self._on_change)
        runtime.notices.on("conversation", self._on_conversation_change)
        runtime.notices.on("text", self._on_text)

    def watch(self, job_id: str, *, every_event: bool = False) -> AbstractContextManager[Watch]:
        """Open it before reading the job, so that no change falls between the two."""
        return _listed(self._by_job, job_id, Watch(every_event))

    def watch_conversation(self, key: str) -> AbstractContextManager[Watch]:
        return _listed(self._by_conversation, key, Watch(every_event=True))

    def hear_text(self, job_id: str, watch: Watch) -> AbstractContextManager[Watch]:
        return _listed(self._hearing_text, job_id, watch)

    async def follow(
        self, watch: Watch, read: Callable[[], Awaitable[T]], seconds: float = math.inf
    ) -> AsyncGenerator[T | Tick]:
        """Give what `read` finds after each change. Every request that waits for a job does so here.

        It reads a last time when the seconds have passed or this process stops. It waits out an outage of the
        database, except at that last read and at the first one of a job that may not exist.
        """
        end_at, beat_at = time.monotonic() + seconds, time.monotonic() + HEARTBEAT_SECONDS
        watch.changed |= watch.seen is None
        while True:
            is_last = self.closed or time.monotonic() >= end_at
            if watch.changed or is_last:
                watch.changed = False
                try:
                    yield await read()
                except DatabaseUnavailable:
                    if is_last or watch.seen is None:
                        raise
                    watch.seen = -1  # The poll then wakes this watch when the database is back.
                    watch.texts.clear()
                if is_last and not watch.changed:
                    return
            else:
                await watch.wait(min(beat_at, end_at))
                yield Tick.WOKEN
            if time.monotonic() >= beat_at:
                beat_at = time.monotonic() + HEARTBEAT_SECONDS
                yield Tick.HEARTBEAT

    def close(self) -> None:
        self.closed = True
        for watches in (*self._by_job.values(), *self._by_conversation.values()):
            for watch in watches:
                watch.wake()

    async def poll(self) -> None:
        await repeat("API", self._wake_changed, Alarm(), self._runtime.poll_interval)

    async def _wake_changed(self) -> None:
        await self._wake_for_jobs()
        if keys := list(self._by_conversation):
            counts = await self._runtime.for_api.call(feed.progress, keys)
            for key in keys:
                for watch in self._by_conversation.get(key, ()):
                    if counts.get(key) != watch.seen:
                        watch.wake()

    async def _wake_for_jobs(self) -> None:
        watching = [
            (job_id, w) for job_id, watches in self._by_job.items() for w in watches if w.seen is not None
        ]
        if not watching:
            return
        found = await self._runtime.for_api.call(reads.progress, list({job_id for job_id, _ in watching}))
        jobs = {job.id: job for job in found}
        for job_id, watch in watching:
            job = jobs.get(job_id)
            if job is None or (
                job.event_count != watch.seen and (watch.every_event or job.status in SETTLED)
            ):
                watch.wake()

    def _on_change(self, job_id: str, status: str) -> None:
        for watch in self._by_job.get(job_id, ()):
            if watch.every_event or status in SETTLED:
                watch.wake()

    def _on_conversation_change(self, key: str) -> None:
        for watch in self._by_conversation.get(key, ()):
            watch.wake()

    def _on_text(self, job_id: str, step: int, claim: int, offset: int, text: str) -> None:
        for watch in self._hearing_text.get(job_id, ()):
            watch.texts.append(Text(step, claim, offset, text))
            watch.wake(changed=False)
