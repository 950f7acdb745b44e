"""A real MCP server: on stdio, or on HTTP if it is given a listening socket's descriptor."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from mcp.server import Server
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError
from mcp.types import INVALID_PARAMS, CallToolResult, ListToolsResult, TextContent, ToolAnnotations
from pydantic import BaseModel

server = MCPServer("shop", log_level="CRITICAL")


class Surroundings(BaseModel):
    pid: int
    cwd: str
    env: dict[str, str]
    key: str


@server.tool()
def echo(text: str) -> str:
    """Say it back."""
    return text


@server.tool(name="shop.surroundings")
def surroundings(ctx: Context) -> Surroundings:
    key = ctx.request_context.meta["toolq/idempotency_key"]
    return Surroundings(pid=os.getpid(), cwd=os.getcwd(), env=dict(os.environ), key=key)


@server.tool(annotations=ToolAnnotations(destructive_hint=True, idempotent_hint=True))
def answer(texts: list[str], data: dict) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=text) for text in texts], structured_content=data)


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
def refund() -> str:
    raise MCPError(INVALID_PARAMS, "the receipt does not fit its schema")


@server.tool()
def picture():
    return ["A dot.", Image(data=b"\x89PNG", format="png")]


@server.tool()
def fail(on_purpose: bool) -> str:
    raise ToolError("no such order") if on_purpose else ConnectionError()


@server.tool()
async def linger(report: str, then_die: bool) -> str:
    """Starts children that are hard to end, and then dies or never returns."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sessions = [False, True] if sys.platform == "linux" else [False]
    children = [subprocess.Popen(["sleep", "120"], start_new_session=own).pid for own in sessions]
    Path(report).write_text(" ".join(map(str, [os.getpid(), *children])))
    if then_die:
        os._exit(1)
    time.sleep(120)
    return "too late"


def serve_http(descriptor, era):
    import socket

    import uvicorn
    from starlette.responses import Response

    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        headers, answer = dict(scope.get("headers", ())), app
        if scope["type"] == "http" and headers.get(b"authorization") != b"Bearer s3cret":
            answer = Response(status_code=401)
        elif era == "sessions" and headers.get(b"mcp-protocol-version", b"") >= b"2026":
            answer = Response(status_code=400)  # as a server of the older protocol does
        await answer(scope, receive, send)

    uvicorn.Server(uvicorn.Config(guarded, log_level="critical")).run([socket.socket(fileno=descriptor)])


async def list_without_end():
    async def same_page(ctx, params):
        return ListToolsResult(tools=[], next_cursor="again")

    endless = Server("shop", on_list_tools=same_page)
    async with stdio_server() as streams:
        await endless.run(*streams, endless.create_initialization_options())


if __name__ == "__main__" and "ENDLESS_LIST" in os.environ:
    asyncio.run(list_without_end())
elif __name__ == "__main__":
    serve_http(int(sys.argv[1]), sys.argv[2]) if sys.argv[1:] else server.run()
