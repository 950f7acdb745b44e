"""What the parts of one orchestrator process share."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from toolq.broker.publishers import Broker, open_broker
from toolq.core.errors import DatabaseUnavailable
from toolq.orchestrator.admission.admit import Admission, StoreJob
from toolq.orchestrator.budgets import Budgets
from toolq.orchestrator.catalog import Catalog
from toolq.orchestrator.notices import Notices
from toolq.orchestrator.providers.models_file import Models, load_models
from toolq.orchestrator.providers.prices import Prices
from toolq.settings import Settings
from toolq.store.engine.store import Store
from toolq.store.engine.transaction import Transaction
from toolq.store.fleet import registry
from toolq.store.work_handlers import WORK_HANDLERS

P = ParamSpec("P")
T = TypeVar("T")
ClaimingNew = Callable[[str, str, StoreJob], AbstractContextManager[StoreJob]]
log = logging.getLogger("toolq.orchestrator")


class StoreThreads:
    """The store, for coroutines. Each part has threads of its own, so that none waits behind another."""

    def __init__(self, store: Store, name: str, count: int) -> None:
        self.store, self._threads = store, ThreadPoolExecutor(count, name)
        self._connections = asyncio.Semaphore(count)

    async def call(
        self, function: Callable[Concatenate[Store, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        async with self._connections:
            return await asyncio.get_running_loop().run_in_executor(
                self._threads, partial(function, self.store, *args, **kwargs)
            )

    async def call_on_loop(self, function: Callable[[Store], T]) -> T:
        """Quicker than `call`. The function must leave whatever may take long to `off_loop`."""
        async with self._connections:
            return await self.store.on_loop(partial(function, self.store))

    def run(
        self, transition: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Awaitable[T]:
        return self.call(lambda store: store.run(transition, *args, **kwargs))

    def close(self) -> None:
        self._threads.shutdown()


async def until_stored(work: Callable[[], Awaitable[T]]) -> T:
    """Wait out an outage of the database, for what must not be lost, such as a reply that was paid for."""
    while True:
        try:
            return await work()
        except DatabaseUnavailable:
            await asyncio.sleep(0.5)


class Runtime:
    def __init__(
        self, settings: Settings, broker: Broker | None = None, models: Models | None = None
    ) -> None:
        self.settings = settings
        self.models = models or load_models(settings)
        self.prices = Prices(settings, self.models)
        self.id = registry.new_process_id()
        self.broker = broker or open_broker(settings.broker_url)
        self.notices = Notices(self.broker)
        self.store = Store(settings.database_url, settings.database_pool_size, self.broker, WORK_HANDLERS)
        if self.store.tracer:
            self.store.tracer.served_as = self._served_as
        self.catalog = Catalog(self.store)
        self.budgets = Budgets(lambda: self.catalog.access.monthly_budgets, self.models, self.prices)
        self.admission = Admission(settings, self.store, self.catalog, self.budgets, self.notices)
        self.claiming_new: ClaimingNew = lambda job_id, tenant, store_job: nullcontext(store_job)
        """A loop that runs in this process puts its own here."""
        # The heartbeat, the sweeper and the loop's batch have a connection each, and so has each of these
        # threads. Only in the smallest pool can one of them have to wait for another.
        shared = settings.database_pool_size - 3
        self.for_api = StoreThreads(self.store, "api", shared - shared // 2)
        self.for_loop = StoreThreads(self.store, "loop", max(1, shared // 2))
        self.for_sweeper = StoreThreads(self.store, "sweeper", 1)

    @property
    def poll_interval(self) -> float:
        """How often to look for what a notice should have said."""
        return 1.0 if self.broker.carries_notices else 0.05

    def close(self) -> None:
        for threads in (self.for_api, self.for_loop, self.for_sweeper):
            threads.close()
        self.store.close()

    def _served_as(self, model: str) -> tuple[str, str]:
        entry = self.models.entry(model)
        provider = self.models.providers.get(entry.provider)
        return (provider.api if provider else self.settings.model_api) or "chat", entry.model


class Alarm:
    """Wakes a coroutine at the earliest time that anyone has asked for."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()
        self._pending: set[float] = set()

    def ring(self, delay: float = 0) -> None:
        if delay <= 0:
            self._rung.set()
        elif delay < 60:  # for anything later, a poll is soon enough
            loop = asyncio.get_running_loop()
            at = round(loop.time() + delay + 0.01, 2)
            if at not in self._pending:
                self._pending.add(at)
                loop.call_at(at, self._ring_now, at)

    async def wait(self, most: float) -> None:
        if not self._rung.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(most):
                    await self._rung.wait()
        self._rung.clear()

    def _ring_now(self, at: float) -> None:
        self._pending.discard(at)
        self._rung.set()


async def repeat(
    name: str, work: Callable[[], Awaitable[object]], alarm: Alarm, interval: float | Callable[[], float]
) -> None:
    """Do the work at each ring and each interval, whatever goes wrong in it."""
    away = False
    while True:
        try:
            await work()
            away = False
        except DatabaseUnavailable as error:
            if not away:
                log.warning("The %s is waiting for the database: %s", name, error)
            away = True
            await asyncio.sleep(0.25)
        except Exception:
            log.exception("The %s failed, and will go on.", name)
            await asyncio.sleep(1)
        await alarm.wait(interval() if callable(interval) else interval)
