"""Keeps a connection open until the body of a refused request has arrived.

Closing a socket that has unread data resets it, and a client that is still sending then loses the reply.
"""

import asyncio
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_PATIENCE_SECONDS = 30


class Lingering:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A client that expects a 100 sends no body once it has the refusal.
        more_body = scope["method"] != "GET" and all(name != b"expect" for name, _ in scope["headers"])

        async def receive_body() -> Message:
            nonlocal more_body
            message = await receive()
            more_body = message.get("more_body", False)
            return message

        async def send_and_linger(message: Message) -> None:
            if more_body and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PATIENCE_SECONDS):
                        while more_body:
                            await receive_body()
                message = {"type": "http.response.body"}
            await send(message)

        await self._app(scope, *((receive_body, send_and_linger) if more_body else (receive, send)))
