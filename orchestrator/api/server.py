"""The API's socket and its HTTP server."""

import asyncio
import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import uvicorn

from toolq.broker.publishers import open_broker
from toolq.core.errors import SetupError
from toolq.network import bind, is_loopback
from toolq.orchestrator.api.app import create_app
from toolq.orchestrator.api.lingering import Lingering
from toolq.orchestrator.api.service import Service
from toolq.orchestrator.runtime import Alarm, Runtime
from toolq.settings import Settings
from toolq.store.access import keys
from toolq.store.engine.store import Store
from toolq.store.engine.version import require_current_schema
from toolq.store.work_handlers import WORK_HANDLERS

log = logging.getLogger("toolq.api")


def listen(settings: Settings, host: str, port: int) -> socket.socket:
    if not (settings.keys or settings.oidc_issuer or is_loopback(host) or _has_made_keys(settings)):
        raise SetupError(
            f"Listening on {host} would let anyone who can reach it run your tools. "
            "Make a key with `toolq keys create`, set TOOLQ_API_KEYS (as tenant:key), or leave out --host."
        )
    return bind(host, port)


def _has_made_keys(settings: Settings) -> bool:
    require_current_schema(settings.database_url)
    with closing(Store(settings.database_url, 1, open_broker(settings.broker_url), WORK_HANDLERS)) as store:
        return bool(store.rows(keys.ANY()))


class _Uvicorn(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping = Alarm()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The orchestrator takes the signals, since it has more than the API to stop."""
        yield

    async def main_loop(self) -> None:
        """Uvicorn's own wakes ten times a second, which is much of what an idle orchestrator would cost."""
        while not await self.on_tick(0):
            await self.stopping.wait(1)


class ApiServer:
    def __init__(self, runtime: Runtime, listener: socket.socket) -> None:
        self._service, self._listener = Service(runtime), listener
        config = uvicorn.Config(
            Lingering(create_app(self._service)),
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            lifespan="off",
            ws="none",
            backlog=4096,
            # Longer than a load balancer's usual 60 seconds, so that it is never the one surprised.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=int(runtime.settings.shutdown_seconds) + 2,
        )
        self._uvicorn = _Uvicorn(config)

    async def run(self) -> None:
        host, port = self._listener.getsockname()[:2]
        log.info("The API is at http://%s:%d", f"[{host}]" if ":" in host else host, port)
        polling = asyncio.create_task(self._service.watches.poll())
        try:
            await self._uvicorn.serve([self._listener])
        finally:
            polling.cancel()

    def stop_accepting(self) -> None:
        self._uvicorn.should_exit = True
        self._uvicorn.stopping.ring()

    async def finish_completions(self, other_loops: Callable[[], bool]) -> None:
        """The OpenAI SDK cannot pick a job up elsewhere, so wait while another loop can still answer it."""
        while self._service.unanswered_completions and other_loops():
            await asyncio.sleep(0.1)

    def release_waiters(self) -> None:
        """Answer each `wait` with its job as it is, and end each stream, so that clients go elsewhere."""
        self._service.watches.close()
