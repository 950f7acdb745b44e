"""What every `/v1` route does first: check the key, and read the body within the limits."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from toolq.core import jsontext
from toolq.core.errors import Refused
from toolq.models import ErrorReply
from toolq.orchestrator.api.access import Caller
from toolq.orchestrator.api.service import Service


class ApiRequest(Request):
    caller: Caller
    service: Service
    _json: Any

    async def read_json(self) -> None:
        """Whatever the content type says: `curl -d` calls JSON a form."""
        settings = self.service.settings
        too_large = Refused(
            413, "body_too_large", f"The body is over TOOLQ_MAX_BODY_BYTES ({settings.max_body_bytes:,})."
        )
        if int(self.headers.get("content-length", 0)) > settings.max_body_bytes:
            raise too_large
        body = bytearray()
        try:
            async for chunk in self.stream():
                body += chunk
                if len(body) > settings.max_body_bytes:
                    raise too_large
        except ClientDisconnect:
            raise Refused(400, "invalid_json", "The body was cut off.") from None
        self._json = _parse(body, settings.max_nesting) if body.strip() else {}
        # FastAPI only looks at whether there is a body and at its type, and then takes `_json`.
        self._body = b"{}"
        others = [(name, value) for name, value in self.scope["headers"] if name != b"content-type"]
        self.scope["headers"] = [*others, (b"content-type", b"application/json")]
        del self._headers


class GuardedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, scope = super().get_route_handler(), (self.openapi_extra or {}).get("x-scope")

        async def guarded(plain: Request) -> Response:
            request, state = ApiRequest(plain.scope, plain.receive), plain.app.state
            request.service, request.caller = state.service, state.gate.caller(request.headers)
            if scope:
                request.caller.require(scope)
            if self.body_field:
                await request.read_json()
            return await handle(request)

        return guarded


def new_router(tag: str) -> APIRouter:
    errors: dict[int | str, dict[str, Any]] = {
        "4XX": {"model": ErrorReply, "description": "The request was refused, and changed nothing."},
        503: {"model": ErrorReply, "description": "The database is away."},
    }
    return APIRouter(prefix="/v1", tags=[tag], route_class=GuardedRoute, responses=errors)


def needs(scope: str) -> dict[str, Any]:
    """For `openapi_extra`, which both enforces the scope and documents it."""
    return {"x-scope": scope}


def reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Views are plain data in the shape of their models, so they are not validated a second time."""
    return Response(jsontext.dumps(content), status, headers, "application/json")


def page(items: list[Any], limit: int, cursor: Callable[[Any], Any], view: Callable[[Any], Any]) -> Response:
    """`items` has one more than the limit if there is a next page."""
    return reply(
        {
            "data": [view(item) for item in items[:limit]],
            "next": str(cursor(items[limit - 1])) if items[limit:] else None,
        }
    )


def _parse(body: bytearray, max_nesting: int) -> Any:
    too_deep = Refused(422, "too_deep", f"The body is nested deeper than TOOLQ_MAX_NESTING ({max_nesting}).")
    try:
        value = jsontext.parse(body)
    except RecursionError:
        raise too_deep from None
    except UnicodeDecodeError:
        raise Refused(400, "invalid_json", "The body is not UTF-8 text. Send JSON in UTF-8.") from None
    except ValueError as error:
        raise Refused(400, "invalid_json", f"The body is not valid JSON: {str(error)[:200]}.") from None
    if body.count(b"{") + body.count(b"[") > max_nesting and jsontext.deeper_than(value, max_nesting):
        raise too_deep
    return value
