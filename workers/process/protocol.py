"""What a worker and its tool processes say to each other: pickled dataclasses, each after its length."""

import asyncio
import pickle
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from toolq.core.agent import AgentDefinition
from toolq.core.definition import ToolDefinition
from toolq.core.files import CallFiles
from toolq.core.outcome import Progress, Stage, Verdict
from toolq.settings import Settings
from toolq.tools.decorator import ToolContext
from toolq.tracing import SpanAddress

_HEADER = 8


@dataclass(frozen=True, slots=True)
class Options:
    """The arguments of `toolq worker`."""

    sources: Sequence[str]
    concurrency: int
    only: Sequence[str] | None = None
    mcp_file: Path | None = None
    shared_concurrency: int = 500
    max_memory: int | None = None
    """In MiB."""
    preload: bool = False
    may_share_connections: bool = True
    """It is false where the worker preloads without having been asked to."""


# From the worker


@dataclass(frozen=True, slots=True)
class Setup:
    """The worker's first message to the fork server."""

    settings: Settings
    options: Options
    import_path: list[str]


@dataclass(frozen=True, slots=True)
class Share:
    """Makes a new tool process the shared one. Any other first message makes it an isolated one."""


@dataclass(frozen=True, slots=True)
class Run:
    token: str
    tool: str
    arguments: dict[str, Any]
    context: ToolContext
    span: SpanAddress
    stage: Stage
    files: CallFiles


@dataclass(frozen=True, slots=True)
class Stop:
    """Tells the shared process to cancel a call. It answers with `Finished`."""

    token: str


@dataclass(frozen=True, slots=True)
class Ping:
    """The shared process sends it back, unless its event loop is blocked."""


# From a tool process


@dataclass(frozen=True, slots=True)
class Loaded:
    pid: int
    tools: list[ToolDefinition]
    with_server: frozenset[str]
    """The tools that may have a server to start first. Their time counts from `Prepared`."""
    files: list[str]
    """The file of each module that was imported."""
    agents: Sequence[AgentDefinition] = ()


@dataclass(frozen=True, slots=True)
class LoadFailed:
    reason: str


@dataclass(frozen=True, slots=True)
class Prepared:
    token: str


@dataclass(frozen=True, slots=True)
class Progressed:
    token: str
    progress: Progress


@dataclass(frozen=True, slots=True)
class Finished:
    token: str
    outcome: Verdict | None
    """None for a call that was stopped."""
    worn_out: str | None = None
    """Why the process should be replaced."""
    progress: Progress | None = None
    """The call's last progress, if that has not been sent yet."""


def encode(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(data).to_bytes(_HEADER) + data


def receive(source: socket.socket) -> Any:
    """Wait for one message, and read no further. Raises `EOFError` once the other end has closed."""
    return pickle.loads(_read(source, int.from_bytes(_read(source, _HEADER))))


def _read(source: socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (piece := source.recv(size - len(data), socket.MSG_WAITALL)):
            raise EOFError
        data += piece
    return data


class Channel(asyncio.Protocol):
    """One end of the socket, on an event loop."""

    def __init__(self, on_message: Callable[[Any], None], on_close: Callable[[], None]) -> None:
        self._on_message, self._on_close = on_message, on_close
        self._unread = bytearray()

    def send(self, message: object) -> None:
        if not self._transport.is_closing():
            self._transport.write(encode(message))

    def finish_sending(self) -> None:
        if not self._transport.is_closing():
            self._transport.write_eof()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        unread = self._unread
        unread += data
        while len(unread) >= (end := _HEADER + int.from_bytes(unread[:_HEADER])):
            message = pickle.loads(unread[_HEADER:end])
            del unread[:end]
            self._on_message(message)

    def connection_lost(self, error: Exception | None) -> None:
        self._on_close()
