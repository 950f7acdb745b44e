"""Calls that outlast their job's `detach_after`. `toolq/store/jobs/reports.py` delivers their outcomes."""

from sqlalchemy import select

from toolq.database.sql import Now, Sql
from toolq.store.calls import lifecycle
from toolq.store.engine.locks import lock_call
from toolq.store.engine.tables import calls
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import BATCH

DUE = Sql(select(calls.c.id).where(calls.c.detach_at <= Now()).order_by(calls.c.detach_at).limit(BATCH))


def detach_when_due(tx: Transaction, call_id: str) -> None:
    if found := lock_call(tx, call_id):
        job, call = found
        if call.detach_at is not None and call.detach_at <= tx.now:
            lifecycle.detach(tx, job, call)
