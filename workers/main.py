"""`toolq worker`: a main process that takes, claims and stores calls, above the processes that run them."""

import asyncio
import logging
import signal
import time
from collections.abc import Callable
from contextlib import suppress

import uvloop

from toolq.broker.publishers import BrokerUnavailable, open_broker, refuse_wrong_broker
from toolq.core.definition import ToolDefinition
from toolq.core.errors import SetupError
from toolq.core.startup import tune_collector
from toolq.settings import Settings
from toolq.store.engine.store import Store
from toolq.store.engine.version import require_current_schema
from toolq.store.fleet import registry
from toolq.store.work_handlers import WORK_HANDLERS
from toolq.threads import Threads
from toolq.tools.options import InvalidTool, check_shared_effects
from toolq.workers.consumer import CeleryWorker
from toolq.workers.files import FileTransfers
from toolq.workers.process.protocol import Loaded, Options
from toolq.workers.recorder import Recorder
from toolq.workers.runners.isolated import IsolatedRunner
from toolq.workers.runners.processes import Processes
from toolq.workers.runners.runner import Runner
from toolq.workers.runners.shared import SharedRunner
from toolq.workers.supervisor import Supervisor
from toolq.workers.tasks import Call

log = logging.getLogger("toolq.worker")

_DRAIN_INTERVAL = 0.05
_EXIT_SECONDS = 3
_SPARE_PROCESSES = 1
"""A spare process saves the call after a kill from waiting for an import."""


def run_worker(
    settings: Settings,
    options: Options,
    on_serving: Callable[[Loaded], None] = lambda _: None,
    on_stopping: Callable[[], None] = lambda: None,
    probe_at: tuple[str, int] | None = None,
) -> int:
    """Serve the tools until a signal, and give the exit status."""
    require_current_schema(settings.database_url)
    refuse_wrong_broker(settings.broker_url)
    return uvloop.run(Worker(settings, options).run(on_serving, on_stopping, probe_at))


def _require_matching_effects(store: Store, tools: list[ToolDefinition]) -> None:
    """Refuse to start if these tools and the live ones disagree about an effect that they share."""
    fleet = registry.read_fleet(store, {})
    others = {name: each.definition for name, each in fleet.tools.items() if each.workers}
    try:
        check_shared_effects((others | {tool.name: tool for tool in tools}).values())
    except InvalidTool as error:
        raise SetupError(str(error)) from None


async def _either(*events: asyncio.Event) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    for wait in waits:
        wait.cancel()


class Worker:
    def __init__(self, settings: Settings, options: Options) -> None:
        self._settings, self._options = settings, options
        self._broker, self._threads = open_broker(settings.broker_url), Threads()
        self._processes = Processes(settings, options, self._give_up)
        self._runners: list[Runner] = []
        self._stopping, self._interrupted_twice = asyncio.Event(), False
        self._status = 0

    async def run(
        self,
        on_serving: Callable[[Loaded], None],
        on_stopping: Callable[[], None],
        probe_at: tuple[str, int] | None,
    ) -> int:
        try:
            loaded = await self._processes.start()
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, self._on_signal, number)
            if probe_at:
                from toolq.workers.probe import serve_probe  # only here, since aiohttp is slow to import

                await serve_probe(*probe_at)
            if not await self._start(loaded):
                await asyncio.gather(self._processes.close(), self._supervisor.leave())
                return self._status
            watching = asyncio.create_task(self._watch())
            signing_in = asyncio.create_task(self._stay_signed_in())
            on_serving(loaded)
            await self._stopping.wait()
            self._stop_taking()
            on_stopping()
            await self._drain()
            watching.cancel()
            signing_in.cancel()
            await asyncio.gather(
                self._processes.close(),
                self._supervisor.leave(),
                self._threads.run(self._celery.stop, _EXIT_SECONDS),
            )
        finally:
            self._processes.kill_all()
        return self._status

    async def _start(self, loaded: Loaded) -> bool:
        """Returns False if the worker has to stop before it takes calls."""
        settings, options, worker_id = self._settings, self._options, registry.new_process_id()
        store = Store(
            settings.database_url,
            Recorder.CONNECTIONS + FileTransfers.CONNECTIONS + Supervisor.CONNECTIONS,
            self._broker,
            WORK_HANDLERS,
        )
        _require_matching_effects(store, loaded.tools)
        self._celery = celery = CeleryWorker(settings.broker_url, worker_id)
        self._recorder = Recorder(store, worker_id)
        common = celery, self._processes, self._recorder, self._requeue
        shared = [tool for tool in loaded.tools if not tool.policy.isolated]
        isolated = [tool for tool in loaded.tools if tool.policy.isolated]
        isolated_slots = options.concurrency if isolated else 0
        shared_slots = options.shared_concurrency if shared else 0
        if shared:
            self._runners.append(SharedRunner(shared_slots, shared, *common))
        if isolated:
            self._runners.append(IsolatedRunner(isolated_slots, loaded.with_server, isolated, *common))
        self._processes.on_fresh = self._advance
        self._processes.keep(isolated_slots + bool(shared) + _SPARE_PROCESSES)
        self._advance()
        self._supervisor = Supervisor(
            store, self._recorder, self._runners, settings.lease_seconds, loaded.tools, loaded.agents
        )
        # Publishing may pause a tool, and the fleet may add safeguards, so both come before the first claim.
        await _either(self._supervisor.is_ready, self._stopping)
        if self._stopping.is_set():
            return False
        celery.start(isolated_slots + shared_slots)
        tune_collector()
        names = ", ".join(
            [*(tool.name for tool in loaded.tools), *(f"agent/{a.name}" for a in loaded.agents)]
        )
        log.info(
            "Worker %s serves %s, with %d isolated and %d shared calls at a time.",
            *(worker_id, names, isolated_slots, shared_slots),
        )
        return True

    def _advance(self) -> None:
        for runner in self._runners:
            runner.advance()

    async def _watch(self) -> None:
        interval = registry.beat_interval(self._settings.lease_seconds)
        while True:
            await asyncio.sleep(interval)
            if not self._celery.running:
                self._give_up("Celery has ended.")
            frozen = self._processes.check(interval)
            for runner in self._runners:
                runner.watch(frozen)
            for process in frozen:
                process.kill()

    async def _stay_signed_in(self) -> None:
        """Orchestrators look for this worker on their own broker, to tell whether it can get their calls."""
        lease = self._settings.lease_seconds
        while True:
            with suppress(BrokerUnavailable):  # Celery logs it
                await self._threads.run(self._broker.sign_in, self._recorder.worker_id, 2 * lease)
            await asyncio.sleep(lease / 4)

    def _requeue(self, calls: list[Call]) -> None:
        if calls:
            self._threads.run(self._broker.send, [call.delivery for call in calls], [])
        for call in calls:
            call.outcome.cancel()

    def _on_signal(self, number: int) -> None:
        self._interrupted_twice |= self._stopping.is_set() and number == signal.SIGINT
        self._stopping.set()

    def _give_up(self, reason: str) -> None:
        if not self._stopping.is_set():
            log.error("%s", reason)
            self._status = 1
            self._stopping.set()

    def _stop_taking(self) -> None:
        log.info("Stopping. Running calls have %g seconds to end.", self._settings.shutdown_seconds)
        self._supervisor.stop_serving()
        for runner in self._runners:
            runner.stop_taking()

    async def _drain(self) -> None:
        await self._await_attempts(self._settings.shutdown_seconds, lambda: self._interrupted_twice)
        if self._recorder.held:
            self._recorder.leaving = True
            self._processes.kill_all()
            await self._await_attempts(_EXIT_SECONDS)

    async def _await_attempts(self, seconds: float, cut_short: Callable[[], bool] = lambda: False) -> None:
        give_up_at = time.monotonic() + seconds
        while self._recorder.held and time.monotonic() < give_up_at and not cut_short():
            await asyncio.sleep(_DRAIN_INTERVAL)
