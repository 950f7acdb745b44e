"""Wakes the calls whose waits are over. A backoff or an expiry is only a time on the call's row."""

from sqlalchemy import select

from toolq.database.sql import Now, Sql
from toolq.store.calls.routes import ROUTES
from toolq.store.engine.locks import lock_call
from toolq.store.engine.tables import calls
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import BATCH

DUE = Sql(select(calls.c.id).where(calls.c.due_at <= Now()).order_by(calls.c.due_at).limit(BATCH))
NEXT_DUE = Sql(
    select((calls.c.due_at - Now()).label("seconds"))
    .where(calls.c.due_at > Now())
    .order_by(calls.c.due_at)
    .limit(1)
)


def wake(tx: Transaction, call_id: str) -> None:
    if found := lock_call(tx, call_id, of_call=("is_paused",)):
        job, call = found
        if call.due_at is not None and call.due_at <= tx.now:
            ROUTES[call.route].wake(tx, job, call)
