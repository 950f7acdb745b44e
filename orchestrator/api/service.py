"""What the routes of every door share: admitting a job, and awaiting it."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import aclosing
from functools import partial
from typing import Any

from toolq.core.definition import ToolDefinition
from toolq.core.errors import not_found
from toolq.database.postgres import MANY_ROWS
from toolq.orchestrator import views
from toolq.orchestrator.admission.admit import StoreJob
from toolq.orchestrator.admission.committed import CommittedSubmissions
from toolq.orchestrator.admission.draft import JobDraft
from toolq.orchestrator.api.job_reader import JobReader
from toolq.orchestrator.api.watches import SETTLED, Tick, Watch, Watches
from toolq.orchestrator.runtime import Runtime
from toolq.store.jobs import submission


class Service:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.settings, self.threads = runtime, runtime.settings, runtime.for_api
        self.watches = Watches(runtime)
        self._jobs = JobReader(self.threads)
        self.committed = CommittedSubmissions(runtime)
        self.large_reads = asyncio.Lock()
        """Large replies take turns at one of the threads, so that other requests never queue behind them."""
        self.unanswered_completions = 0
        self._background: set[asyncio.Task[None]] = set()

    async def admit(
        self, draft: JobDraft, tenant: str, store_job: StoreJob = submission.submit, *, is_small: bool = False
    ) -> str:
        """A draft that came in a small body needs no thread, and its first step may begin at once."""
        admit = partial(self.runtime.admission.admit, draft, tenant)
        if not is_small:
            return await self.threads.call(lambda _: admit(store_job))
        with self.runtime.claiming_new(draft.job_id, tenant, store_job) as store_and_claim:
            return await self.threads.call_on_loop(lambda _: admit(store_and_claim))

    async def job(self, tenant: str, job_id: str, results: bool = True) -> views.View:
        return (await self._read_job(tenant, job_id, results))[0]

    async def settled(
        self, tenant: str, job_id: str, seconds: float, watch: Watch, results: bool = True
    ) -> views.View:
        """Return the job once it is final or requires action, or as it is when the time is up."""
        read = partial(self._read_job, tenant, job_id, results)
        async with aclosing(self.watches.follow(watch, read, seconds)) as news:
            async for found in news:
                if not isinstance(found, Tick):
                    job, watch.seen = found
                    if job["status"] in SETTLED:
                        break
        return job

    async def _read_job(self, tenant: str, job_id: str, results: bool) -> tuple[views.View, int]:
        found = await self._jobs.read(tenant, job_id)
        if found is None:
            raise not_found("job", job_id)
        job, calls = found
        view = partial(views.job, job, calls, self.runtime.catalog.fleet, results)
        return await asyncio.to_thread(view) if len(calls) > MANY_ROWS else view(), job.event_count

    async def in_batches(self, batches: Iterator[bool]) -> None:
        """For long work in the store. Between two batches, its thread serves the requests that wait."""
        while await self.threads.call(lambda _: next(batches, False)):
            pass

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        """For what must go on when its request has ended."""
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    def tools(self, tenant: str) -> dict[str, ToolDefinition]:
        """Those that the tenant may call with no model."""
        catalog = self.runtime.catalog
        fleet = catalog.offered_to(tenant, catalog.fleet if catalog.knows(()) else catalog.refresh())
        return {name: each.definition for name, each in fleet.tools.items() if not fleet.names_agent(name)}
