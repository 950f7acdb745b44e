"""Reads jobs for the requests that show them. Jobs that end in one commit are read in one round trip."""

import asyncio
from typing import NamedTuple

from toolq.orchestrator.runtime import StoreThreads
from toolq.store.queries import reads
from toolq.store.queries.reads import JobWithCalls

_LARGEST_BATCH = 32


class _Batch(NamedTuple):
    job_ids: list[str]
    reading: asyncio.Task[dict[str, JobWithCalls]]


class JobReader:
    def __init__(self, threads: StoreThreads) -> None:
        self._threads = threads
        self._gathering: dict[str, _Batch] = {}
        """By tenant, the batch whose read has not begun. So no request gets a job older than its asking."""

    async def read(self, tenant: str, job_id: str) -> JobWithCalls | None:
        if not job_id.isascii():  # the database could refuse the whole batch for it
            return None
        batch = self._gathering.get(tenant)
        if batch is None or len(batch.job_ids) == _LARGEST_BATCH:
            job_ids: list[str] = []
            batch = self._gathering[tenant] = _Batch(
                job_ids, asyncio.create_task(self._read(tenant, job_ids))
            )
        batch.job_ids.append(job_id)
        return (await asyncio.shield(batch.reading)).get(job_id)

    async def _read(self, tenant: str, job_ids: list[str]) -> dict[str, JobWithCalls]:
        await asyncio.sleep(0)  # The other requests that were woken with the first one join now.
        self._gathering.pop(tenant, None)
        return await self._threads.call_on_loop(lambda store: reads.jobs_with_calls(store, tenant, job_ids))
