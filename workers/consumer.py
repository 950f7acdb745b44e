"""The Celery worker, which runs on a thread of the main process."""

import logging
import socket
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import redis
from celery import bootsteps, signals
from celery.worker import state
from celery.worker.consumer import Consumer
from celery.worker.control import inspect_command
from celery.worker.pidbox import Pidbox

from toolq.broker.celery_app import create_app
from toolq.broker.messages import queues_of
from toolq.core.definition import ToolDefinition
from toolq.workers.intake import Intake
from toolq.workers.pool import EventLoopPool
from toolq.workers.tasks import Call, register_task

log = logging.getLogger("toolq.worker")

_EVENT_DELAY = 0.25
_EVENTS_PER_MESSAGE = 500
_LISTEN_PAUSE = 2
_SHOWN_OF_BROKER = ("transport", "hostname", "port", "virtual_host")
_TRACER_SIGNALS = ("task_prerun", "task_postrun", "task_success", "task_retry", "task_failure")


class PatientConsumer(Consumer):  # type: ignore[misc]
    """Connects again after any error, and sends events in batches."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Celery exits on what it does not know as a connection error: Redis's refusals in a failover or at
        # its memory limit, a message that is not JSON, a channel that closed as Redis restarted.
        self.connection_errors += (Exception,)
        self._failed_at = 0.0

    def on_send_event_buffered(self) -> None:
        """Does nothing, where Celery would flush at once. `ConsumeCalls` flushes on a timer."""

    def on_connection_error_after_connected(self, error: Exception) -> None:
        if (since := time.monotonic() - self._failed_at) > 5:
            log.warning("Connecting to the broker again: %s: %s", type(error).__name__, error)
        elif since < 1:
            time.sleep(0.25)
        self._failed_at = time.monotonic()
        super().on_connection_error_after_connected(error)

    def ensure_connected(self, connection: Any) -> Any:
        """Tries every second, where Celery would come to wait half a minute."""
        complaints = iter([log.warning])

        def complain(error: Exception, _: float) -> None:
            next(complaints, log.debug)("Waiting for the broker at TOOLQ_BROKER_URL: %s", error)

        self.first_connection_attempt = False
        return connection.ensure_connection(
            complain, interval_start=1, interval_step=0, callback=state.maybe_shutdown
        )


class ConsumeCalls(bootsteps.StartStopStep):  # type: ignore[misc]
    """Starts the intakes, and the timer that sends events, each time that Celery connects."""

    requires = ("celery.worker.consumer.tasks:Tasks",)
    _timer: Any = None

    def __init__(self, consumer: Any, intakes: list[Intake], woken: socket.socket, **options: Any) -> None:
        super().__init__(consumer, **options)
        self._intakes, self._woken = intakes, woken

    def start(self, consumer: Any) -> None:
        for intake in self._intakes:
            intake.consume(consumer)
        if consumer.hub:  # on the filesystem, Celery polls instead
            consumer.hub.add_reader(self._woken, self._woken.recv, 4096)
        consumer.event_dispatcher.buffer_group = {"task"}
        consumer.event_dispatcher.buffer_limit = _EVENTS_PER_MESSAGE
        self._timer = consumer.timer.call_repeatedly(_EVENT_DELAY, self._send_events, (consumer,))

    def stop(self, consumer: Any) -> None:
        if self._timer:
            self._timer.cancel()
        consumer.pool.hand_over()
        with suppress(*consumer.connection_errors):
            self._send_events(consumer)

    def _send_events(self, consumer: Any) -> None:
        consumer.pool.report_finished()
        consumer.event_dispatcher.flush()


class AnswerInspection(bootsteps.StartStopStep):  # type: ignore[misc]
    """Answers pings and Flower's questions, in place of Celery's `Control` step.

    That step fails on a full Redis, and the worker would then never take the tasks that fill it.
    """

    requires = (ConsumeCalls,)
    _timer: Any = None

    def start(self, consumer: Any) -> None:
        mailbox = Pidbox(consumer)
        try:
            mailbox.start(consumer)
        except redis.exceptions.OutOfMemoryError:
            mailbox.stop(consumer)
            self._timer = consumer.timer.call_after(_LISTEN_PAUSE, self.start, (consumer,))

    def stop(self, consumer: Any) -> None:
        if self._timer:
            self._timer.cancel()


def _stats(panel: Any, **_: Any) -> dict[str, Any]:
    """Returns Celery's statistics without the passwords in its broker options, since Flower shows them."""
    stats: dict[str, Any] = panel.consumer.controller.stats()
    if isinstance(broker := stats.get("broker"), dict):
        stats["broker"] = {name: broker.get(name) for name in _SHOWN_OF_BROKER}
    return stats


class CeleryWorker:
    def __init__(self, broker_url: str, worker_id: str) -> None:
        self._app, self._hostname = create_app(broker_url), f"toolq@{worker_id}"
        self._intakes: list[Intake] = []
        self._queues: list[Any] = []
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        for name in list(self._app.tasks):  # Celery's own, such as the one that unlocks chords
            self._app.tasks.unregister(name)

    def add_intake(self, tools: Sequence[ToolDefinition], run: Callable[[Call], None]) -> Intake:
        """Registers a task for each tool, which gives its call to `run` on the event loop."""
        for tool in tools:
            register_task(self._app, tool, run)
        queues = [self._app.amqp.queues.new_missing(name) for tool in tools for name in queues_of(tool.name)]
        self._queues += queues
        self._intakes.append(Intake(queues, self._wake))
        return self._intakes[-1]

    def start(self, concurrency: int) -> None:
        app = self._app
        app.amqp.queues.deselect(app.conf.task_default_queue)  # it may be the queue of the user's own Celery
        app.conf.worker_enable_remote_control = False
        app.steps["consumer"] |= {ConsumeCalls, AnswerInspection}
        inspect_command(name="active_queues")(lambda _: [each.as_dict(recurse=True) for each in self._queues])
        inspect_command(name="stats")(_stats)
        warnings.filterwarnings("ignore", module=r"celery\.worker")  # about settings that are not the user's
        logging.getLogger("celery.worker.consumer.consumer").setLevel(logging.ERROR)
        worker = app.WorkController(
            hostname=self._hostname,
            pool_cls=EventLoopPool,
            concurrency=concurrency,
            consumer_cls=PatientConsumer,
            disable_rate_limits=True,
            without_gossip=True,
            without_mingle=True,
            intakes=self._intakes,
            woken=self._woken,
        )
        # Under manage.py, this process has the project's receivers too. They are to run once for a call, in
        # its tool process, and here they could block the heartbeat.
        for name in _TRACER_SIGNALS:
            getattr(signals, name).receivers.clear()
        self._thread = threading.Thread(target=worker.start, name="celery", daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def stop(self, timeout: float) -> None:
        """Waits at most `timeout`, since Celery would wait most of a minute for a frozen broker."""
        state.should_stop = 0
        self._wake()
        self._thread.join(timeout)

    def _wake(self) -> None:
        with suppress(BlockingIOError):  # on the filesystem, nothing reads the socket
            self._waker.send(b"!")
