"""Starts a worker's tool processes, and keeps enough of them loaded and waiting."""

import asyncio
import logging
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from toolq.core.errors import SetupError
from toolq.settings import Settings
from toolq.workers.process import family
from toolq.workers.process.protocol import Channel, Loaded, LoadFailed, Options, Setup, encode

log = logging.getLogger("toolq.worker")

_EXIT_SECONDS = 5
_LAST_OUTPUT_SECONDS = 0.5
_LOADING_AT_ONCE = 8
_RELOAD_PAUSE = 2
_LEAST_PATIENCE = 20


class ToolProcess:
    def __init__(self, on_gone: Callable[["ToolProcess"], None]) -> None:
        loop = asyncio.get_running_loop()
        self.pid, self.usable, self.stopped_for = 0, True, 0.0
        self.loaded: asyncio.Future[Loaded | LoadFailed] = loop.create_future()
        self.ended: asyncio.Future[None] = loop.create_future()
        self.on_message: Callable[[Any], None] = lambda _: None
        self.on_end: Callable[[], None] = lambda: None
        self.channel = Channel(self._on_message, self._on_close)
        self._on_gone = on_gone

    def kill(self) -> None:
        if self.pid and not self.ended.done():
            family.kill_family(self.pid)
        self.retire()

    def retire(self) -> None:
        """Give it no more calls, and start another in its place."""
        if self.usable:
            self.usable = False
            self._on_gone(self)

    def dismiss(self) -> None:
        """Let it exit as a program does, so that its exit handlers send what they hold."""
        self.channel.finish_sending()
        asyncio.get_running_loop().call_later(_EXIT_SECONDS, self.kill)

    def _on_message(self, message: Any) -> None:
        if not isinstance(message, Loaded | LoadFailed):
            self.on_message(message)
        elif not self.loaded.done():
            self.pid = message.pid if isinstance(message, Loaded) else 0
            self.loaded.set_result(message)

    def _on_close(self) -> None:
        if not self.loaded.done():
            self.loaded.set_result(LoadFailed("Importing the tools ended the process. Its output is above."))
        self.ended.set_result(None)
        self.retire()
        self.on_end()


class Processes:
    def __init__(self, settings: Settings, options: Options, give_up: Callable[[str], None]) -> None:
        self._settings, self._options, self._give_up = settings, options, give_up
        self.fresh: deque[ToolProcess] = deque()
        """The processes that have loaded the tools, and that no runner has taken yet."""
        self.on_fresh: Callable[[], None] = lambda: None
        self._all: set[ToolProcess] = set()
        self._loading: set[asyncio.Task[None]] = set()
        self._wanted = 0
        self._server: subprocess.Popen[bytes] | None = None

    async def start(self) -> Loaded:
        """Starts the first tool process, and a second as the spare."""
        began = time.monotonic()
        self._start_server()
        self._first = await self._load()
        try:
            await asyncio.wait_for(self._load(), max(_LEAST_PATIENCE, 5 * (time.monotonic() - began)))
        except (SetupError, TimeoutError) as error:
            if self._options.preload:
                raise
            log.warning(
                "The tools cannot be imported twice, so they are imported once, as with --preload. "
                "The second import: %s",
                str(error) or "it did not end.",
            )
            self.kill_all()
            self._options = replace(self._options, preload=True, may_share_connections=False)
            return await self.start()
        return self._first

    def keep(self, count: int) -> None:
        """Keeps this many usable processes from now on."""
        self._wanted = count
        self._replenish()

    @property
    def is_short(self) -> bool:
        """Whether a process that was lost has yet to be replaced."""
        return bool(self._loading)

    def check(self, elapsed: float) -> list[ToolProcess]:
        """Returns the processes that a signal has kept stopped for a whole lease."""
        if self._server and self._server.poll() is not None:
            self._give_up(f"The tool processes' parent ended, with status {self._server.returncode}.")
        for process in self._all:
            stopped = process.pid and family.is_stopped(process.pid)
            process.stopped_for = process.stopped_for + elapsed if stopped else 0
        return [process for process in self._all if process.stopped_for >= self._settings.lease_seconds]

    async def close(self) -> None:
        self._wanted = 0
        loaded = [process for process in self._all if process.pid and not process.ended.done()]
        for process in loaded:
            process.retire()  # or a runner whose process ends first would take a spare that is leaving
            process.dismiss()
        if loaded:
            await asyncio.wait([process.ended for process in loaded], timeout=_EXIT_SECONDS)
        if self._server:
            self._control.close()  # the fork server then ends whatever the tools have left running
            with suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(self._server.wait, _EXIT_SECONDS)

    def kill_all(self) -> None:
        self._wanted = 0
        for process in list(self._all):
            process.kill()
        if self._server:
            self._control.close()  # the fork server then writes the tools' last output, and exits
            try:
                self._server.wait(_LAST_OUTPUT_SECONDS)
            except subprocess.TimeoutExpired:
                family.kill_family(self._server.pid)
                self._server.wait()

    def _start_server(self) -> None:
        self._control, theirs = socket.socketpair()
        with theirs:
            # The fork server is a new interpreter, so that it inherits no connection or thread. Its own
            # process group keeps a terminal's Ctrl-C from it.
            self._server = subprocess.Popen(
                [sys.executable, "-P", "-m", "toolq.workers.process.forkserver", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )
        self._control.sendall(encode(Setup(self._settings, self._options, sys.path)))

    async def _load(self, expected: Loaded | None = None) -> Loaded:
        ours, theirs = socket.socketpair()
        with theirs, suppress(OSError):  # if the fork server is gone, the load below fails
            socket.send_fds(self._control, [b"f"], [theirs.fileno()])
        process = ToolProcess(self._on_gone)
        await asyncio.get_running_loop().create_unix_connection(lambda: process.channel, sock=ours)
        self._all.add(process)
        process.ended.add_done_callback(lambda _: self._all.discard(process))
        loaded = await process.loaded
        if isinstance(loaded, LoadFailed):
            raise SetupError(loaded.reason)
        if expected and _safeguards(loaded) != _safeguards(expected):
            self._wanted = 0
            process.kill()
            self._give_up("The tools or their options have changed on disk. Start the worker again.")
        if process.usable:
            self.fresh.append(process)
        return loaded

    def _on_gone(self, process: ToolProcess) -> None:
        if process in self.fresh:
            self.fresh.remove(process)
        self._replenish()

    def _replenish(self) -> None:
        for _ in range(min(self._wanted - self._count_usable(), _LOADING_AT_ONCE) - len(self._loading)):
            self._loading.add(asyncio.create_task(self._add_one()))

    def _count_usable(self) -> int:
        return sum(process.usable and process.pid != 0 for process in self._all)

    async def _add_one(self) -> None:
        try:
            await self._load(self._first)
        except (SetupError, OSError) as error:
            if self._wanted:
                log.error("A tool process could not start: %s", error)
                if not self._count_usable():
                    self._give_up("No tool process is left.")
            await asyncio.sleep(_RELOAD_PAUSE)
        self._loading = self._loading - {asyncio.current_task()}
        self._replenish()
        self.on_fresh()


def _safeguards(loaded: Loaded) -> object:
    """Leaves out schemas and descriptions, which may differ with the time of the import."""
    return {tool.name: tool.policy for tool in loaded.tools}
