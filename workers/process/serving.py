"""A tool process's life: it loads the tools, and then runs calls until the worker closes its socket."""

import asyncio
import importlib
import inspect
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from functools import partial

from toolq.core.errors import SetupError
from toolq.workers import monitoring
from toolq.workers.process import family
from toolq.workers.process.call_setup import Calls
from toolq.workers.process.connections import open_connections
from toolq.workers.process.protocol import Loaded, LoadFailed, Prepared, Run, Setup, Share, encode, receive
from toolq.workers.process.relay import Relay
from toolq.workers.process.sharing import SharedProcess
from toolq.workers.sources.agents import load_agents
from toolq.workers.sources.loading import list_mcp_tools, load_tools
from toolq.workers.sources.runnable import Runnable

HOOKS = "_TOOLQ_WORKER_HOOKS"
"""A variable that names a module to import before the tools. Its `wrap`, if any, goes around each tool."""


class Loader:
    """The fork server makes one loader, which does the loading that all tool processes share."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._error: SetupError | None = None
        self._tools: dict[str, Runnable] | None = None
        try:
            self.listed = list_mcp_tools(setup.options.mcp_file)
            if setup.options.preload:
                self._tools = self.load() if setup.options.may_share_connections else self._load_unconnected()
        except SetupError as error:
            self._error = error

    def _load_unconnected(self) -> dict[str, Runnable]:
        """Processes that share a connection can get each other's replies."""
        before = open_connections()
        tools = self.load()
        if peers := sorted({peer for _, peer in open_connections().items() - before.items()}):
            raise SetupError(
                f"The tools cannot be imported twice, and importing them connects to {', '.join(peers)}. "
                "All tool processes would share that connection. Open it on first use instead, or give "
                "--preload if its library connects again after a fork."
            )
        return tools

    def load(self) -> dict[str, Runnable]:
        if self._error:
            raise self._error
        if self._tools is not None:
            return self._tools
        hooks = importlib.import_module(name) if (name := os.environ.get(HOOKS)) else None
        options, most = self.setup.options, self.setup.settings.max_result_bytes
        wrap = getattr(hooks, "wrap", None)
        return load_tools(options.sources, options.only, options.mcp_file, most, wrap, self.listed)


def ignore_sigterm() -> None:
    """systemd and Heroku send SIGTERM to every process, and a running tool must still get to finish."""
    signal.signal(signal.SIGTERM, lambda *_: None)  # a tool's subprocesses would inherit SIG_IGN


def serve(worker: socket.socket, loader: Loader, relay: Relay) -> None:
    def in_a_tools_own_child() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        worker.close()

    os.setpgid(0, 0)  # so that killing the group kills what a tool started
    family.adopt_orphans()
    os.register_at_fork(after_in_child=in_a_tools_own_child)
    try:
        tools = loader.load()
        agents = load_agents(loader.setup.options.sources, tools)
    except SetupError as error:
        worker.sendall(encode(LoadFailed(str(error))))
        os._exit(1)
    ignore_sigterm()  # again, as a module may have set a handler of its own
    relay.send_new_secrets()
    calls = Calls(tools, loader.setup)
    with_server = frozenset(tool.definition.name for _, tool in loader.listed)
    definitions = [tool.definition for tool in tools.values()]
    with monitoring.process(), suppress(EOFError, ConnectionError):
        worker.sendall(encode(Loaded(os.getpid(), definitions, with_server, _imported_files(), agents)))
        calls.progress.send = partial(_send, worker)
        message = receive(worker)
        if isinstance(message, Share):
            asyncio.new_event_loop().run_until_complete(SharedProcess(calls).serve(worker))
        while isinstance(message, Run):
            _run_alone(worker, calls, message, message.tool in with_server)
            message = receive(worker)
    calls.close()
    worker.detach()  # the worker takes the socket's end for the process's, and exit handlers are yet to run


_sending = threading.Lock()


def _run_alone(worker: socket.socket, calls: Calls, run: Run, with_server: bool) -> None:
    tool = calls.tools[run.tool]
    with calls.within(run):
        failure = tool.prepare()
        if with_server:
            _send(worker, Prepared(run.token))
        with monitoring.as_celery_task(run.tool, run.context):
            outcome = failure or tool.perform(run.stage, run.arguments, run.context)
    _send(worker, calls.finished(run, outcome))


def _send(worker: socket.socket, message: object) -> None:
    with _sending, suppress(ConnectionError):  # the next `receive` finds that the worker has gone
        worker.sendall(encode(message))


def _imported_files() -> list[str]:
    # Not `getattr`, on which a lazy module would load.
    files = (
        inspect.getattr_static(module, "__file__", None)
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] not in ("toolq", "__main__", "__mp_main__")
    )
    return [file for file in files if type(file) is str]
