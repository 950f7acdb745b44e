"""The OpenID Connect issuer whose tokens the API takes in place of keys."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Any

import httpx2
import jwt

from toolq.core.errors import Refused
from toolq.settings import check_secure_address

log = logging.getLogger("toolq.api")

# Only public-key algorithms, so that nothing which the issuer publishes can sign a token.
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_KEYS_LIFETIME = 300
_BETWEEN_FETCHES = 1
_REQUEST_SECONDS = 5
_CLOCK_SKEW = 60


class Issuer:
    def __init__(self, url: str, audience: str) -> None:
        self.url, self._audience = url, audience
        self._configuration: dict[str, Any] = {}
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched_at = self._tried_at = float("-inf")
        self._fetching = asyncio.Lock()

    async def claims_of(self, token: str) -> dict[str, Any]:
        """Raises `jwt.PyJWTError` unless the issuer made the token for this audience, and it is current."""
        key_id = jwt.get_unverified_header(token).get("kid")
        if self._is_stale or key_id not in self._keys:
            await self._fetch()
        if key_id not in self._keys:
            raise jwt.InvalidTokenError("The issuer has no such signing key")
        claims = jwt.decode(
            token,
            self._keys[key_id],
            _ALGORITHMS,
            audience=self._audience,
            issuer=self._configuration["issuer"],
            leeway=_CLOCK_SKEW,
            options={"require": ["exp", "sub"]},
        )
        # The leeway is meant for a token that has only just been made, and must not lengthen its life.
        if float(claims["exp"]) <= time.time():
            raise jwt.ExpiredSignatureError("Signature has expired")
        return claims

    async def configuration(self) -> dict[str, Any]:
        if self._is_stale:
            await self._fetch()
        return self._configuration

    async def redeem(self, grant: dict[str, str]) -> str:
        """Exchange a sign-in's code for whichever of the issuer's tokens is meant for this audience."""
        endpoint = (await self.configuration()).get("token_endpoint", "")
        try:
            async with httpx2.AsyncClient(timeout=_REQUEST_SECONDS) as client:
                reply = await client.post(check_secure_address(endpoint), data=grant)
            tokens = dict(reply.json())
        except (httpx2.HTTPError, ValueError, TypeError):
            raise _unavailable() from None
        for kind in ("access_token", "id_token"):
            with suppress(jwt.PyJWTError):
                await self.claims_of(token := str(tokens.get(kind)))
                return token
        if reply.is_success:
            raise Refused(401, "unauthorized", "The issuer gave no token for TOOLQ_OIDC_AUDIENCE.")
        message = f"The issuer refused the sign-in: {str(tokens.get('error'))[:100]}."
        raise Refused(401, "unauthorized", message)

    @property
    def _is_stale(self) -> bool:
        return time.monotonic() - self._fetched_at > _KEYS_LIFETIME

    async def _fetch(self) -> None:
        """Read the keys anew. Requests share a fetch, so made-up key ids cannot flood the issuer.

        PyJWKClient is not used, because while it waits for an issuer it also blocks tokens with known keys.
        """
        asked_at = time.monotonic()
        async with self._fetching:
            if self._tried_at < asked_at:
                await asyncio.sleep(max(0, self._tried_at + _BETWEEN_FETCHES - time.monotonic()))
                try:
                    async with asyncio.timeout(_REQUEST_SECONDS):
                        await self._read_keys()
                    self._fetched_at = time.monotonic()
                except Exception as error:  # whatever the issuer sent, the answer is to admit nobody
                    log.warning("Could not read the keys of TOOLQ_OIDC_ISSUER: %r", error)
                self._tried_at = time.monotonic()
        if self._fetched_at < asked_at:
            raise _unavailable()

    async def _read_keys(self) -> None:
        base = self.url.rstrip("/")
        async with httpx2.AsyncClient() as client:
            found = (await client.get(f"{base}/.well-known/openid-configuration")).raise_for_status().json()
            if found["issuer"].rstrip("/") != base:
                raise ValueError(f"It calls itself {found['issuer']}.")
            published = (await client.get(check_secure_address(found["jwks_uri"]))).raise_for_status().json()
        keys = [key for key in jwt.PyJWKSet.from_dict(published).keys if key.public_key_use in ("sig", None)]
        self._configuration, self._keys = found, {key.key_id: key for key in keys}
        if len(keys) == 1:  # its tokens then need not name it
            self._keys[None] = keys[0]


def _unavailable() -> Refused:
    message = "The OIDC issuer is away, so the token cannot be checked. Try again shortly."
    return Refused(503, "issuer_unavailable", message, {"retry-after": "1"})
