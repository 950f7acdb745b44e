"""Consumes the queues of one runner's tools, and pauses while that runner has no room."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

_OPEN, _PAUSED = 0, -1  # prefetch counts: Kombu takes 0 for no limit, and no channel is below -1
# Celery takes one message at a time. A call waits so long for those sent with it, to share their commit.
_FOLLOWER_WAIT = 0.005


class Intake:
    """Celery has one prefetch count for a worker, so busy isolated slots would hold up shared calls.

    Each intake has a channel, and so a count, of its own.
    """

    def __init__(self, queues: Sequence[Any], wake_celery: Callable[[], None]) -> None:
        self._queues, self._wake_celery = queues, wake_celery
        self._lock = threading.Lock()
        self._hand_over_at = 0.0
        self._channel: Any = None
        self._paused = True
        self._room = 0
        self._in_transit = 0
        """How many messages Celery has received that the event loop has not yet seen."""

    def consume(self, consumer: Any) -> None:
        """Runs on Celery's thread at each connect. It declares no queue, which a full Redis refuses."""
        channel = consumer.connection.channel()
        consumer.app.amqp.TaskConsumer(
            channel,
            self._queues,
            auto_declare=False,
            on_message=partial(self._receive, consumer, consumer.create_task_handler()),
            on_decode_error=consumer.on_decode_error,
        ).consume()
        with self._lock:
            self._channel = channel
            self._update_pause()

    def set_room(self, room: int) -> None:
        """Runs on the event loop. It only resumes: a pause here could strand a read that is under way."""
        with self._lock:
            self._room = room
            if not (self._paused and self._in_transit < room and self._channel):
                return
            self._update_pause()
        self._wake_celery()

    def _update_pause(self) -> None:
        self._paused = self._in_transit >= self._room
        self._channel.basic_qos(prefetch_count=_PAUSED if self._paused else _OPEN)

    def _receive(self, consumer: Any, handle: Callable[[Any], None], message: Any) -> None:
        with self._lock:
            self._in_transit += 1
            self._update_pause()
        try:
            handle(message)
        finally:
            consumer.pool.gather(self._arrive)  # it runs after the pool has started the task
            if self._paused or not message.headers.get("is_followed"):
                consumer.pool.hand_over()
            elif (now := time.monotonic()) >= self._hand_over_at:
                self._hand_over_at = now + _FOLLOWER_WAIT
                consumer.timer.call_after(_FOLLOWER_WAIT, consumer.pool.hand_over)
            if not message.acknowledged:  # Celery rejects a message that it cannot read
                message.ack()

    def _arrive(self) -> None:
        with self._lock:
            self._in_transit -= 1
        self.set_room(self._room)
