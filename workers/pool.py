"""A Celery pool that runs tasks on the worker's event loop.

A task spends its life waiting for the database and a tool process, and thousands may wait at once. Each
gets a greenlet, as in Celery's gevent pool, so that Celery's own tracer can run it without a thread.
"""

import asyncio
import os
import time
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from celery.concurrency.base import BasePool
from greenlet import getcurrent, greenlet

T = TypeVar("T")


class EventLoopPool(BasePool):  # type: ignore[misc]
    """Must be made on the event loop's thread. Celery then calls it from its own."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._event_loop = asyncio.get_running_loop()
        self._gathered: deque[Callable[[], object]] = deque()
        self._finished: deque[tuple[Callable[[Any], None], Any]] = deque()
        self.app.set_current()  # the tracer looks for tasks in its thread's current application

    def on_apply(
        self,
        target: Callable[..., Any],
        args: Any,
        kwargs: Any,
        callback: Callable[[Any], None],
        accept_callback: Callable[[int, float], None],
        **_: Any,
    ) -> None:
        def run() -> None:
            self._finished.append((callback, target(*args, **kwargs)))

        accept_callback(os.getpid(), time.monotonic())
        self.gather(lambda: greenlet(run).switch())

    def gather(self, work: Callable[[], object]) -> None:
        """Keeps work for the event loop until `hand_over`, since waking it costs more than a task does."""
        self._gathered.append(work)

    def hand_over(self) -> None:
        if self._gathered:
            self._event_loop.call_soon_threadsafe(self._start_gathered)

    def _start_gathered(self) -> None:
        while self._gathered:
            self._event_loop.call_soon(self._gathered.popleft())

    def report_finished(self) -> None:
        """Tells Celery which tasks have ended. It may block on the broker, so Celery calls it."""
        while self._finished:
            callback, result = self._finished.popleft()
            callback(result)


def wait_for(future: asyncio.Future[T]) -> T:
    """Suspends the current task, and lets the event loop run, until the future is done."""
    task = getcurrent()
    assert task.parent is not None
    future.add_done_callback(task.switch)
    task.parent.switch()
    return future.result()
