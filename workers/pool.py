"""The Celery worker: it takes messages from the tools' queues, and hands them to its prefork pool."""

import logging
import os
import re
import signal
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from celery import Celery, _state, signals
from celery.apps import worker as celery_worker
from celery.exceptions import SecurityWarning
from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown

from toolq import tracing
from toolq.broker.celery_app import create_app
from toolq.broker.messages import queues_of, task_of
from toolq.core.outcome import Failure
from toolq.settings import Settings
from toolq.workers.execution import Executor
from toolq.workers.slots import Slots
from toolq.workers.sources.runnable import Runnable

log = logging.getLogger("toolq.worker")

_EVENT_DELAY = 0.25


class AttemptFailed(Exception):
    """Makes Flower show the attempt as failed. It holds the error's code, and no user's data."""


class ToolConsumer(Consumer):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Celery exits on what it does not know as a connection error: a message that is not JSON, or
        # the AttributeError of a channel that closed as Redis restarted. Reconnecting mends both.
        self.connection_errors += (AttributeError, LookupError, TypeError, ValueError)
        self._flush_at = 0.0

    def on_send_event_buffered(self) -> None:
        """Send Flower's events in batches. One by one, they take a third of this process's time."""
        if (now := time.monotonic()) >= self._flush_at:
            self._flush_at = now + _EVENT_DELAY
            self.hub.call_later(_EVENT_DELAY, self._flush_events)

    def shutdown(self) -> None:
        with suppress(*self.connection_errors):
            self._flush_events()
        super().shutdown()

    def ensure_connected(self, connection: Any) -> Any:
        """Tries every second, where Celery would come to wait half a minute."""
        complaints = iter([log.warning])

        def complain(error: Exception, _: float) -> None:
            next(complaints, log.debug)("Waiting for the broker at TOOLQ_BROKER_URL: %s", error)

        self.first_connection_attempt = False
        return connection.ensure_connection(
            complain, interval_start=1, interval_step=0, callback=maybe_shutdown
        )


def serve(
    settings: Settings, tools: dict[str, Runnable], worker_id: str, slots: Slots, concurrency: int
) -> int:
    """Runs until SIGTERM, and then until the running calls have ended."""
    tracing.preload()
    app = create_app(settings.broker_url)
    app.conf.task_queues = {name: {"routing_key": name} for tool in tools for name in queues_of(tool)}
    app.conf.task_default_queue = next(iter(app.conf.task_queues))
    users_apps = _state._tls.current_app, _state.default_app
    executor: Executor

    def start_tool_process(**_: Any) -> None:
        nonlocal executor
        os.setpgid(0, 0)  # so that killing the group kills what a tool started
        # Celery has just made toolq's application the current one, where a tool's `delay()` would go.
        _state._tls.current_app, _state.default_app = users_apps
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
        executor = Executor(settings, worker_id, slots)
        # A tool process ends with `os._exit`, which runs no exit handler.
        signals.worker_process_shutdown.connect(lambda **_: executor.close(), weak=False)

    for tool in tools.values():
        _register(app, tool, lambda: executor)
    signals.worker_process_init.connect(start_tool_process, weak=False)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # or Celery would replace ours
    # The worker's main process reports a killed tool process, in words that say why.
    for name in ("celery.worker.request", "celery.app.trace", "multiprocessing"):
        logging.getLogger(name).addFilter(lambda r: not re.search("WorkerLost|exited with", r.getMessage()))
    celery_worker.safe_say = lambda *_: None  # it would print "Warm shutdown" among the JSON logs
    warnings.simplefilter("ignore", SecurityWarning)  # it advises --uid, which is not toolq's option
    worker = app.Worker(
        hostname=f"toolq@{worker_id}",
        pool_cls="prefork",
        concurrency=concurrency,
        consumer_cls=ToolConsumer,
        without_gossip=True,
        without_mingle=True,
        quiet=True,
        loglevel="WARNING",
    )

    def take_nothing_new(**_: Any) -> None:
        # On the filesystem, Celery would go on taking messages for seconds after the signal.
        if consumer := getattr(worker.consumer, "task_consumer", None):
            consumer.channel.qos.prefetch_count = -1

    signals.worker_shutting_down.connect(take_nothing_new, weak=False)
    worker.start()
    return int(worker.exitcode or 0)


def _register(app: Celery, tool: Runnable, executor: Callable[[], Executor]) -> None:
    def attempt(call_id: object) -> str:
        if not (isinstance(call_id, str) and call_id.isascii()):
            return "dropped"
        # systemd and Heroku send SIGTERM to every process, and a running tool must still get to finish.
        # It is a handler because a tool's subprocesses would inherit SIG_IGN.
        usual = signal.signal(signal.SIGTERM, lambda *_: None)
        try:
            outcome = executor().execute(tool, call_id)
        finally:
            signal.signal(signal.SIGTERM, usual)
        if isinstance(outcome, Failure):
            raise AttemptFailed(outcome.code)
        return "completed" if outcome else "dropped"

    app.task(attempt, name=task_of(tool.definition.name), throws=(AttemptFailed,), shared=False, lazy=False)
