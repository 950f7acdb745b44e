"""Runs coroutines for a caller that is not one."""

import asyncio
import atexit
import threading
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

T = TypeVar("T")

_of_thread = threading.local()


class CallersLoop:
    """An event loop that runs only within `wait`, and never becomes the thread's current one."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()

    def wait(self, awaitable: Awaitable[T]) -> T:
        if not _loop_is_running():
            return self._loop.run_until_complete(awaitable)
        # A thread runs one loop at a time, and this one's is held up by its call of `run_inline`.
        with ThreadPoolExecutor(1, "toolq-inline") as thread:
            return thread.submit(copy_context().run, self._loop.run_until_complete, awaitable).result()

    def close(self) -> None:
        if tasks := asyncio.all_tasks(self._loop):
            self.wait(_cancel(tasks))
        self._loop.close()


def loop_for_tools() -> CallersLoop:
    """It lasts, as a worker's does, so that an async client made in one job works in the next."""
    if not hasattr(_of_thread, "loop"):
        _of_thread.loop = CallersLoop()
        atexit.register(_of_thread.loop.close)
    loop: CallersLoop = _of_thread.loop
    return loop


async def _cancel(tasks: set[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
