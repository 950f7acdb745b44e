"""Runs code that is written to block on an event loop, by suspending it wherever it would wait.

A thread would give up Python's lock for each SQL statement, and then wait milliseconds to get it back from a
busy event loop. Outside `Greenlets.run`, the functions here simply block.
"""

import asyncio
import select
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from functools import partial
from typing import Any, ParamSpec, TypeVar

from greenlet import getcurrent, greenlet

from toolq.threads import Threads

P = ParamSpec("P")
T = TypeVar("T")


class _Suspendable(greenlet):  # type: ignore[misc]
    threads: Threads

    def wait_for(self, begin: Callable[[], Awaitable[T]]) -> T:
        """The parent begins the wait. uvloop crashes if a greenlet changes which sockets it polls."""
        result: T = self.parent.switch(begin)
        return result


class Greenlets:
    def __init__(self) -> None:
        self._threads = Threads()
        self._running: set[asyncio.Task[Any]] = set()

    def run(self, work: Callable[[], T]) -> Awaitable[T]:
        """The work must be brief, and wait only in this module. Like a thread, it outlives a cancel."""
        task = asyncio.create_task(self._drive(work))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return asyncio.shield(task)

    def close(self) -> None:
        self._threads.close()

    async def _drive(self, work: Callable[[], T]) -> T:
        child = _Suspendable(work)
        child.threads, child.gr_context = self._threads, copy_context()
        given: Any = child.switch()
        while not child.dead:
            try:
                resume = partial(child.switch, await given())
            except BaseException as error:
                resume = partial(child.throw, error)
            given = resume()
        result: T = given
        return result


def off_loop(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call something that may block in a library, where it cannot be suspended."""
    if isinstance(current := getcurrent(), _Suspendable):
        return current.wait_for(lambda: current.threads.run(work, *args, **kwargs))
    return work(*args, **kwargs)


def wait_for_socket(socket: int, seconds: float, *, or_writable: bool = False) -> bool:
    """Wait until the socket is readable. Returns False if the seconds pass first."""
    if isinstance(current := getcurrent(), _Suspendable):
        return current.wait_for(lambda: _poll_on_loop(socket, seconds, or_writable))
    poller = select.poll()
    poller.register(socket, select.POLLIN | (select.POLLOUT if or_writable else 0))
    return bool(poller.poll(seconds * 1000))


async def _poll_on_loop(socket: int, seconds: float, or_writable: bool) -> bool:
    loop = asyncio.get_running_loop()
    is_ready: asyncio.Future[bool] = loop.create_future()

    def settle(value: bool) -> None:
        if not is_ready.done():
            is_ready.set_result(value)

    timer = loop.call_later(seconds, settle, False)
    loop.add_reader(socket, settle, True)
    if or_writable:
        loop.add_writer(socket, settle, True)
    try:
        return await is_ready
    finally:
        timer.cancel()
        loop.remove_reader(socket)
        if or_writable:
            loop.remove_writer(socket)
