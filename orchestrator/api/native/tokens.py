"""The route that makes browser tokens."""

from typing import Annotated

from fastapi import Response
from pydantic import Field

from toolq import models
from toolq.core.errors import Refused
from toolq.orchestrator import views
from toolq.orchestrator.admission.bodies import Body, Label, Seconds
from toolq.orchestrator.admission.draft import JobDraft
from toolq.orchestrator.api.routing import ApiRequest, needs, new_router, reply
from toolq.orchestrator.api.tokens import Token

router = new_router("tokens")


class TokenRequest(Body):
    user: Annotated[Label, Field(examples=["customer-1042"])]
    """The end user whom it stands for."""
    agent: Annotated[Label, Field(examples=["support"])]
    """The one agent that it can talk to."""
    ttl: Seconds = 900
    """Seconds until it ends."""


@router.post("/tokens", status_code=201, response_model=models.Token, openapi_extra=needs("submit"))
async def create_token(request: ApiRequest, body: TokenRequest) -> Response:
    """A bearer token with which one end user's page talks to one agent. It ends with your key."""
    service, caller = request.service, request.caller
    if body.ttl > (most := service.settings.max_token_seconds):
        raise Refused(422, "invalid_request", f"ttl: at most TOOLQ_MAX_TOKEN_SECONDS ({most:g}).")
    specs_for = service.runtime.admission.specs_for
    await service.threads.call(
        lambda _: specs_for(JobDraft(agent=body.agent), caller.tenant).agent(body.agent)
    )
    # With an older copy, a token for a user who was erased a moment ago would have ended already.
    await service.threads.call(lambda _: service.runtime.catalog.refresh_access(0))
    access, key_id = service.runtime.catalog.access, request.app.state.gate.key_id(caller.digest)
    expires_at = min(access.now() + body.ttl, caller.expires_at)
    token = Token(caller.tenant, body.user, body.agent, key_id, expires_at, access.version or 0)
    made = {"token": token.signed(access), "expires_at": views.moment(token.expires_at)}
    return reply(made, 201, {"cache-control": "no-store"})
