"""The protocol, in its current revision and the older ones, as the SDK speaks it."""

from typing import Any

from fastapi import Response
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Message, Receive, Scope, Send

from toolq.core import jsontext
from toolq.orchestrator.api.mcp import listing, tools_call
from toolq.orchestrator.api.routing import ApiRequest


class Exchange(Response):
    """Answers one message. Each gets a server of its own, so no tenant's request can meet another's."""

    def __init__(self, request: ApiRequest, message: dict[str, Any]) -> None:
        super().__init__()
        params, self._arguments = message.get("params"), None
        if isinstance(params, dict) and isinstance(params.get("arguments"), dict):
            # The SDK's parser refuses a lone surrogate, and would hide that a number has been rounded.
            self._arguments = _well_formed(params["arguments"])
            message = message | {"params": params | {"arguments": self._arguments}}
        self._request, self._body = request, jsontext.dumps(message).encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread: list[Message] = [{"type": "http.request", "body": self._body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        most_bytes = max(len(self._body), self._request.service.settings.max_body_bytes)
        manager = StreamableHTTPSessionManager(
            await _server_for(self._request, self._arguments),
            stateless=True,
            max_request_body_size=most_bytes,
        )
        async with manager.run():
            await manager.handle_request(scope, receive_again, send)


def _well_formed(value: Any) -> Any:
    """Replace each lone surrogate, as in the arguments of a job's model."""
    if isinstance(value, dict):
        return {jsontext.well_formed(name): _well_formed(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_well_formed(item) for item in value]
    return jsontext.well_formed(value) if isinstance(value, str) else value


async def _server_for(request: ApiRequest, arguments: dict[str, Any] | None) -> Server[Any]:
    service, tenant = request.service, request.caller.tenant
    tools = await service.threads.call(lambda _: service.tools(tenant))

    async def list_tools(_: ServerRequestContext[Any], __: object) -> types.ListToolsResult:
        return await service.threads.call(lambda _: listing.list_tools(service, tenant))

    async def call_tool(
        context: ServerRequestContext[Any], asked: types.CallToolRequestParams
    ) -> types.CallToolResult:
        asked.arguments = arguments
        return await tools_call.answer(request, asked, context.session)

    return Server(
        "toolq",
        version=request.app.version,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        get_tool_input_schema=lambda name: tools[name].parameters if name in tools else None,
    )
