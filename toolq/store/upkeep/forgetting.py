"""What a test stack forgets between one test and the next."""

from sqlalchemy import delete, text, update

from toolq.database.sql import Now, Sql
from toolq.store.engine.tables import (
    cache,
    calls,
    cap_shares,
    cap_sums,
    effects,
    pause_patterns,
    pauses,
    predecessors,
)
from toolq.store.engine.tables.call_tables import RESOLVABLE
from toolq.store.engine.transaction import Transaction

# A signature of its own keeps a call with an unknown outcome from stopping an equal one.
_UNMATCH = Sql(update(calls).where(text(RESOLVABLE)).values(signature=calls.c.id))
_RESUME = Sql(update(pauses).values(resumed_at=Now()))


def forget_effects(tx: Transaction) -> None:
    """Let any call run again, whatever earlier calls did or returned."""
    for statement in (
        *(
            Sql(delete(table))
            for table in (effects, cap_sums, cap_shares, cache, pause_patterns, predecessors)
        ),
        _RESUME,
        _UNMATCH,
    ):
        tx.write(statement())
