"""Serves scripted responses with aiohttp, in a thread. It can break one off, as a real server may."""

import asyncio
import json
import socket
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from aiohttp import web


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    pieces: list[bytes]
    """The body. The server waits `pace` seconds between two pieces."""
    headers: Mapping[str, str]
    pace: float = 0
    cut: bool = False
    """Whether the server hangs up halfway through the body."""

    @classmethod
    def of(cls, status: int, body: Any, headers: Mapping[str, str] | None = None, cut: bool = False) -> Self:
        """Sends bytes and text as they are, and anything else as JSON."""
        if not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        fields = {"content-type": "application/json", "content-length": str(len(body))}
        fields |= {name.lower(): value for name, value in (headers or {}).items()}
        return cls(status, [body[: len(body) // 2] if cut else body], fields, cut=cut)

    @classmethod
    def error(cls, status: int, message: str, headers: Mapping[str, str] | None = None) -> Self:
        kind = "invalid_request_error" if 400 <= status < 500 else "server_error"
        # Bedrock and Mistral have the message at the top.
        return cls.of(status, {"error": {"message": message, "type": kind}, "message": message}, headers)

    @classmethod
    def stream(cls, events: Iterable[bytes], pace: float) -> Self:
        pieces = list(filter(None, events)) if pace else [b"".join(events)]
        return cls(200, pieces, {"content-type": "text/event-stream"}, pace)


class Server:
    """Gives `answer` each request's path and body, and hangs up if it returns None.

    A client that leaves cancels its `answer`.
    """

    def __init__(self, answer: Callable[[str, bytes], Awaitable[Response | None]], port: int) -> None:
        # The socket is bound here, so that a port in use is the caller's error and not the thread's.
        self._socket = socket.create_server(("127.0.0.1", port), backlog=4096)
        self.port: int = self._socket.getsockname()[1]
        self._answer, self._stopping = answer, asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, name="scripted-model", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, self._socket, backlog=4096).start()
        await self._stopping.wait()
        await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            response = await self._answer(request.path, await request.content.read())
        except Exception as error:
            # A client would retry a 500, which would hide the script's mistake for a while.
            response = Response.error(400, f"The script raised {error!r}")
        sent = web.StreamResponse()
        if response:
            sent.set_status(response.status)
            sent.headers.update(response.headers)
            with suppress(ConnectionError):  # the client may hang up, as it does for a cancelled job
                await sent.prepare(request)
                for number, piece in enumerate(response.pieces):
                    if number:
                        await asyncio.sleep(response.pace)
                    await sent.write(piece)
        if (not response or response.cut) and request.transport:
            request.transport.close()
        return sent
