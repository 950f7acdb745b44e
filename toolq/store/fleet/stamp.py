"""One row says when tools or agents have changed, so that an orchestrator reads them again only then."""

from sqlalchemy import select

from toolq.database.sql import Sql, arguments_for, upsert
from toolq.store.engine.rows import new_id
from toolq.store.engine.tables import catalog
from toolq.store.engine.transaction import Transaction

CURRENT = Sql(select(catalog.c.stamp))
_stamp = arguments_for(catalog, "stamp")
_RENEW = upsert(catalog, on_conflict=_stamp, values={"id": "fleet", **_stamp})
_LOCK = upsert(catalog, on_conflict={"stamp": catalog.c.stamp}, values={"id": "fleet", **_stamp})


def lock(tx: Transaction) -> None:
    """Wait for the workers that are publishing their tools, and make later ones wait for this commit."""
    tx.write(_LOCK(stamp=new_id("stamp")))


def renew(tx: Transaction) -> None:
    tx.write_last("catalog", _RENEW(stamp=new_id("stamp")))
    tx.announce("tools")
