"""The Celery worker, on a thread of the main process: it takes tasks, and tells Flower how they went."""

import base64
import json
import logging
import math
import socket
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import redis
from celery import bootsteps
from celery.concurrency.base import BasePool
from celery.worker import state
from celery.worker.consumer import Consumer
from celery.worker.control import inspect_command
from celery.worker.pidbox import Pidbox

from toolq.broker.celery_app import create_app
from toolq.broker.messages import Delivery, queues_of, task_of
from toolq.core.definition import ToolDefinition
from toolq.core.outcome import Failure, Verdict

log = logging.getLogger("toolq.worker")

_LARGEST_BATCH = 64
_EVENT_DELAY = 0.25
_EVENTS_PER_MESSAGE = 500
_LISTEN_PAUSE = 2
_SHOWN_OF_BROKER = ("transport", "hostname", "port", "virtual_host")
_OPEN, _PAUSED = 0, -1  # as a channel's prefetch count


@dataclass(eq=False)
class Task:
    """One Celery message. It has what Celery's `inspect active` asks of a request."""

    id: str
    tool: ToolDefinition
    delivery: Delivery
    taken_at: float = field(default_factory=time.monotonic)
    started_at: float | None = None

    @property
    def name(self) -> str:
        return task_of(self.tool.name)

    def info(self, safe: bool = False) -> dict[str, Any]:
        given = {"args": [self.delivery.call_id], "kwargs": {}, "acknowledged": True, "worker_pid": None}
        return {"id": self.id, "name": self.name, "type": self.name, "time_start": self.started_at, **given}


class Intake:
    """The queues of one kind of tool, on a channel of their own, which pauses while that kind has no room."""

    deliver: Callable[[list[Task]], object]

    def __init__(self, tools: Sequence[ToolDefinition], wake: Callable[[], None]) -> None:
        self._tools, self._wake = tools, wake
        self._lock = threading.Lock()
        self._taken = self._allowed = 0
        self._channel: Any = None
        self._paused = True

    def allow(self, total: int) -> None:
        """Take tasks until so many have been taken in all. For any thread."""
        with self._lock:
            self._allowed = total
            if not (self._paused and self._taken < total and self._channel):
                return
            self._pause(False)
        self._wake()

    def open(self, connection: Any) -> None:
        """It declares nothing, which a Redis that is out of memory would refuse."""
        channel = connection.channel()
        self._pops_many = connection.transport.driver_type == "redis"
        for tool in self._tools:
            for queue in queues_of(tool.name):
                channel.basic_consume(queue, True, partial(self._take, channel, tool, queue), queue)
        with self._lock:
            self._channel = channel
            self._pause(self._taken >= self._allowed)

    def _pause(self, paused: bool) -> None:
        self._paused = paused
        self._channel.qos.prefetch_count = _PAUSED if paused else _OPEN

    def _take(self, channel: Any, tool: ToolDefinition, queue: str, message: Any) -> None:
        found = [_task_in(message.headers, message.body, tool, queue)]
        try:
            if self._pops_many and (room := min(self._allowed - self._taken, _LARGEST_BATCH) - 1) > 0:
                found += [_task_in_envelope(each, tool, queue) for each in self._pop(channel, queue, room)]
        finally:
            tasks = [task for task in found if task]
            with self._lock:
                self._taken += len(tasks)
                self._pause(self._taken >= self._allowed)
            self.deliver(tasks)

    def _pop(self, channel: Any, queue: str, count: int) -> list[bytes]:
        """Kombu takes one message in each turn of its loop, which costs more than a quick call does."""
        try:
            return channel.client.rpop(queue, count) or []
        except redis.ResponseError as error:
            self._pops_many = "wrong number of arguments" not in str(error)  # before Redis 6.2
            return []


def _task_in_envelope(text: bytes, tool: ToolDefinition, queue: str) -> Task | None:
    try:
        envelope = json.loads(text)
        return _task_in(envelope["headers"], base64.b64decode(envelope["body"]), tool, queue)
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def _task_in(headers: Any, body: bytes, tool: ToolDefinition, queue: str) -> Task | None:
    """None for a message that toolq did not send."""
    try:
        [call_id], published_at = json.loads(body)[0], float(headers.get("published_at", 0))
        if call_id.isascii() and call_id.isprintable():
            return Task(str(headers["id"]), tool, Delivery(queue, tool.name, call_id, published_at))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    return None


def _attempt(call_id: str) -> None:
    """A tool's entry in Celery's list of tasks. Its calls go from an intake to a runner, and not here."""


class PatientConsumer(Consumer):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Celery exits on what it does not know as a connection error: Redis's refusals in a failover or at
        # its memory limit, a message that is not JSON, a channel that closed as Redis restarted.
        self.connection_errors += (Exception,)
        self._failed_at = 0.0

    def on_send_event_buffered(self) -> None:
        """`CeleryWorker` sends them in batches."""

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


def _stats(panel: Any, **_: Any) -> dict[str, Any]:
    """Flower shows all of this, and Celery leaves passwords in the transport's options and other URLs."""
    stats: dict[str, Any] = panel.consumer.controller.stats()
    if isinstance(broker := stats.get("broker"), dict):
        stats["broker"] = {name: broker.get(name) for name in _SHOWN_OF_BROKER}
    return stats


class CeleryWorker:
    def __init__(self, broker_url: str, worker_id: str, tools: Sequence[ToolDefinition]) -> None:
        self._app, self._hostname = create_app(broker_url), f"toolq@{worker_id}"
        self._intakes: list[Intake] = []
        self._task_events: deque[tuple[Task, float, str | Failure | None]] = deque()
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._thread: threading.Thread | None = None

        # With no queue at all, as for a module that has only agents, Celery would consume its default one.
        queues = [queue for tool in tools for queue in queues_of(tool.name)] or ["toolq.unused"]
        self._app.conf.task_queues = {queue: {"routing_key": queue} for queue in queues}
        self._app.conf.task_default_queue = queues[0]
        self._app.amqp.queues.deselect(queues)  # the intakes consume them
        for tool in tools:
            self._app.task(_attempt, name=task_of(tool.name), shared=False, lazy=False)
        described = [queue.as_dict(recurse=True) for queue in self._app.amqp.queues.values()]
        inspect_command(name="active_queues")(lambda _: described)
        inspect_command(name="stats")(_stats)

    def add_intake(self, tools: Sequence[ToolDefinition]) -> Intake:
        self._intakes.append(Intake(tools, self._wake))
        return self._intakes[-1]

    def start(self, concurrency: int) -> None:
        owner = self

        class TakeTasks(bootsteps.StartStopStep):  # type: ignore[misc]
            requires = ("celery.worker.consumer.events:Events",)
            timer: Any = None

            def start(self, consumer: Any) -> None:
                self.timer = owner._connected(consumer)

            def stop(self, consumer: Any) -> None:
                if self.timer:
                    self.timer.cancel()
                with suppress(*consumer.connection_errors):
                    owner._send_task_events(consumer.event_dispatcher)

        warnings.filterwarnings("ignore", module=r"celery\.worker")  # of settings that are not the user's
        logging.getLogger("celery.worker.consumer.consumer").setLevel(logging.ERROR)
        self._app.conf.worker_enable_remote_control = False  # `_listen` does it, and may fail
        self._app.steps["consumer"].add(TakeTasks)
        worker = self._app.WorkController(
            hostname=self._hostname,
            pool_cls=BasePool,  # the runners take its place
            concurrency=concurrency,
            consumer_cls=PatientConsumer,
            without_gossip=True,
            without_mingle=True,
        )
        self._thread = threading.Thread(target=worker.start, name="celery", daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def stop(self, patience: float) -> None:
        """On a frozen broker it would hang for most of a minute."""
        state.should_stop = 0
        self._wake()
        if self._thread:
            self._thread.join(patience)

    def note_start(self, task: Task) -> None:
        self._task_events.append((task, time.time(), None))

    def note_end(self, task: Task, outcome: Verdict | None) -> None:
        """With no outcome, the call needed no attempt."""
        result = outcome if isinstance(outcome, Failure) else "completed" if outcome else "dropped"
        self._task_events.append((task, time.time(), result))

    def _wake(self) -> None:
        with suppress(BlockingIOError):  # on the filesystem, Celery polls and reads none of these
            self._waker.send(b"!")

    def _connected(self, consumer: Any) -> Any:
        for intake in self._intakes:
            intake.open(consumer.connection)
        if consumer.hub:
            consumer.hub.add_reader(self._woken, self._woken.recv, 4096)
        consumer.event_dispatcher.buffer_group = {"task"}
        consumer.event_dispatcher.buffer_limit = _EVENTS_PER_MESSAGE
        self._mailbox, self._listen_at = Pidbox(consumer), 0.0
        self._listen(consumer)
        return consumer.timer.call_repeatedly(_EVENT_DELAY, self._on_timer, (consumer,))

    def _on_timer(self, consumer: Any) -> None:
        if time.monotonic() >= self._listen_at:
            self._listen(consumer)
        self._send_task_events(consumer.event_dispatcher)

    def _listen(self, consumer: Any) -> None:
        """For pings and Flower's questions. A full Redis refuses this, and only taking tasks can empty it."""
        try:
            self._mailbox.start(consumer)
            self._listen_at = math.inf
        except redis.exceptions.OutOfMemoryError:
            self._mailbox.stop(consumer)
            self._listen_at = time.monotonic() + _LISTEN_PAUSE

    def _send_task_events(self, events: Any) -> None:
        """They hold ids and codes, and no user's data."""
        while events and self._task_events:
            task, at, result = self._task_events.popleft()
            send = partial(events.send, uuid=task.id, timestamp=at)
            if task.started_at is None:
                task.started_at = at
                state.task_accepted(task)
                send("task-received", name=task.name, args=task.delivery.call_id, kwargs="{}", retries=0)
                send("task-started")
            if isinstance(result, Failure):
                send("task-failed", exception=f"AttemptFailed({result.code!r})", traceback="")
            elif result:
                send("task-succeeded", result=repr(result), runtime=at - task.started_at)
            if result:
                state.task_ready(task)
        if events:
            events.flush()
