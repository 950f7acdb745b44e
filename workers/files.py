"""Moves files between the store and a worker's calls, apart from the commits that those calls share."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from toolq.core.codes import Code
from toolq.core.errors import DatabaseUnavailable
from toolq.core.files import File, ids_in
from toolq.core.outcome import Effect, Failure, Outcome, Success
from toolq.store.calls.attempts import Started
from toolq.store.conversations import files
from toolq.store.engine.store import Store
from toolq.store.queries.files import load_for_job
from toolq.threads import Threads

T = TypeVar("T")
log = logging.getLogger("toolq.worker")

_NOT_STORED = Failure(Code.TOOL_FAILED, "The tool ran, but its files were not stored.", effect=Effect.DONE)


class FileTransfers:
    CONNECTIONS = 1

    def __init__(self, store: Store) -> None:
        self._store, self._threads, self._turn = store, Threads(), asyncio.Semaphore(self.CONNECTIONS)
        self._tasks: set[asyncio.Task[None]] = set()

    def load(self, started: Started, then: Callable[[dict[str, File]], None]) -> None:
        """Gives `then` the files that the arguments name and the call may have."""
        job_id, ids = started.context.job_id, ids_in(started.arguments)
        self._begin(partial(load_for_job, self._store, job_id, ids), then, {})

    def save(self, job_id: str, outcome: Success, then: Callable[[Outcome], None]) -> None:
        """Gives `then` the outcome without its files' bytes."""

        def saved() -> Outcome:
            self._store.run(files.add_returned, job_id, outcome.unstored)
            return replace(outcome, unstored=())

        self._begin(saved, then, _NOT_STORED)

    def _begin(self, work: Callable[[], T], then: Callable[[T], None], if_broken: Any) -> None:
        async def run() -> None:
            async with self._turn:
                then(await self._until_done(work, if_broken))

        self._tasks.add(task := asyncio.create_task(run()))
        task.add_done_callback(self._tasks.discard)

    async def _until_done(self, work: Callable[[], T], if_broken: T) -> T:
        while True:
            try:
                return await self._threads.run(work)
            except DatabaseUnavailable as error:
                log.warning("Waiting for the database: %s", error)
                await asyncio.sleep(1)
            except Exception:
                log.exception("A call's files could not be read or stored.")
                return if_broken
