"""The console's sign-in at the OIDC issuer: the authorization code flow, with PKCE and no client secret.

The page redeems its code through here, so that it talks to toolq alone and the issuer needs no CORS.
"""

from typing import Annotated

from fastapi import APIRouter, Header, Request, Response

from toolq.core.errors import not_found
from toolq.orchestrator.api.oidc import Issuer
from toolq.orchestrator.api.routing import reply

router = APIRouter(include_in_schema=False)

# Headers keep the code out of addresses, and spare an open route the reading of a body.
Given = Annotated[str, Header(max_length=4096)]


@router.get("/sign-in")
async def describe_sign_in(request: Request) -> Response:
    """Where to send the browser, and with what query. Null if the console takes only keys."""
    settings = request.app.state.service.settings
    if settings.oidc_client_id is None:
        return reply(None)
    found = await request.app.state.gate.issuer.configuration()
    scopes = [
        "openid",
        *(name for name in ("profile", "groups") if name in found.get("scopes_supported", ())),
    ]
    query = {
        "client_id": settings.oidc_client_id,
        "audience": settings.oidc_audience,
        "scope": " ".join(scopes),
    }
    return reply({"url": found.get("authorization_endpoint"), "query": query})


@router.post("/sign-in")
async def redeem_code(request: Request, code: Given, code_verifier: Given, redirect_uri: Given) -> Response:
    if (client_id := request.app.state.service.settings.oidc_client_id) is None:
        raise not_found("OIDC client", "TOOLQ_OIDC_CLIENT_ID")
    issuer: Issuer = request.app.state.gate.issuer
    grant = {"code": code, "code_verifier": code_verifier, "redirect_uri": redirect_uri}
    token = await issuer.redeem(grant | {"grant_type": "authorization_code", "client_id": client_id})
    return reply({"token": token}, headers={"cache-control": "no-store"})
