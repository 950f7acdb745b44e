"""An orchestrator that works only when it is asked to, on a store whose clock can skip ahead."""

import copy
import heapq
import time
from collections import deque
from dataclasses import replace
from decimal import Decimal
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, cast
from urllib.parse import quote

import httpx2
from fastapi import FastAPI
from starlette.datastructures import Headers, State

from toolq.broker.messages import Delivery, Notice
from toolq.broker.publishers import Broker
from toolq.client import AsyncClient
from toolq.client.transport import AsyncTransport
from toolq.database.sqlite import SkippingClock
from toolq.orchestrator.api.access import Caller, Gate
from toolq.orchestrator.api.app import create_app
from toolq.orchestrator.api.service import Service
from toolq.orchestrator.loop.scheduler import Loop
from toolq.orchestrator.providers.models_file import Models, Price
from toolq.orchestrator.providers.router import Router
from toolq.orchestrator.runtime import Runtime
from toolq.orchestrator.starter import Starter
from toolq.orchestrator.sweeper import Sweeper
from toolq.settings import TENANT_NAME, Settings
from toolq.store.engine.version import migrate
from toolq.testing.inline.model import InlineModel

_DATABASE = "inline.db"
_FOR_EVER = 1e9
_CONCURRENCY = 1000
_JUST_PAST = 0.002
# So that a job with a `max_cost` is accepted.
_FREE_MODELS = Models(unlisted_price=Price(input=Decimal(0), output=Decimal(0)))


class _OwnSettings(Settings):
    """The defaults, whatever the environment says."""

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        return (sources["init_settings"],)


class _Queue(Broker):
    """Keeps the calls that are published, and the times for which work is announced."""

    carries_notices = False

    def __init__(self, clock: SkippingClock) -> None:
        super().__init__()
        self._clock = clock
        self.deliveries: deque[Delivery] = deque()
        self.wake_times: list[float] = []

    def _send(self, deliveries: list[Delivery], notices: list[Notice]) -> None:
        self.deliveries += deliveries
        for kind, *arguments in notices:
            if kind == "due" or (kind == "ready" and arguments[0] > 0):
                heapq.heappush(self.wake_times, self._clock.now() + arguments[0])

    def oldest(self, queue: str) -> float | None:
        return next((each.published_at for each in self.deliveries if each.queue == queue), None)

    def check(self, *, thoroughly: bool = False) -> None:
        """It is never away."""


class InlineOrchestrator:
    @classmethod
    async def start(cls, folder: Path, tenant: str, later_by: float) -> Self:
        """Its parts belong to the event loop on which they are made."""
        return cls(folder, tenant, later_by)

    def __init__(self, folder: Path, tenant: str, later_by: float) -> None:
        if not TENANT_NAME.fullmatch(tenant):
            raise ValueError(f"tenant is {tenant!r}. Make it 1 to 200 ASCII characters, with no spaces.")
        # The file that has the clock also shows that the database beside it is a test's own.
        self._clock_file = folder / "inline-clock"
        is_reused = self._clock_file.exists()
        if not is_reused:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / _DATABASE).write_bytes(_empty_database())
        # No lease ends, however far the clock skips.
        self.settings = _OwnSettings(database_url=_url_in(folder), model="scripted", lease_seconds=_FOR_EVER)
        self._clock = SkippingClock()
        self._clock.skip(later_by + (float(self._clock_file.read_text()) if is_reused else 0))
        self._queue = _Queue(self._clock)
        self._runtime = Runtime(self.settings, self._queue, _FREE_MODELS)
        self.store, self.deliveries = self._runtime.store, self._queue.deliveries
        self.store.pool.on_connect = self._clock.install
        self.store.tracer = None
        self.model = InlineModel(self.settings, self._clock.skip)
        self._loop = Loop(self._runtime, Router(self.settings, _FREE_MODELS, self.model), _CONCURRENCY)
        self._sweeper = Sweeper(self._runtime)
        self._starter = Starter(self._runtime)
        self.client = _client_of(Service(self._runtime), tenant)

    async def take_steps(self) -> None:
        await self._loop.run_until_idle()

    def skip_to_next_timer(self) -> bool:
        """False if nothing is due at any time."""
        if not self._queue.wake_times:
            return False
        self._clock.skip(heapq.heappop(self._queue.wake_times) + _JUST_PAST - self._clock.now())
        while self._starter.start_due(self.store) or self._sweeper.sweep(self.store) == 0:
            pass
        return True

    def close(self) -> None:
        self._clock_file.write_text(str(self._clock.now() - time.time()))
        self._runtime.close()


def _url_in(folder: Path) -> str:
    return f"sqlite:///{quote(str(folder))}/{_DATABASE}"


@cache
def _empty_database() -> bytes:
    with TemporaryDirectory(prefix="toolq-test-") as folder:
        migrate(_url_in(Path(folder)))
        return Path(folder, _DATABASE).read_bytes()


_apps: list[FastAPI] = []


def _client_of(service: Service, tenant: str) -> AsyncClient:
    """The real client on the real routes. Making those takes longer than a job, so runs share them."""
    if not _apps:
        _apps.append(create_app(service))
    app = copy.copy(_apps[0])
    app.state = State()

    class TenantsGate(Gate):
        async def admit(self, headers: Headers) -> Caller:
            return replace(await super().admit(headers), tenant=tenant)

    app.state.service, app.state.gate = service, TenantsGate(service.runtime)

    class Direct(AsyncTransport):
        def __init__(self, host: str) -> None:
            self._routes = httpx2.ASGITransport(cast(Any, app))

        async def send(self, request: httpx2.Request, stream: bool) -> httpx2.Response:
            response = await self._routes.handle_async_request(request)
            await response.aread()
            return response

    class DirectClient(AsyncClient):
        _transport = Direct
        _joins_django = False  # the job is in a database of its own, whatever the test has open

    return DirectClient("http://127.0.0.1", api_key="", retry_seconds=0)
