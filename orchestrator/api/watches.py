"""Requests that wait for a job. They share the process's one subscription, and one slow poll behind it."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from toolq.core.statuses import FINAL, JobStatus
from toolq.orchestrator.runtime import Alarm, Runtime, repeat
from toolq.store.queries import reads

SETTLED = frozenset({JobStatus.REQUIRES_ACTION, *FINAL})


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

    def wake(self, changed: bool = True) -> None:
        self.changed |= changed
        self._woken.set()

    async def wait(self, most: float | None = None) -> bool:
        """Whether it was woken in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(most):
                await self._woken.wait()
        woken = self._woken.is_set()
        self._woken.clear()
        return woken


class Watches:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._by_job: dict[str, list[Watch]] = {}
        self.closed = False
        runtime.notices.on("job", self._on_change)
        runtime.notices.on("text", self._on_text)

    @contextmanager
    def watch(self, job_id: str, *, every_event: bool = False) -> Iterator[Watch]:
        """Open it before reading the job, so that no change falls between the two."""
        watch = Watch(every_event)
        self._by_job.setdefault(job_id, []).append(watch)
        try:
            yield watch
        finally:
            self._by_job[job_id].remove(watch)
            if not self._by_job[job_id]:
                del self._by_job[job_id]

    def close(self) -> None:
        self.closed = True
        for watches in self._by_job.values():
            for watch in watches:
                watch.wake()

    async def poll(self) -> None:
        await repeat("API", self._wake_changed, Alarm(), self._runtime.poll_interval)

    async def _wake_changed(self) -> None:
        watching = [
            (job_id, w) for job_id, watches in self._by_job.items() for w in watches if w.seen is not None
        ]
        if not watching:
            return
        found = await self._runtime.for_api.call(reads.progress, list({job_id for job_id, _ in watching}))
        jobs = {job["id"]: job for job in found}
        for job_id, watch in watching:
            job = jobs.get(job_id)
            if job is None or (
                job["event_count"] != watch.seen and (watch.every_event or job["status"] in SETTLED)
            ):
                watch.wake()

    def _on_change(self, job_id: str, status: str) -> None:
        for watch in self._by_job.get(job_id, ()):
            if watch.every_event or status in SETTLED:
                watch.wake()

    def _on_text(self, job_id: str, step: int, claim: int, offset: int, text: str) -> None:
        for watch in self._by_job.get(job_id, ()):
            if watch.every_event:
                watch.texts.append(Text(step, claim, offset, text))
                watch.wake(changed=False)
