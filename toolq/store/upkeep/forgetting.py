"""What a test stack forgets between one test and the next."""

from sqlalchemy import delete, text, update

from toolq.database.sql import Sql
from toolq.store.engine.tables import cache, calls, effects
from toolq.store.engine.tables.call_tables import RESOLVABLE
from toolq.store.engine.transaction import Transaction

# A signature of its own keeps a call with an unknown outcome from stopping an equal one.
_UNMATCH = Sql(update(calls).where(text(RESOLVABLE)).values(signature=calls.c.id))


def forget_effects(tx: Transaction) -> None:
    """Lets any call run again, whatever earlier calls did or returned."""
    for statement in (Sql(delete(effects)), Sql(delete(cache)), _UNMATCH):
        tx.write(statement())
