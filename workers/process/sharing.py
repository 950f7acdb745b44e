"""The shared process: many calls at once, on one event loop and on threads."""

import asyncio
import logging
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from toolq import logs
from toolq.core.outcome import Verdict
from toolq.threads import Threads
from toolq.workers.process.call_setup import Calls
from toolq.workers.process.protocol import Channel, Ping, Run, Stop

log = logging.getLogger("toolq.worker")

_CLEANUP_SECONDS = 1.0
_BLOCKED_SECONDS = 0.5
_MOST_ABANDONED = 100

_current_run: ContextVar[Run | None] = ContextVar("toolq_run", default=None)


class SharedProcess:
    def __init__(self, calls: Calls) -> None:
        self._calls, self._threads = calls, Threads()
        self._open: dict[str, tuple[Run, asyncio.Task[None]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        """The tasks of open calls, and of cancelled calls that are still running."""
        self._owners: WeakKeyDictionary[asyncio.Task[Any], Run] = WeakKeyDictionary()

    async def serve(self, worker: socket.socket) -> None:
        self._loop = loop = asyncio.get_running_loop()
        # The default has a thread for each core and four more, for all the calls' `to_thread` and DNS.
        loop.set_default_executor(ThreadPoolExecutor(self._calls.options.shared_concurrency))
        loop.set_task_factory(self._new_task)
        threading.Thread(target=self._warn_of_blocking_tools, name="watchdog", daemon=True).start()
        closed = asyncio.Event()
        self._channel = Channel(self._on_message, closed.set)
        await loop.create_unix_connection(lambda: self._channel, sock=worker.dup())
        self._calls.progress.send = lambda message: loop.call_soon_threadsafe(self._channel.send, message)
        await closed.wait()

    def _on_message(self, message: Run | Stop | Ping) -> None:
        match message:
            case Run():
                task = asyncio.Task(self._run(message))
                self._open[message.token], self._owners[task] = (message, task), message
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)
            case Stop() if message.token in self._open:
                run, task = self._open[message.token]
                task.cancel()
                task.add_done_callback(lambda _: self._finish(run, None))
                self._loop.call_later(_CLEANUP_SECONDS, self._finish, run, None)
            case Ping():
                self._channel.send(message)

    async def _run(self, run: Run) -> None:
        _current_run.set(run)
        tool = self._calls.tools[run.tool]
        with self._calls.within(run):
            outcome = await tool.perform_async(run.stage, run.arguments, run.context, self._threads)
        self._finish(run, outcome)

    def _finish(self, run: Run, outcome: Verdict | None) -> None:
        if self._open.pop(run.token, None):
            finished = self._calls.finished(run, outcome)
            if self._threads.abandoned + len(self._tasks) - len(self._open) > _MOST_ABANDONED and not outcome:
                finished = replace(finished, worn_out="many of its calls have run on after they were stopped")
            self._channel.send(finished)

    def _new_task(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
        task: asyncio.Task[Any] = asyncio.Task(coroutine, loop=loop, **options)
        if run := _current_run.get():
            self._owners[task] = run
        return task

    def _warn_of_blocking_tools(self) -> None:
        """Logs the name of any tool whose task keeps the event loop from turning."""
        while True:
            time.sleep(_BLOCKED_SECONDS)
            if (task := asyncio.current_task(self._loop)) is None:
                continue
            turned = threading.Event()
            self._loop.call_soon_threadsafe(turned.set)
            if turned.wait(_BLOCKED_SECONDS) or asyncio.current_task(self._loop) is not task:
                continue
            if run := self._owners.get(task):
                with logs.about(job_id=run.context.job_id, call_id=run.context.call_id):
                    log.warning(
                        "Tool %s is blocking the event loop, which holds up every shared call. "
                        "Await what it waits for, make it a plain def, or leave out isolated=False.",
                        run.tool,
                    )
            turned.wait()
