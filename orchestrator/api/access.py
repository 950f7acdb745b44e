"""Who may ask for what."""

import math
import time
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

import jwt
from starlette.datastructures import Headers

from toolq.core.decider import Decider
from toolq.core.errors import Refused
from toolq.network import is_loopback
from toolq.orchestrator.api import tokens
from toolq.orchestrator.api.oidc import Issuer
from toolq.orchestrator.api.tokens import Token
from toolq.orchestrator.runtime import Runtime
from toolq.settings import SCOPES, TENANT_NAME
from toolq.store.access import keys

# Seconds. The sweeper keeps the copy of the keys younger than the first. The second is for a key that it
# lacks, which may have just been made.
_USUAL_AGE, _AGE_FOR_NEW_KEY = 3, 0.05


@dataclass(frozen=True, slots=True)
class Caller:
    tenant: str
    scopes: frozenset[str]
    name: str
    """What its decisions record as their `key`."""
    digest: str = field(default="", repr=False)
    person: str | None = None
    """A stored key's name, or an OIDC token's subject."""
    roles: frozenset[str] = frozenset()
    expires_at: float = math.inf
    token: Token | None = None
    """The browser token that the request bears, if this is only the key that made it."""

    def decider(self, by: str | None = None, roles: list[str] | None = None) -> Decider:
        """With `vouch`, the request's `by` is the person. From any other caller it is only a note."""
        if roles:
            self.require("vouch")
            if by is None:
                raise Refused(422, "invalid_request", "roles: name the person who has them in `by`.")
        if by is not None and "vouch" in self.scopes:
            return Decider(self.name, by, frozenset(roles or ()))
        return Decider(self.name, self.person, self.roles, by)

    def require(self, scope: str) -> None:
        if scope not in self.scopes:
            raise Refused(403, "forbidden", f"This needs a key with the scope `{scope}`.")


_LOCAL = Caller("default", SCOPES, "local")
_OIDC = "oidc"


class Gate:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._catalog = runtime, runtime.catalog
        # Keys are looked up by their hashes, so the time that it takes says nothing about one.
        self._from_settings = {
            (digest := keys.digest_of(key.secret)): Caller(
                key.tenant, key.scopes, f"{key.tenant} (key {number})", digest
            )
            for number, key in enumerate(runtime.settings.keys, start=1)
        }
        self._digests: dict[str, str] = {}
        self._digests_version: int | None = None
        issuer, audience = runtime.settings.oidc_issuer, runtime.settings.oidc_audience
        self.issuer = Issuer(issuer, audience) if issuer and audience else None

    @property
    def needs_key(self) -> bool:
        return bool(self._from_settings or self.issuer) or self._catalog.access.has_made_keys

    @property
    def has_several_tenants(self) -> bool:
        tenants = {caller.tenant for caller in self._from_settings.values()}
        tenants |= self._catalog.access.key_tenants | ({"default"} if self.issuer else set())
        return len(tenants) > 1 or self._runtime.settings.oidc_tenant_claim is not None

    def sees_deployment(self, caller: Caller) -> bool:
        """Whether the caller may read what all tenants share."""
        return "operate" in caller.scopes or not self.has_several_tenants

    def require(self, caller: Caller, scope: str) -> None:
        """A lone tenant's `admin` may `operate`, since it can harm no other tenant."""
        if scope == "operate" and scope not in caller.scopes and not self.has_several_tenants:
            scope = "admin"
        caller.require(scope)

    async def admit(self, headers: Headers) -> Caller:
        """The request's key. A browser token is refused, so that every route is closed to one."""
        if self.bears_token(headers):
            await self.admit_token(headers)
            raise Refused(403, "forbidden", "A browser token cannot do this.")
        secret = _bearer(headers)
        digest, was_made = keys.digest_of(secret), secret.startswith(keys.PREFIX)
        await self._keep_fresh(_USUAL_AGE)
        if was_made and not self._caller_of(digest):
            await self._keep_fresh(_AGE_FOR_NEW_KEY)
        if not self.needs_key and not was_made:
            self.refuse_other_sites(headers)
            return _LOCAL
        if caller := self._caller_of(digest):
            return caller
        if self.issuer and secret.count(".") == 2:
            return await self._admit_person(self.issuer, secret)
        if headers.get("authorization", "").partition(" ")[2].strip():
            raise unauthorized(
                "The key was refused. Send one that is not revoked, without its tenant and scopes."
            )
        raise unauthorized("A key is needed, as `Authorization: Bearer KEY`.")

    def still_admits(self, caller: Caller) -> bool:
        """For a reply that comes long after its request."""
        if caller.token:
            return self._maker_of(caller.token) is not None
        if caller.digest.startswith(_OIDC):
            return time.time() < caller.expires_at
        return self._caller_of(caller.digest) is not None

    def bears_token(self, headers: Headers) -> bool:
        secret = _bearer(headers)
        return secret.startswith(tokens.PREFIX) and keys.digest_of(secret) not in self._from_settings

    async def admit_token(self, headers: Headers, age: float = _USUAL_AGE) -> tuple[Token, Caller]:
        """The request's token, and the key that made it, by a copy of the keys no older than `age`."""
        await self._keep_fresh(age)
        token = Token.verified(_bearer(headers), self._catalog.access)
        if token and token.expires_at > self._catalog.access.now():
            if not self._maker_of(token):
                await self._keep_fresh(_AGE_FOR_NEW_KEY)
            if maker := self._maker_of(token):
                return token, replace(maker, token=token)
        raise unauthorized("The token has ended, or is not one of this server's. Get another.")

    def key_id(self, digest: str) -> str:
        """All OIDC callers share one id. A browser token of theirs ends by its own time."""
        return self._catalog.access.sign(f"key {_OIDC if digest.startswith(_OIDC) else digest}")[:32]

    def refuse_other_sites(self, headers: Headers) -> None:
        """With no keys, any page in the user's browser could otherwise drive the API on loopback.

        A page whose own name was pointed here is told by `Host`, and any other page by `Origin`.
        """
        if self.needs_key:
            return
        host = headers.get("host", "localhost")
        try:
            local = is_loopback(urlsplit(f"//{host}").hostname or "") and "@" not in host
        except ValueError:
            local = False
        if not local:
            raise Refused(
                403, "forbidden_host", "With no keys, the Host must be localhost or a loopback address."
            )
        self.refuse_other_origins(headers)

    def refuse_other_origins(self, headers: Headers) -> None:
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        allowed = {f"http://{host}".lower(), f"https://{host}".lower(), *self._runtime.settings.origins}
        if origin is not None and origin.lower() not in allowed - {"*"}:
            message = "The request's Origin must be toolq's own, or named in TOOLQ_CORS_ORIGINS."
            raise Refused(403, "forbidden_origin", message)

    async def _admit_person(self, issuer: Issuer, token: str) -> Caller:
        try:
            claims = await issuer.claims_of(token)
        except jwt.PyJWTError as error:
            raise unauthorized(f"The OIDC token was refused: {str(error)[:200].rstrip('.')}.") from None
        listed, subject = claims.get("groups"), claims["sub"]
        groups = {g for g in (listed if isinstance(listed, list) else [listed]) if isinstance(g, str)}
        scopes = frozenset(scope for scope in SCOPES if f"toolq:{scope}" in groups)
        if not scopes and "toolq:read" not in groups:
            message = "The token's `groups` name no scope. Add its user to a group such as `toolq:read`."
            raise Refused(403, "forbidden", message)
        if not (0 < len(subject) <= 255 and subject.isprintable()):
            raise unauthorized("The OIDC token was refused: its `sub` names nobody.")
        claim = self._runtime.settings.oidc_tenant_claim
        tenant = claims.get(claim) if claim else "default"
        if not (isinstance(tenant, str) and TENANT_NAME.fullmatch(tenant)):
            raise Refused(403, "forbidden", f"The token's claim `{claim}` names no tenant.")
        digest = f"{_OIDC} {keys.digest_of(f'{tenant} {subject}')}"
        return Caller(tenant, scopes, _OIDC, digest, subject, frozenset(groups), float(claims["exp"]))

    def _caller_of(self, digest: str) -> Caller | None:
        if digest == _LOCAL.digest:
            return None if self.needs_key else _LOCAL
        if key := self._catalog.access.keys.get(digest):
            return Caller(key.tenant, key.scopes, key.name, digest, key.name, key.roles)
        return self._from_settings.get(digest)

    def _maker_of(self, token: Token) -> Caller | None:
        if token.is_erased(self._catalog.access):
            return None
        if self.issuer and token.key_id == self.key_id(_OIDC):
            return Caller(token.tenant, frozenset({"submit"}), _OIDC, _OIDC)
        if self._digests_version != (access := self._catalog.access).version:
            digests = (_LOCAL.digest, *self._from_settings, *access.keys)
            self._digests, self._digests_version = {self.key_id(d): d for d in digests}, access.version
        maker = self._caller_of(self._digests[token.key_id]) if token.key_id in self._digests else None
        return maker if maker and maker.tenant == token.tenant and "submit" in maker.scopes else None

    async def _keep_fresh(self, age: float) -> None:
        if self._catalog.access_age > age:
            await self._runtime.for_api.call(lambda _: self._catalog.refresh_access(age))


def unauthorized(message: str) -> Refused:
    return Refused(401, "unauthorized", message, {"www-authenticate": "Bearer"})


def _bearer(headers: Headers) -> str:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""
