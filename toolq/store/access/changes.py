"""One row counts the changes to keys, tenants and erased users, so that they are read only after one."""

from sqlalchemy import select, update

from toolq.database.sql import Now, Sql
from toolq.store.engine.tables import access
from toolq.store.engine.transaction import Transaction

STAMP = Sql(select(access.c.version, access.c.token_secret, Now().label("now")))
_COUNT = Sql(update(access).values(version=access.c.version + 1).returning(access.c.version))


def begin_change(tx: Transaction) -> int:
    """Return the new version. It also locks the row, so changes happen one at a time."""
    return int(tx.rows(_COUNT())[0]["version"])
