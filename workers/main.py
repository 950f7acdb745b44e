"""`toolq worker`: a main process that supervises, and below it Celery with its tool processes."""

import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from multiprocessing import get_context
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from queue import Empty, SimpleQueue

from toolq.broker.publishers import open_broker, refuse_wrong_broker
from toolq.core.errors import SetupError
from toolq.settings import Settings
from toolq.store.engine.store import Store
from toolq.store.engine.version import require_current_schema
from toolq.store.fleet import registry
from toolq.workers import pool
from toolq.workers.slots import Slots, kill_group
from toolq.workers.sources.loading import load_tools
from toolq.workers.supervisor import Supervisor

log = logging.getLogger("toolq.worker")

_WATCH_INTERVAL = 0.1
# How long Celery has to exit once no call is left. On a frozen broker it would hang for most of a minute.
_CELERY_EXIT_SECONDS = 5


def run_worker(
    settings: Settings,
    sources: Sequence[str],
    only: Sequence[str] | None,
    mcp_file: Path | None,
    concurrency: int,
) -> int:
    """Serve the tools until a signal, and give the exit status."""
    worker_id = registry.new_process_id()
    slots = Slots(2 * concurrency)  # a new process may start before the slot of a dead one is free
    context = get_context("fork")
    ours, theirs = context.Pipe()

    def run_celery() -> None:
        os.setpgid(0, 0)  # a terminal's Ctrl-C is for the main process to pass on
        ours.close()
        _follow_main_process(theirs, slots, patience=2 * registry.beat_interval(settings.lease_seconds))
        try:
            tools = load_tools(sources, only, mcp_file)
        except SetupError as error:
            theirs.send(str(error))
            return
        theirs.send([tool.definition for tool in tools.values()])
        gc.freeze()  # or each collection in a tool process would copy the shared pages
        sys.exit(pool.serve(settings, tools, worker_id, slots, concurrency))

    require_current_schema(settings.database_url)
    refuse_wrong_broker(settings.broker_url)
    # This fork comes before any thread or connection, none of which would survive it.
    celery = context.Process(target=run_celery, name="celery")
    celery.start()
    theirs.close()
    signals: SimpleQueue[int] = SimpleQueue()
    try:
        try:
            definitions = ours.recv()
        except EOFError:
            raise SetupError("Importing the tools ended the process. Its output is above.") from None
        if isinstance(definitions, str):
            raise SetupError(definitions)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda received, _: signals.put(received))
        store = Store(settings.database_url, 2, open_broker(settings.broker_url))
        supervisor = Supervisor(store, slots, worker_id, settings.lease_seconds, definitions, celery.pid or 0)
        log.info(
            "Worker %s serves %s, %d calls at a time.",
            worker_id,
            ", ".join(d.name for d in definitions),
            concurrency,
        )

        asked_to_stop = _supervise(settings, supervisor, slots, celery, signals)
    finally:
        _kill_tool_processes(slots)
        kill_group(celery.pid or 0)
        celery.kill()
        celery.join()
    supervisor.leave()
    if not asked_to_stop:
        log.error("Celery ended by itself, with status %s.", celery.exitcode)
    return 0 if asked_to_stop else 1


def _supervise(
    settings: Settings, supervisor: Supervisor, slots: Slots, celery: BaseProcess, signals: SimpleQueue[int]
) -> bool:
    """Watch until a signal, and then until the running calls have ended. False if Celery ends unasked."""
    idle_interval = max(_WATCH_INTERVAL, registry.beat_interval(settings.lease_seconds) / 2)

    def watch_once() -> int | None:
        supervisor.watch()
        try:
            return signals.get(timeout=_WATCH_INTERVAL if slots.busy() else idle_interval)
        except Empty:
            return None

    while not watch_once():
        if not celery.is_alive():
            return False
    log.info("Stopping. Running calls have %g seconds to end.", settings.shutdown_seconds)
    celery.terminate()
    supervisor.stop_serving()
    busy_at = time.monotonic()
    give_up_at = busy_at + settings.shutdown_seconds
    while celery.is_alive() and time.monotonic() < min(give_up_at, busy_at + _CELERY_EXIT_SECONDS):
        if watch_once() == signal.SIGINT:
            break
        if slots.busy():
            busy_at = time.monotonic()
    return True


def _follow_main_process(pipe: Connection, slots: Slots, patience: float) -> None:
    """Make Celery's process pause while the main one is frozen, and die when it dies.

    With no main process nothing enforces a timeout, and a call that started here would be taken back.
    """
    patience = max(patience, 5 * _WATCH_INTERVAL)

    def await_main_process() -> None:
        while slots.unwatched_for() > patience and not pipe.poll(_WATCH_INTERVAL):
            pass

    def follow() -> None:
        while not pipe.poll(patience / 2):
            if slots.unwatched_for() > patience:
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGURG)
                await_main_process()
        _kill_tool_processes(slots)
        os.killpg(0, signal.SIGKILL)

    # A handler runs in the thread that takes messages, and so holds it. Nothing else uses this signal.
    signal.signal(signal.SIGURG, lambda *_: await_main_process())
    threading.Thread(target=follow, daemon=True).start()


def _kill_tool_processes(slots: Slots) -> None:
    for state in slots.states():
        if state.pid:
            kill_group(state.pid)
