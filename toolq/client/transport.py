"""The only code that differs between the two clients: how bytes move, and how time passes."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

import httpx2

from toolq.network import is_loopback

# Each waiting job holds a connection, so a cap would make one call wait for another's job.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=4)


class AsyncTransport:
    """Has connections for each event loop that uses it: under WSGI, each request brings a loop of its own."""

    def __init__(self, host: str) -> None:
        self._host, self._tls = host, httpx2.create_ssl_context()
        self._pools: dict[asyncio.AbstractEventLoop, tuple[httpx2.AsyncClient, AsyncGenerator[Any]]] = {}

    async def send(self, request: httpx2.Request, stream: bool) -> httpx2.Response:
        """With `stream`, a success's body is left unread, and the caller must `release` it."""
        response = await (await self._pool()).send(request, stream=stream)
        if not response.is_success:
            await response.aread()
        return response

    def events(self, response: httpx2.Response) -> AsyncIterator[httpx2.ServerSentEvent]:
        return aiter(httpx2.EventSource(response, max_event_size=None))

    async def release(self, response: httpx2.Response) -> None:
        await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        if found := self._pools.get(asyncio.get_running_loop()):
            await found[1].aclose()

    async def _pool(self) -> httpx2.AsyncClient:
        loop = asyncio.get_running_loop()
        if loop not in self._pools:
            for other in self._pools.copy():
                if other.is_closed():
                    self._pools.pop(other, None)
            lifetime = self._open_pool(loop)
            self._pools[loop] = await anext(lifetime), lifetime
        return self._pools[loop][0]

    async def _open_pool(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[httpx2.AsyncClient]:
        """A generator, because a loop closes its generators as it ends, and has no other hook for that."""
        pool = httpx2.AsyncClient(limits=_LIMITS, mounts=_direct(self._host), verify=self._tls)
        try:
            yield pool
        finally:
            self._pools.pop(loop, None)
            await pool.aclose()


class BlockingTransport:
    """Its coroutines block and never suspend, so code that awaits only these needs no event loop."""

    def __init__(self, host: str) -> None:
        self._http = httpx2.Client(limits=_LIMITS, mounts=_direct(host))

    async def send(self, request: httpx2.Request, stream: bool) -> httpx2.Response:
        response = self._http.send(request, stream=stream)
        if not response.is_success:
            response.read()
        return response

    async def events(self, response: httpx2.Response) -> AsyncIterator[httpx2.ServerSentEvent]:
        for event in httpx2.EventSource(response, max_event_size=None):
            yield event

    async def release(self, response: httpx2.Response) -> None:
        response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        self._http.close()


Transport = AsyncTransport | BlockingTransport


def _direct(host: str) -> dict[str, None]:
    """A company's proxy cannot reach this machine's loopback, whatever NO_PROXY leaves out."""
    return {f"all://[{host}]" if ":" in host else f"all://{host}": None} if is_loopback(host) else {}
