"""API keys. A revoked key keeps its row, which is why the API goes on needing one."""

import hashlib
import secrets
from collections.abc import Iterable

from sqlalchemy import select, update

from toolq.database.sql import Arg, Now, Sql, insert_into
from toolq.store import audit
from toolq.store.access.changes import begin_change
from toolq.store.engine.tables import keys
from toolq.store.engine.transaction import Transaction

PREFIX = "tqk_"

ALL = Sql(select(keys).order_by(keys.c.tenant, keys.c.name, keys.c.created_at))
ANY = Sql(select(keys.c.name).limit(1))
_in_use = (keys.c.name == Arg("name"), keys.c.revoked_at.is_(None))
_IN_USE = Sql(select(keys.c.name).where(*_in_use))
_NAMED = Sql(select(keys.c.tenant, keys.c.revoked_at).where(keys.c.name == Arg("name")))
_ADD = insert_into(keys, "digest", "name", "tenant", "scopes", "roles", "created_at")
_REVOKE = Sql(update(keys).where(*_in_use).values(revoked_at=Now()))


def digest_of(secret: str) -> str:
    """A slow hash would add nothing, since a stored key is 256 random bits."""
    return hashlib.sha256(secret.encode()).hexdigest()


def create(tx: Transaction, name: str, tenant: str, scopes: Iterable[str], roles: Iterable[str] = ()) -> str:
    """Store a new key's hash, and return the key itself, which is stored nowhere."""
    begin_change(tx)
    if tx.rows(_IN_USE(name=name)):
        raise ValueError(f"There is a key called {name!r}. Revoke it, or pick another name.")
    secret = PREFIX + secrets.token_hex(32)
    key = {"name": name, "scopes": sorted(scopes), "roles": sorted(roles)}
    tx.write(_ADD(**key, digest=digest_of(secret), tenant=tenant, created_at=tx.now))
    audit.record(tx, tenant, "key.created", arguments=key)
    return secret


def revoke(tx: Transaction, name: str) -> None:
    """Revoke a key. Revoking it again changes nothing."""
    begin_change(tx)
    if not (found := tx.rows(_NAMED(name=name))):
        message = (
            f"There is no key called {name!r}. `toolq keys list` shows the names. "
            "A key in TOOLQ_API_KEYS is revoked by taking it out of there."
        )
        raise ValueError(message)
    tx.write(_REVOKE(name=name))
    for key in found:
        if key["revoked_at"] is None:
            audit.record(tx, key["tenant"], "key.revoked", arguments={"name": name})
