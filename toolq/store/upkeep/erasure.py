"""Deleting all that one end user wrote."""

from collections.abc import Iterator
from typing import Literal

from sqlalchemy import select

from toolq.core.decider import Decider
from toolq.core.errors import Refused
from toolq.database.sql import Arg, Sql
from toolq.store import audit
from toolq.store.conversations import files
from toolq.store.conversations.writers import JOBS_OF_USER, writer_of
from toolq.store.engine.rows import Conversation
from toolq.store.engine.store import Store
from toolq.store.engine.tables import conversations, jobs, writers
from toolq.store.engine.transaction import Transaction
from toolq.store.jobs import schedules
from toolq.store.telemetry import metrics, spending
from toolq.store.upkeep.deletion import delete_locked

_BATCH = 20
_BY_JOBS = Sql(
    select(jobs.c.id.label("cursor"), jobs.c.conversation_key)
    .where(
        *JOBS_OF_USER, jobs.c.id > Arg("after"), jobs.c.root_job_id.is_(None)
    )  # a child goes with its tree
    .order_by(jobs.c.id)
    .limit(_BATCH)
)
_BY_WRITERS = Sql(
    select(writers.c.conversation_key.label("cursor"), writers.c.conversation_key)
    .where(writers.c.writer == Arg("writer"), writers.c.conversation_key > Arg("after"))
    .order_by(writers.c.conversation_key)
    .limit(_BATCH)
)
_LOCK_CONVERSATION = Sql(
    select(conversations).where(conversations.c.key == Arg("key")).with_for_update(), Conversation.snapshot
)


def erase_user(
    store: Store, tenant: str, user: str, decider: Decider | None = None
) -> Iterator[Literal[True]]:
    """Yields after each batch. It deletes all that it can, and then raises `Refused` if any had to stay."""
    kept: dict[str, Refused] = {}
    writer = writer_of(tenant, user)
    while store.run(schedules.remove_of_user, tenant, user, decider):
        yield True
    # Jobs first: one that is pruned meanwhile is then found among the writers.
    for search in (_BY_JOBS, _BY_WRITERS):
        after = ""
        while found := store.rows(search(tenant=tenant, user=user, writer=writer, after=after)):
            for key in {each["conversation_key"] for each in found} - kept.keys():
                try:
                    store.run(_delete, key)
                except Refused as refused:
                    kept[key] = refused
            after = found[-1]["cursor"]
            yield True
    store.run(files.drop_uploads, files.unused_uploads_of(store, tenant, user))
    while store.run(audit.blank_user, tenant, user, decider):
        yield True
    metrics.drain(store, wait_for_others=True)  # or a fact would bring the name back
    store.run(spending.drop_name, tenant, user)
    if kept:
        first = next(iter(kept.values()))
        message = f"The user's conversations are deleted, except for {len(kept):,}. {first.message}"
        raise Refused(first.status, first.code, f"{message} Then send this again.")


def _delete(tx: Transaction, key: str) -> None:
    if found := tx.rows(_LOCK_CONVERSATION(key=key)):
        delete_locked(tx, found[0])
