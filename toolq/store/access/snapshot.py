"""All keys, tenants and erased users as of one moment."""

import hmac
import secrets
import time
from dataclasses import dataclass, field, replace

from toolq.store.access import changes, erased_users, keys, tenants
from toolq.store.access.erased_users import Erasure
from toolq.store.access.tenants import Tenant
from toolq.store.engine.store import Store


@dataclass(frozen=True, slots=True)
class StoredKey:
    name: str
    tenant: str
    scopes: frozenset[str]
    roles: frozenset[str]


@dataclass(frozen=True, slots=True)
class Access:
    version: int | None = None
    keys: dict[str, StoredKey] = field(default_factory=dict, repr=False)
    """Those that are not revoked, by digest."""
    has_made_keys: bool = False
    tenants: dict[str, Tenant] = field(default_factory=dict)
    key_tenants: frozenset[str] = frozenset()
    erased: dict[str, Erasure] = field(default_factory=dict)
    """The last erasure of each user who could still have a token, by `writer_of`."""
    token_secret: str = field(default_factory=secrets.token_hex, repr=False)
    clock_offset: float = 0

    def tenant(self, name: str) -> Tenant:
        return self.tenants.get(name) or Tenant(name)

    @property
    def monthly_budgets(self) -> dict[str, int]:
        return {name: t.monthly_budget for name, t in self.tenants.items() if t.monthly_budget is not None}

    def now(self) -> float:
        """Return the time by the database's clock."""
        return time.time() + self.clock_offset

    def sign(self, text: str) -> str:
        return hmac.new(self.token_secret.encode(), text.encode(), "sha256").hexdigest()


def read_access(store: Store, known: Access) -> Access:
    """This costs one short statement, unless something has changed since `known` was read."""
    for stamp in store.rows(changes.STAMP()):
        known = replace(known, token_secret=stamp["token_secret"], clock_offset=stamp["now"] - time.time())
        if stamp["version"] != known.version:
            all_keys, all_tenants, erased = store.read(
                keys.ALL(), tenants.ALL(), erased_users.AFTER(version=known.version or 0)
            )
            erased = [*known.erased.values(), *erased]
            return replace(
                known,
                version=stamp["version"],
                keys={
                    key["digest"]: StoredKey(
                        key["name"], key["tenant"], frozenset(key["scopes"]), frozenset(key["roles"] or ())
                    )
                    for key in all_keys
                    if key["revoked_at"] is None
                },
                erased={each.writer: each for each in erased if each.expires_at > stamp["now"]},
                has_made_keys=bool(all_keys),
                key_tenants=frozenset(key["tenant"] for key in all_keys),
                tenants={tenant["name"]: Tenant(**tenant) for tenant in all_tenants},
            )
    return known
