"""Asks the database whether it takes writes."""

import secrets

from sqlalchemy import delete, update

from toolq.database.sql import Arg, Sql, insert_into
from toolq.store.engine.rows import new_id
from toolq.store.engine.store import Store
from toolq.store.engine.tables import facts, jobs
from toolq.store.engine.transaction import Transaction

_TRIAL_BYTES = 256 * 1024

# A standby, or a server that its host has made read-only, answers every read and refuses this.
_WRITE_NOTHING = Sql(update(jobs).where(jobs.c.id == "").values(watched=True))
_ADD_TRIAL = insert_into(facts)
_DELETE_TRIAL = Sql(delete(facts).where(facts.c.id == Arg("id")))


def require_writes(store: Store) -> None:
    """Raises `DatabaseUnavailable`. Only a large write shows a full disk, so it is tried once one is seen."""
    store.rows(_WRITE_NOTHING())
    if store.pool.saw_full_disk:
        store.run(_take_space)
        store.pool.saw_full_disk = False


def _take_space(tx: Transaction) -> None:
    trial_id = new_id("fact")
    tx.write(_ADD_TRIAL(id=trial_id, at=0, items=secrets.token_urlsafe(_TRIAL_BYTES)))
    tx.write(_DELETE_TRIAL(id=trial_id))
