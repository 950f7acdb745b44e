"""Takes the requests that bear a token, and bounds how many one user has open."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.routing import Match
from starlette.types import Receive, Scope, Send

from toolq.core.errors import Refused
from toolq.orchestrator.api.access import Caller, Gate, unauthorized
from toolq.orchestrator.api.routing import ApiRequest, NativeRoute
from toolq.orchestrator.api.service import Service
from toolq.store.queries.end_users import EndUser


@dataclass(slots=True)
class UserRequests:
    """One user's open requests on this orchestrator, by whichever tokens."""

    count: int = 0
    submitting: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Submissions take turns, so that each counts the jobs of those before it."""
    uploading: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Uploads take turns too, since each is held in memory."""


@dataclass(frozen=True, slots=True)
class TokenHolder:
    who: EndUser
    maker: Caller
    requests: UserRequests
    ends_at: float
    """When the token expires, by the event loop's clock."""

    @property
    def seconds_left(self) -> float:
        return max(0, self.ends_at - asyncio.get_running_loop().time())


def holder_of(request: ApiRequest) -> TokenHolder:
    holder: TokenHolder = request.scope["toolq.holder"]
    return holder


class TokenRoute(NativeRoute):
    """It stands before the route that has the same path, and lets requests with no token pass on to that."""

    harmless_names = ("_", "results")  # a token never gets results, whatever it asks

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        match, found = super().matches(scope)
        if match == Match.FULL and scope["app"].state.gate.bears_token(Headers(scope=scope)):
            return match, found
        return Match.NONE, {}

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        state = scope["app"].state
        token, maker = await state.gate.admit_token(Headers(scope=scope))
        who = EndUser(token.tenant, token.user, token.agent)
        seconds_left = token.expires_at - state.service.runtime.catalog.access.now()
        with _counted(state.service, state.user_requests, who) as requests:
            ends_at = asyncio.get_running_loop().time() + seconds_left
            scope["toolq.holder"] = TokenHolder(who, maker, requests, ends_at)
            await super().handle(scope, receive, send)

    async def admit(self, gate: Gate, request: ApiRequest) -> Caller:
        self.refuse_unknown_names(request)
        return holder_of(request).maker


class TokenOnlyRoute(TokenRoute):
    """No key's route stands behind it, so it tells a request with no token what it lacks."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return NativeRoute.matches(self, scope)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope["app"].state.gate.bears_token(Headers(scope=scope)):
            raise unauthorized("This route takes a browser token, and no key. POST /v1/tokens makes one.")
        await super().handle(scope, receive, send)


@contextmanager
def _counted(
    service: Service, user_requests: dict[tuple[str, str], UserRequests], who: EndUser
) -> Iterator[UserRequests]:
    requests = user_requests.setdefault((who.tenant, who.user), UserRequests())
    if requests.count >= (most := service.settings.max_user_requests):
        message = f"The user has TOOLQ_MAX_USER_REQUESTS ({most}) streams and requests open. Close some."
        raise Refused(429, "too_many_requests", message, {"retry-after": "5"})
    requests.count += 1
    try:
        yield requests
    finally:
        requests.count -= 1
        if not requests.count:
            del user_requests[who.tenant, who.user]
