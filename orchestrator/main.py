"""`toolq orchestrator`: starts the parts, and stops them in order."""

import asyncio
import logging
import resource
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import uvloop

from toolq.broker.publishers import refuse_wrong_broker
from toolq.core.errors import DatabaseUnavailable
from toolq.core.startup import importing, tune_collector
from toolq.orchestrator.api.server import ApiServer, listen
from toolq.orchestrator.loop.scheduler import Loop
from toolq.orchestrator.providers import open_provider
from toolq.orchestrator.providers.models_file import load_models
from toolq.orchestrator.providers.router import Router
from toolq.orchestrator.runtime import Runtime
from toolq.orchestrator.starter import Starter
from toolq.orchestrator.sweeper import Sweeper
from toolq.orchestrator.webhooks import deliver_webhooks
from toolq.settings import Settings
from toolq.store.engine.version import require_current_schema
from toolq.store.fleet import registry

log = logging.getLogger("toolq.orchestrator")

_MIGRATION = 0
"""Stands in the queue of signals for a migration's request to stop."""


def run_orchestrator(
    settings: Settings, host: str, port: int, concurrency: int, *, api: bool, loop: bool
) -> None:
    _allow_many_connections()
    models = load_models(settings)
    listener = listen(settings, host, port) if api else None
    require_current_schema(settings.database_url)
    refuse_wrong_broker(settings.broker_url)

    async def serve() -> None:
        runtime = Runtime(settings, models=models)
        with importing():  # the providers' libraries
            router = Router(settings, models, open_provider(settings)) if loop else None
        if loop and not settings.has_model:
            log.warning("No model is set, so jobs will fail. Set OPENAI_API_KEY or OPENAI_BASE_URL.")
        model_loop = Loop(runtime, router, concurrency) if router else None
        server = ApiServer(runtime, listener) if listener else None
        try:
            await _run_until_signalled(runtime, model_loop, server)
        finally:
            if router:
                await router.close()
            if runtime.store.tracer:
                runtime.store.tracer.close()

    uvloop.run(serve())


async def _run_until_signalled(runtime: Runtime, loop: Loop | None, server: ApiServer | None) -> None:
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    done = threading.Event()
    on_migration = partial(asyncio.get_running_loop().call_soon_threadsafe, signals.put_nowait, _MIGRATION)
    role = "loop" if loop else "api"
    heartbeat = threading.Thread(target=_beat, args=(runtime, role, done, on_migration), daemon=True)
    heartbeat.start()
    work = [
        runtime.notices.listen(),
        Sweeper(runtime).run(),
        Starter(runtime).run(),
        deliver_webhooks(runtime),
        *([loop.run()] if loop else []),
    ]
    tune_collector()

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each) for each in work]
        serving = group.create_task(server.run()) if server else None
        migrating = await signals.get() == _MIGRATION
        log.info("Stopping. Open model calls have %g seconds to end.", runtime.settings.shutdown_seconds)
        drain = group.create_task(_drain(runtime, loop, server, migrating))
        tasks.append(group.create_task(_cancel_at_ctrl_c(signals, drain)))
        await asyncio.wait([drain])
        if server and serving:
            server.stop_accepting()
            server.release_waiters()
            await serving
        for task in tasks:
            task.cancel()
    done.set()
    await asyncio.to_thread(heartbeat.join, runtime.settings.lease_seconds)


async def _drain(runtime: Runtime, loop: Loop | None, server: ApiServer | None, migrating: bool) -> None:
    """For a migration the API stays open while the work ends, since no other is left for clients to go to."""
    give_up_at = asyncio.get_running_loop().time() + runtime.settings.shutdown_seconds
    if server and not migrating:
        server.stop_accepting()
    if loop:
        with suppress(DatabaseUnavailable):  # another sweeper will take the claims back
            await loop.drain(runtime.settings.shutdown_seconds)
    if server:
        with suppress(TimeoutError):
            async with asyncio.timeout_at(give_up_at):
                if migrating:
                    await _await_workers_exit(runtime)
                else:
                    await server.finish_completions(
                        lambda: runtime.catalog.fleet.processes["loop"] > bool(loop)
                    )


async def _await_workers_exit(runtime: Runtime) -> None:
    while runtime.catalog.fleet.processes["worker"]:
        await asyncio.sleep(0.1)


async def _cancel_at_ctrl_c(signals: asyncio.Queue[int], task: asyncio.Task[None]) -> None:
    while await signals.get() != signal.SIGINT:
        pass
    task.cancel()


def _beat(runtime: Runtime, role: str, done: threading.Event, on_migration: Callable[[], object]) -> None:
    """The heartbeat has its own thread, so that a busy event loop is not taken for a dead one."""
    lease, told = runtime.settings.lease_seconds, False
    while not done.is_set():
        try:
            if not runtime.store.run(registry.beat, runtime.id, role, lease) and not told:
                log.warning(registry.STOPPING_FOR_MIGRATION)
                on_migration()
                told = True
        except DatabaseUnavailable:
            pass  # the sweeper says so
        except Exception:
            log.exception("The heartbeat failed.")
        done.wait(registry.beat_interval(lease))
    with suppress(DatabaseUnavailable):
        runtime.store.run(registry.leave, runtime.id)


def _allow_many_connections() -> None:
    """Each open model call and each event stream is a descriptor, and the usual limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))
