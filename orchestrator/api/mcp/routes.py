"""What a request passes before the SDK sees it: the key, the limits on its body, and its origin."""

import asyncio
from collections.abc import Callable
from typing import Any, Self
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from pydantic import RootModel, ValidationInfo, model_validator

from toolq.core.errors import Refused, not_found
from toolq.orchestrator.admission.limits import check_reread_fields
from toolq.orchestrator.api.access import Caller, Gate
from toolq.orchestrator.api.routing import ApiRequest, GuardedRoute, needs, new_router, reply

_METADATA = "/.well-known/oauth-protected-resource"


class _McpRoute(GuardedRoute):
    async def admit(self, gate: Gate, request: ApiRequest) -> Caller:
        """With OIDC, a 401 tells the client where to learn how to sign in."""
        try:
            return await super().admit(gate, request)
        except Refused as refused:
            if refused.status != 401 or gate.issuer is None:
                raise
            challenge = f'Bearer resource_metadata="{_origin(request)}{_METADATA}/mcp"'
            raise Refused(401, refused.code, refused.message, {"www-authenticate": challenge}) from None


router, _guarded = APIRouter(), new_router("MCP", prefix="", route_class=_McpRoute)


class McpMessage(RootModel[dict[str, Any]]):
    """One JSON-RPC request or notification."""

    @model_validator(mode="after")
    def _within_the_limit_on_arguments(self, info: ValidationInfo) -> Self:
        """The SDK parses it again on the event loop, so it is given nothing that no call could take."""
        if info.context:
            check_reread_fields({"the message": self.root}, info.context)
        return self


@_guarded.post("/mcp", openapi_extra=needs("submit"))
async def mcp(request: ApiRequest, body: McpMessage) -> Response:
    """The tenant's tools over MCP's streamable HTTP, with no sessions."""
    request.app.state.gate.refuse_other_origins(request.headers)  # MCP asks this even where there are keys
    exchange = await asyncio.to_thread(_import_exchange)
    return exchange(request, body.root)


@router.get(_METADATA, include_in_schema=False)
@router.get(f"{_METADATA}/mcp", include_in_schema=False)
async def describe_resource(request: Request) -> Response:
    """The protected-resource metadata of RFC 9728."""
    if (issuer := request.app.state.gate.issuer) is None:
        raise not_found("OIDC issuer", "TOOLQ_OIDC_ISSUER")
    about = {"resource": f"{_origin(request)}/mcp", "resource_name": "toolq"}
    return reply(about | {"authorization_servers": [issuer.url], "bearer_methods_supported": ["header"]})


router.include_router(_guarded)


def _origin(request: Request) -> str:
    """The address as the client wrote it. Its headers need no trust, since only that client is told."""
    secure = request.headers.get("x-forwarded-proto", request.url.scheme).startswith("https")
    return f"{'https' if secure else 'http'}://{quote(request.url.netloc, safe=':[]')}"


def _import_exchange() -> Callable[[ApiRequest, dict[str, Any]], Response]:
    """The SDK costs time and memory that an orchestrator with no MCP client need not spend."""
    from toolq.orchestrator.api.mcp.server import Exchange

    return Exchange
