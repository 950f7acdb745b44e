"""Who may ask for what."""

import hashlib
import hmac
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from toolq.core.errors import Refused
from toolq.network import is_loopback
from toolq.settings import SCOPES, ApiKey


@dataclass(frozen=True, slots=True)
class Caller:
    tenant: str
    scopes: frozenset[str]
    name: str
    """For the record of a decision that does not say who made it."""

    def require(self, scope: str) -> None:
        if scope not in self.scopes:
            raise Refused(403, "forbidden", f"This needs a key with the scope `{scope}`.")


class Gate:
    def __init__(self, keys: list[ApiKey]) -> None:
        # Hashes have one length, so that comparing them does not show a key's length either.
        self._callers = [
            (_hash(key.secret), Caller(key.tenant, key.scopes, f"{key.tenant} (key {number})"))
            for number, key in enumerate(keys, start=1)
        ]

    def caller(self, headers: Headers) -> Caller:
        if not self._callers:
            self.refuse_other_sites(headers)
            return Caller("default", SCOPES, "local")
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        given = _hash(secret.strip() if scheme.lower() == "bearer" else "")
        matches = [caller for known, caller in self._callers if hmac.compare_digest(known, given)]
        if not matches:
            message = "A key is needed, as `Authorization: Bearer KEY`."
            if secret.strip():
                message = "The key was refused. Send one of the server's, without its tenant and scopes."
            raise Refused(401, "unauthorized", message, {"www-authenticate": "Bearer"})
        return matches[0]

    def refuse_other_sites(self, headers: Headers) -> None:
        """With no keys, any page in the user's browser could otherwise drive the API on loopback.

        A page whose own name was pointed here is told by `Host`, and any other page by `Origin`.
        """
        if self._callers:
            return
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        try:
            local = is_loopback(urlsplit(f"//{host}").hostname or "") and "@" not in host
        except ValueError:
            local = False
        if not local:
            raise Refused(
                403,
                "forbidden_host",
                "With no TOOLQ_API_KEYS, the Host must be localhost or a loopback address.",
            )
        if origin is not None and origin.lower() not in (f"http://{host}".lower(), f"https://{host}".lower()):
            raise Refused(
                403, "forbidden_origin", "With no TOOLQ_API_KEYS, a request's Origin must be toolq's own."
            )


def _hash(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()
