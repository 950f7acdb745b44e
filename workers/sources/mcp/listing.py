"""Asks each server of an MCP file for its tools."""

import asyncio
import hashlib
import re
import threading
from pathlib import Path
from typing import Any

import anyio
from mcp import types

from toolq.core.definition import Policy, ToolDefinition
from toolq.core.errors import SetupError
from toolq.schemas import schema_problem
from toolq.tools.options import (
    InvalidTool,
    check_caps,
    check_name,
    check_once_per,
    check_run_at,
    policy_from,
    suggestion,
)
from toolq.workers.sources.failures import describe, logger
from toolq.workers.sources.function import ProcessLoop
from toolq.workers.sources.mcp.config import Server, Stdio, read_servers
from toolq.workers.sources.mcp.connection import Connection, Unreachable
from toolq.workers.sources.mcp.tool import McpTool


def load_mcp_tools(path: Path) -> list[tuple[str, McpTool]]:
    """Each tool, with where it is from. The servers are stopped again: connections do not survive a fork."""
    servers = read_servers(path)
    threads = set(threading.enumerate())
    listings = asyncio.run(_list_all(servers))
    for thread in set(threading.enumerate()) - threads:  # asyncio's, which waited for the servers to end
        thread.join(timeout=1)

    loop = ProcessLoop()
    tools = []
    for server, listing in zip(servers, listings, strict=True):
        place = f"{path}: server {server.name!r}"
        if isinstance(listing, BaseException):
            reason = (
                listing if isinstance(listing, Unreachable) else f"it lists no tools ({describe(listing)})."
            )
            raise SetupError(f'{place}: {reason} To go on without it, set "disabled": true.')
        names = [listed.name for listed in listing]
        if not names:
            logger.warning("%s has no tools.", place)
        for name in server.tools:
            if name not in names:
                raise SetupError(
                    f"{place} has no tool {name!r} to set options for. {suggestion(name, names)}"
                )
        for name in server.included_tools:
            if name not in (*names, "*"):
                raise SetupError(f"{place} has no tool {name!r} to serve. {suggestion(name, names)}")
        connection = Connection(server)
        for listed in listing:
            try:
                if server.serves(listed.name):
                    tool = McpTool(_definition(server, listed), listed, connection, loop)
                    tools.append((f"{place}, tool {listed.name!r}", tool))
            except InvalidTool as error:
                raise SetupError(f"{place}: tool {listed.name!r}: {error}") from None
    return tools


async def _list_all(servers: list[Server]) -> list[list[types.Tool] | BaseException]:
    return await asyncio.gather(*map(_list, servers), return_exceptions=True)


async def _list(server: Server) -> list[types.Tool]:
    connection = Connection(server)
    try:
        client = await connection.client()
        with anyio.fail_after(server.startup_timeout):
            page = await client.list_tools()
            tools, cursors = list(page.tools), set()
            while page.next_cursor:
                if page.next_cursor in cursors:
                    raise Unreachable("its list of tools never ends, since it gives the same cursor again.")
                cursors.add(page.next_cursor)
                page = await client.list_tools(cursor=page.next_cursor)
                tools += page.tools
        return tools
    except TimeoutError:
        raise Unreachable(
            f'it did not list its tools within "startup_timeout" ({server.startup_timeout:g} s).'
        ) from None
    finally:
        await connection.close()


def _definition(server: Server, listed: types.Tool) -> ToolDefinition:
    own = server.tools.get(listed.name, {})
    options = options_with_hints(listed.annotations or types.ToolAnnotations(), server.options | own)
    if options.get("at_most_once") is True and "isolated" not in own:
        options["isolated"] = True  # the server's own setting is for its other tools
    if options.get("isolated") is False and isinstance(server.transport, Stdio):
        raise InvalidTool('"isolated": false is for a server with a "url". Remove it.')
    options.pop("disabled", None)
    name = options.pop("name", None) or _valid_name(server.prefix + listed.name)
    check_name(name)
    description = options.pop("description", None) or listed.description or listed.title or ""
    schema = {"type": "object", "properties": {}, **listed.input_schema}
    if problem := schema_problem(schema):
        raise InvalidTool(f'its schema is unusable: {problem} Set "disabled": true for it, under "tools".')
    definition = ToolDefinition(name, description.strip(), schema, policy_from(options))
    check_once_per(definition)
    check_run_at(definition)
    check_caps(definition)
    return definition


def options_with_hints(hints: types.ToolAnnotations, options: dict[str, Any]) -> dict[str, Any]:
    """The file's options, over those that the tool's annotations imply. A missing hint implies nothing."""
    retried = {"retries": Policy().retries}
    if options.get("read_only", hints.read_only_hint) or options.get("cache_ttl"):
        return {"read_only": True} | options
    if hints.idempotent_hint:
        return retried | options
    if hints.destructive_hint or False in (hints.read_only_hint, hints.idempotent_hint):
        return (retried if options.get("at_most_once") is False else {"at_most_once": True}) | options
    return options


def _valid_name(name: str) -> str:
    """MCP allows longer names and more characters than models do. A hash keeps cut names apart."""
    valid = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if len(valid) <= 64 and name.isascii():
        return valid
    return f"{valid[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
