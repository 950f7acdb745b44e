"""A small HTTP server in a thread, which can also break off a reply as a real one may."""

import asyncio
import json
import socket
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

import httptools


class Responder(ABC):
    """Where the reply to one request goes."""

    @abstractmethod
    def send(
        self, status: int, body: Any, headers: Mapping[str, str] | None = None, cut: bool = False
    ) -> None: ...

    def send_error(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        kind = "invalid_request_error" if 400 <= status < 500 else "server_error"
        self.send(status, {"error": {"message": message, "type": kind}}, headers)

    @abstractmethod
    async def stream(self, events: Iterable[bytes], pace: float) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


def encoded(body: Any) -> bytes:
    return body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()


class Connection(asyncio.Protocol, Responder):
    """Answers one request at a time. A client that leaves cancels its answer."""

    _transport: asyncio.Transport

    def __init__(self, handler: "Handler", connections: set["Connection"]) -> None:
        self._handler, self._connections = handler, connections
        self._parser = httptools.HttpRequestParser(self)
        self._target = b""
        self._body: list[bytes] = []
        self._answer: asyncio.Task[None] | None = None

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        # Without this, each small write of a stream waits for the client's delayed acknowledgement.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connections.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._connections.discard(self)
        if self._answer:
            self._answer.cancel()

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.close()

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_body(self, piece: bytes) -> None:
        self._body.append(piece)

    def on_message_complete(self) -> None:
        path, body = self._target.decode("latin-1").partition("?")[0], b"".join(self._body)
        self._target, self._body = b"", []
        self._answer = asyncio.create_task(self._respond(path, body, self._parser.should_keep_alive()))

    async def _respond(self, path: str, body: bytes, keep_alive: bool) -> None:
        try:
            await self._handler(self, path, body)
        except Exception as error:
            # A 400, since a client would retry a 500 and hide the script's mistake for a while.
            self.send_error(400, f"The script raised {error!r}")
        if not keep_alive:
            self.close()

    def send(
        self, status: int, body: Any, headers: Mapping[str, str] | None = None, cut: bool = False
    ) -> None:
        body = encoded(body)
        fields = {"content-type": "application/json", "content-length": str(len(body))}
        fields |= {name.lower(): value for name, value in (headers or {}).items()}
        self._transport.write(_head(status, fields) + (body[: len(body) // 2] if cut else body))
        if cut:
            self.close()

    async def stream(self, events: Iterable[bytes], pace: float) -> None:
        pieces = list(events) if pace else [b"".join(events)]
        self._transport.write(
            _head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        )
        for number, piece in enumerate(filter(None, pieces)):
            if number:
                await asyncio.sleep(pace)
            self._transport.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self._transport.write(b"0\r\n\r\n")

    def close(self) -> None:
        self._transport.close()

    def abort(self) -> None:
        self._transport.abort()


Handler = Callable[[Connection, str, bytes], Awaitable[None]]


def _head(status: int, fields: Mapping[str, str]) -> bytes:
    lines = [f"HTTP/1.1 {status} Scripted", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
    return "\r\n".join(lines).encode()


class Server:
    def __init__(self, handler: Handler, port: int) -> None:
        # Bound here, so that a port in use is the caller's error and not the thread's.
        self._socket = socket.create_server(("127.0.0.1", port), backlog=4096)
        self.port: int = self._socket.getsockname()[1]
        self._handler = handler
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="scripted-model", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        connections: set[Connection] = set()

        def connect() -> Connection:
            return Connection(self._handler, connections)

        server = await self._loop.create_server(connect, sock=self._socket, backlog=4096)
        await self._stopping.wait()
        server.close()
        for connection in list(connections):
            connection.abort()

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()
