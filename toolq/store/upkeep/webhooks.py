"""Webhooks that have yet to be delivered. A transition adds the row, and a delivery deletes it.

A claim only moves `due_at` ahead, so a dead sender's webhooks fall due again with no one's help.
Its token is `tries`.
"""

from collections.abc import Iterable
from typing import TypedDict

from sqlalchemy import Double, delete, select, update

from toolq.core.events import StoredEvent
from toolq.database.sql import Arg, Now, Sql
from toolq.store.engine.tables import jobs, webhooks
from toolq.store.engine.transaction import Transaction


class Hook(TypedDict):
    id: str
    job_id: str
    tenant: str
    event: StoredEvent
    created_at: float
    tries: int
    without_results: bool | None
    age: float


_hooks = webhooks.c
_is_due = _hooks.due_at <= Now()
_tenant = select(jobs.c.tenant).where(jobs.c.id == _hooks.job_id).scalar_subquery()
_still_mine = (_hooks.id == Arg("id"), _hooks.tries == Arg("tries"))
_later = Now() + Arg("delay", Double())

ANY_DUE = Sql(select(_hooks.id).where(_is_due).limit(1))
_DUE: Sql[Hook] = Sql(
    select(*_hooks["id", "job_id", "event", "created_at", "tries", "without_results"])
    .add_columns(_tenant.label("tenant"), (Now() - _hooks.created_at).label("age"))
    .where(_is_due)
    .order_by(_hooks.due_at)
    .limit(Arg("count"))
    .with_for_update(skip_locked=True),
)
_CLAIM = Sql(update(webhooks).where(_hooks.id == Arg("id")).values(due_at=_later, tries=Arg("tries")))
_POSTPONE = Sql(
    update(webhooks).where(*_still_mine).values(due_at=_later, without_results=Arg("without_results"))
)
_DELETE = Sql(delete(webhooks).where(_hooks.id == Arg("id")))


def claim(tx: Transaction, count: int, seconds: float) -> list[Hook]:
    """Take due webhooks for so many seconds."""
    claimed = tx.rows(_DUE(count=count))
    for hook in claimed:
        hook["tries"] += 1
        tx.write(_CLAIM(id=hook["id"], tries=hook["tries"], delay=seconds))
    return claimed


def reschedule(tx: Transaction, delays: Iterable[tuple[Hook, float | None]]) -> None:
    """Make each claimed webhook due after its delay, keeping `without_results`. With no delay it is done."""
    for hook, delay in delays:
        tx.write(
            _DELETE(id=hook["id"])
            if delay is None
            else _POSTPONE(
                id=hook["id"], tries=hook["tries"], delay=delay, without_results=hook["without_results"]
            )
        )
