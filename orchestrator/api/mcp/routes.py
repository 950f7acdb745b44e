"""What a request passes before the SDK sees it: the key, the limits on its body, and its origin."""

import asyncio
from collections.abc import Callable
from typing import Any, Self

from fastapi import Response
from pydantic import RootModel, ValidationInfo, model_validator

from toolq.orchestrator.api.parsing import check_reread_fields
from toolq.orchestrator.api.routing import ApiRequest, needs, new_router

router = new_router("MCP", prefix="")


class McpMessage(RootModel[dict[str, Any]]):
    """One JSON-RPC request or notification."""

    @model_validator(mode="after")
    def _within_the_limit_on_arguments(self, info: ValidationInfo) -> Self:
        """The SDK parses it again on the event loop, so it is given nothing that no call could take."""
        if info.context:
            check_reread_fields({"the message": self.root}, info.context)
        return self


@router.post("/mcp", openapi_extra=needs("submit"))
async def mcp(request: ApiRequest, body: McpMessage) -> Response:
    """The tenant's tools over MCP's streamable HTTP, with no sessions."""
    request.app.state.gate.refuse_other_origins(request.headers)  # MCP asks this even where there are keys
    exchange = await asyncio.to_thread(_import_exchange)
    return exchange(request, body.root)


def _import_exchange() -> Callable[[ApiRequest, dict[str, Any]], Response]:
    """The SDK costs time and memory that an orchestrator with no MCP client need not spend."""
    from toolq.orchestrator.api.mcp.server import Exchange

    return Exchange
