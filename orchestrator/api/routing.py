"""What every `/v1` route does first: check the key, and read the body within the limits."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from difflib import get_close_matches
from functools import partial
from typing import Any, get_type_hints

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from toolq.core import jsontext
from toolq.core.errors import Refused
from toolq.models import ErrorReply
from toolq.orchestrator.api.access import Caller, Gate, unauthorized
from toolq.orchestrator.api.parsing import parse_body
from toolq.orchestrator.api.sending import Stream
from toolq.orchestrator.api.service import Service
from toolq.store.fleet.registry import Fleet

_LARGE_BODY_BYTES = 32 * 1024
# One thread, so that large bodies wait for each other and no other request waits for them.
_large_bodies = ThreadPoolExecutor(1, "bodies")


class ApiRequest(Request):
    """FastAPI asks it for a body, and gets the model that has already been validated."""

    caller: Caller
    service: Service
    sent: Any
    """The body as plain data."""
    label: str
    """The content type that the client gave its body."""
    is_small: bool
    """Whether its body is small enough to be worked on in the event loop."""
    _validated: BaseModel

    async def offered(self) -> Fleet:
        """The tools and agents that exist for the caller's tenant at this moment."""
        catalog = self.service.runtime.catalog
        return catalog.offered_to(
            self.caller.tenant, await self.service.threads.call(lambda _: catalog.refresh())
        )

    async def read_body(self, model: type[BaseModel]) -> None:
        body, settings = await self._receive_body(), self.service.settings
        self.is_small = len(body) < _LARGE_BODY_BYTES
        if self.is_small:
            self.sent, self._validated = parse_body(body, model, settings)
        else:
            self.sent, self._validated = await asyncio.wrap_future(
                _large_bodies.submit(parse_body, body, model, settings)
            )

    async def body(self) -> bytes:
        return b"{}"  # FastAPI only looks at whether there is one

    async def json(self) -> BaseModel:
        return self._validated

    async def _receive_body(self) -> bytearray:
        most, body = self.service.settings.max_body_bytes, bytearray()
        too_large = Refused(413, "body_too_large", f"The body is over TOOLQ_MAX_BODY_BYTES ({most:,}).")
        async for chunk in self.chunks(most, too_large):
            body += chunk
        return body

    async def chunks(self, most: int, too_large: Refused) -> AsyncGenerator[bytes]:
        if int(self.headers.get("content-length", 0)) > most:
            raise too_large
        try:
            async for chunk in self.stream():
                if (most := most - len(chunk)) < 0:
                    raise too_large
                yield chunk
        except ClientDisconnect:
            raise Refused(400, "invalid_json", "The body was cut off.") from None


class GuardedRoute(APIRoute):
    """An endpoint that takes a body names that parameter `body`."""

    async def admit(self, gate: Gate, request: ApiRequest) -> Caller:
        return await gate.admit(request.headers)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, scope = super().get_route_handler(), (self.openapi_extra or {}).get("x-scope")
        model = get_type_hints(self.endpoint).get("body")

        async def guarded(plain: Request) -> Response:
            # A body is JSON whatever its label says: `curl -d` calls it a form.
            label = plain.headers.get("content-type", "")
            others = [(name, value) for name, value in plain.scope["headers"] if name != b"content-type"]
            plain.scope["headers"] = [*others, (b"content-type", b"application/json")]
            request, state = ApiRequest(plain.scope, plain.receive), plain.app.state
            request.label = label
            request.service, request.caller = state.service, await self.admit(state.gate, request)
            if scope:
                state.gate.require(request.caller, scope)
            if model:
                await request.read_body(model)
            response = await _finding_committed_jobs(handle, request)
            is_admitted = partial(state.gate.still_admits, request.caller)
            if request.method == "GET" and not is_admitted():
                raise unauthorized("The key was revoked, or the token expired, while this request waited.")
            if isinstance(response, Stream) and "content-length" not in response.headers:
                response.may_go_on = is_admitted
            return response

        return guarded


async def _finding_committed_jobs(
    handle: Callable[[Request], Coroutine[Any, Any, Response]], request: ApiRequest
) -> Response:
    """An id from `within=` works from its commit on, even if no orchestrator has admitted its job yet."""
    try:
        return await handle(request)
    except Refused as refused:
        service, given = request.service, request.path_params.get("job_id", "")
        if refused.status != 404 or not (given.isascii() and given.isidentifier()):
            raise
        job_id = await service.threads.call(lambda _: service.committed.job_id_for(given))
        request.path_params["job_id"] = job_id
        try:
            return await handle(request)
        except Refused as again:
            raise refused if again.status == 404 else again from None


class NativeRoute(GuardedRoute):
    """Refuses a query name that it does not know, because a filter that is ignored gives a wrong list."""

    harmless_names: tuple[str, ...] = ("_",)  # browsers' libraries add this one to get past caches

    async def admit(self, gate: Gate, request: ApiRequest) -> Caller:
        caller = await super().admit(gate, request)
        self.refuse_unknown_names(request)
        return caller

    def refuse_unknown_names(self, request: Request) -> None:
        known = [parameter.alias for parameter in self.dependant.query_params]
        for name in request.query_params:
            if name not in known and name not in self.harmless_names:
                meant = get_close_matches(name[:50].lower(), known, n=1, cutoff=0.65)
                hint = f"Did you mean `{meant[0]}`?" if meant else f"It takes {', '.join(known) or 'none'}."
                message = f"{name[:50]}: this route has no such query parameter. {hint}"
                raise Refused(422, "invalid_request", message)


def new_router(tag: str, prefix: str = "/v1", route_class: type[GuardedRoute] = NativeRoute) -> APIRouter:
    errors: dict[int | str, dict[str, Any]] = {
        "4XX": {"model": ErrorReply, "description": "The request was refused, and changed nothing."},
        503: {"model": ErrorReply, "description": "The database is away."},
    }
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=route_class,
        responses=errors,
        generate_unique_id_function=operation_id,
    )


def operation_id(route: APIRoute) -> str:
    return route.name


def needs(scope: str) -> dict[str, Any]:
    """For `openapi_extra`, which both enforces the scope and documents it."""
    return {"x-scope": scope}


def reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Views are plain data in the shape of their models, so they are not validated a second time."""
    return Response(jsontext.dumps(content), status, headers, "application/json")
