"""What each tenant may use and spend. One that has no row has no limits."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from sqlalchemy import select

from toolq.core.usage import NANODOLLARS
from toolq.database.sql import Arg, Sql, arguments_for, upsert
from toolq.store import audit
from toolq.store.access.changes import begin_change
from toolq.store.engine.tables import tenants
from toolq.store.engine.transaction import Transaction

ALL = Sql(select(tenants))
_ONE = Sql(select(tenants).where(tenants.c.name == Arg("name")))
_SAVE = upsert(tenants, on_conflict=arguments_for(tenants, "tools", "monthly_budget"))


@dataclass(frozen=True, slots=True)
class Tenant:
    name: str
    tools: list[str] | None = None
    """Patterns for the names of its tools and agents. None allows all."""
    monthly_budget: int | None = None
    """In nanodollars."""


def change(tx: Transaction, name: str, /, **settings: Any) -> Tenant:
    """Change the given settings of a tenant, and keep its others."""
    begin_change(tx)
    found = tx.rows(_ONE(name=name))
    tenant = replace(Tenant(**found[0]) if found else Tenant(name), **settings)
    tx.write(_SAVE(**asdict(tenant)))
    budget = None if tenant.monthly_budget is None else tenant.monthly_budget / NANODOLLARS
    audit.record(tx, name, "tenant.changed", arguments={"tools": tenant.tools, "monthly_budget": budget})
    return tenant
