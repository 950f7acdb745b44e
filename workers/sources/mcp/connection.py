"""One process's connection to one MCP server."""

import asyncio
import json
import os
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError, SessionNotFoundError
from mcp.types import METHOD_NOT_FOUND, EmptyResult, PingRequest

from toolq.core import redaction
from toolq.workers.sources.failures import describe
from toolq.workers.sources.mcp import keeper
from toolq.workers.sources.mcp.config import Http, Server, Stdio

_PROBE_SECONDS = 5
_LARGEST_EVENT_BYTES = 64 * 2**20  # the SDK's own 1 MiB is less than a result that toolq stores


class Unreachable(Exception):
    """No connection could be made, so no call was sent."""


class Connection:
    """Opens on first use, and again whenever the server has gone."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self._client: Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._checking: asyncio.Task[Client] | None = None
        self._http_status = 0

    async def client(self) -> Client:
        """A client whose server has just answered.

        Asking first costs a round trip. Without it, a server that died while idle would cost the next call
        an attempt, and leave an `at_most_once` call with an unknown outcome. Calls at once share one asking.
        """
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._checked())
        return await asyncio.shield(self._checking)

    async def _checked(self) -> Client:
        if self._client is None or not await _answers(self._client):
            await self.close()
            self._client = await self._open()
        return self._client

    async def close(self) -> None:
        holder, self._holder, self._client = self._holder, None, None
        if holder is not None:
            self._scope.cancel()
            with suppress(Exception):  # how a broken connection ended is of no more use
                await holder

    async def _open(self) -> Client:
        opened: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._scope, self._http_status = anyio.CancelScope(), 0
        self._holder = holder = asyncio.create_task(self._hold(opened))
        seconds = self.server.startup_timeout
        either: list[asyncio.Future[Any]] = [opened, holder]
        await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if opened.done():
            return opened.result()
        error = holder.exception() if holder.done() else None
        await self.close()
        if error is None:
            raise Unreachable(
                f'it did not answer in {seconds:g} s. If it is just slow, raise "startup_timeout".'
            )
        if isinstance(error, Unreachable):
            raise error
        if isinstance(self.server.transport, Stdio):
            raise Unreachable(f"it did not start ({describe(error)}). Its own output is in the worker's log.")
        reason = f"it answered HTTP {self._http_status}" if self._http_status >= 400 else describe(error)
        raise Unreachable(f'{reason.rstrip(".")}. Check that it runs, and check "url" and "headers".')

    async def _hold(self, opened: asyncio.Future[Client]) -> None:
        """The SDK's contexts must be left by the task that entered them, so one task stays inside."""
        target = self.server.transport
        with self._scope:
            transport = _stdio(target) if isinstance(target, Stdio) else self._http(target)
            # A result that breaks the server's own output schema still tells of an effect that happened.
            async with Client(transport, cache=None, validate_tool_results=False) as client:
                opened.set_result(client)
                await anyio.sleep_forever()

    @asynccontextmanager
    async def _http(self, target: Http) -> AsyncIterator[Any]:
        async def note_status(response: httpx2.Response) -> None:  # the SDK's errors leave it out
            self._http_status = response.status_code

        timeout = httpx2.Timeout(30, read=None)  # a tool's own timeout is the limit
        limits = httpx2.Limits(max_connections=None)  # --shared-concurrency is the limit
        hooks = {"response": [note_status]}
        async with (
            httpx2.AsyncClient(
                headers=target.headers, timeout=timeout, limits=limits, event_hooks=hooks
            ) as http,
            streamable_http_client(
                target.url,
                http_client=http,
                keep_open_on_network_error=True,
                max_sse_event_size=_LARGEST_EVENT_BYTES,
            ) as streams,
        ):
            yield streams


def _stdio(target: Stdio) -> Any:
    if not os.path.isdir(target.cwd):
        raise Unreachable(f'there is no folder {target.cwd}. Correct "cwd".')
    command = os.path.join(target.cwd, target.command) if os.sep in target.command else target.command
    if shutil.which(command, path=target.env.get("PATH")) is None:
        raise Unreachable(
            f"there is no program {target.command!r}. Install it, or give its full path. "
            'Its arguments go in "args".'
        )
    # Of the worker's environment, the SDK passes on only HOME, LOGNAME, PATH, SHELL, TERM and USER.
    args = ["-I", "-S", keeper.__file__, str(os.getpid()), redaction.__file__, command, *target.args]
    # The keeper is told only those of the worker's secrets that the server is given anyway.
    given = "\0".join([*target.args, *target.env.values()])
    secrets = [each for each in redaction.secrets_in(os.environ) if each in given]
    env = target.env | {keeper.SECRETS: json.dumps([*secrets, *redaction.secrets_in(target.env)])}
    parameters = StdioServerParameters(command=sys.executable, args=args, env=env, cwd=target.cwd)
    # A tool's module may replace sys.stderr with an object that a subprocess cannot write to.
    return stdio_client(parameters, errlog=sys.__stderr__ or sys.stderr)


async def _answers(client: Client) -> bool:
    try:
        with anyio.fail_after(_PROBE_SECONDS):
            if client.session.discover_result is None:
                await client.session.send_request(PingRequest(), EmptyResult)
            else:  # newer versions of the protocol have no ping
                await client.session.send_discover(client.protocol_version)
    except MCPError as error:
        return error.code == METHOD_NOT_FOUND and not isinstance(error, SessionNotFoundError)
    except Exception:
        return False
    return True
