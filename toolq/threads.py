"""Blocking work for an event loop."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
_Order = tuple[Callable[[], Any], "asyncio.Future[Any]"]
_Inbox = SimpleQueue[_Order | None]


class Threads:
    """Starts threads as needed. Unlike an executor's, a thread that hangs lets its process exit."""

    def __init__(self) -> None:
        self._started: dict[_Inbox, threading.Thread] = {}
        self._idle: list[_Inbox] = []
        self._busy: set[asyncio.Future[Any]] = set()

    @property
    def abandoned(self) -> int:
        """How many threads still run for a caller that was cancelled."""
        return sum(future.cancelled() for future in self._busy)

    def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        if self._idle:
            inbox = self._idle.pop()
        else:
            inbox = SimpleQueue()
            thread = threading.Thread(target=self._serve, args=(inbox,), daemon=True)
            thread.start()
            self._started[inbox] = thread
        self._busy.add(future)
        inbox.put((partial(copy_context().run, work, *args, **kwargs), future))
        return future

    def close(self) -> None:
        """Wait for the work that has begun, and end the threads. No work may be given afterwards."""
        for inbox, thread in self._started.items():
            inbox.put(None)
            thread.join()

    def _serve(self, inbox: _Inbox) -> None:
        while order := inbox.get():
            self._do(inbox, *order)
            del order  # or an idle thread would keep its last result in memory

    def _do(self, inbox: _Inbox, work: Callable[[], Any], future: asyncio.Future[Any]) -> None:
        try:
            set_outcome = partial(future.set_result, work())
        except Exception as error:
            set_outcome = partial(future.set_exception, error)
        with suppress(RuntimeError):  # the loop has closed
            future.get_loop().call_soon_threadsafe(self._finish, inbox, future, set_outcome)

    def _finish(self, inbox: _Inbox, future: asyncio.Future[Any], set_outcome: Callable[[], None]) -> None:
        self._idle.append(inbox)
        self._busy.remove(future)
        if not future.cancelled():
            set_outcome()
