"""What a request passes before the SDK sees it: the key, the limits on its body, and its origin."""

import asyncio
from collections.abc import Callable
from typing import Any, Self

from fastapi import Response
from pydantic import RootModel, ValidationInfo, model_validator

from toolq.core.errors import Refused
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
    _refuse_other_origins(request)
    exchange = await asyncio.to_thread(_import_exchange)
    return exchange(request, body.root)


def _refuse_other_origins(request: ApiRequest) -> None:
    """The protocol asks this of every server. With no keys, the gate has checked `Host` as well."""
    host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
    if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
        raise Refused(403, "forbidden_origin", "A request to /mcp must have toolq's own Origin, or none.")


def _import_exchange() -> Callable[[ApiRequest, dict[str, Any]], Response]:
    """The SDK costs time and memory that an orchestrator with no MCP client need not spend."""
    from toolq.orchestrator.api.mcp.server import Exchange

    return Exchange
