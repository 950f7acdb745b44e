"""A browser token: signed claims, so that making and checking one stores and reads nothing."""

import base64
import hmac
import json
from dataclasses import astuple, dataclass
from typing import Self

from toolq.store.access.snapshot import Access
from toolq.store.conversations.writers import writer_of

PREFIX = "tqt_"


@dataclass(frozen=True, slots=True)
class Token:
    tenant: str
    user: str
    agent: str
    key_id: str
    """Of the key that made it. Without the deployment's secret it says nothing about that key."""
    expires_at: float
    access_version: int = 0
    """The version of the keys and erased users when it was made."""

    def is_erased(self, access: Access) -> bool:
        erasure = access.erased.get(writer_of(self.tenant, self.user)) if access.erased else None
        return erasure is not None and erasure.version > self.access_version

    def signed(self, access: Access) -> str:
        claims = PREFIX + base64.urlsafe_b64encode(json.dumps(astuple(self)).encode()).decode()
        return f"{claims}.{access.sign(claims)}"

    @classmethod
    def verified(cls, text: str, access: Access) -> Self | None:
        claims, _, signature = text.partition(".")
        if not claims.startswith(PREFIX) or not hmac.compare_digest(
            signature.encode(), access.sign(claims).encode()
        ):
            return None
        return cls(*json.loads(base64.urlsafe_b64decode(claims.removeprefix(PREFIX))))
