"""Prunes the jobs of requests that said `store: false`, with their follow-ups and so their conversations."""

from sqlalchemy import select, update

from toolq.core.spec import JobKind
from toolq.database.sql import CLOCK, Among, Arg, Sql
from toolq.store.engine.store import Store
from toolq.store.engine.tables import jobs, openai_requests
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import BATCH
from toolq.store.upkeep import pruning

KEPT_SECONDS = 30
"""An ended job stays this long, for its request to read the answer and for a retry to join it."""

_rows = openai_requests.c
_WAITING = Sql(
    select(*_rows["job_id", "prune_in"])
    .where(_rows.prune_in.is_not(None), _rows.job_id > Arg("after"))
    .order_by(_rows.job_id)
    .limit(BATCH)
)
_JOBS = Sql(select(*jobs.c["id", "conversation_key", "kind"]).where(Among(jobs.c.conversation_key, "keys")))
_PRUNED = Sql(update(openai_requests).where(Among(_rows.job_id, "ids")).values(prune_in=None))


def prune(store: Store) -> None:
    """A job that `toolq prune` would keep, as for a call with an unknown outcome, is tried again later."""
    after = ""
    while page := store.rows(_WAITING(after=after)):
        after, first_in = page[-1]["job_id"], {row["prune_in"]: row["job_id"] for row in reversed(page)}
        marked = {row["job_id"] for row in page}
        found, [clock] = store.read(_JOBS(keys=list(first_in)), CLOCK)
        left = {
            job["id"]: job["conversation_key"]
            for job in found
            if job["id"] in marked
            or (job["kind"] == JobKind.FOLLOW_UP and job["id"] > first_in[job["conversation_key"]])
        }
        pruning.remove_if_ended_before(store, list(left), clock["now"] - KEPT_SECONDS)
        if done := [row["job_id"] for row in page if row["prune_in"] not in left.values()]:
            store.run(_note_pruned, done)


def _note_pruned(tx: Transaction, job_ids: list[str]) -> None:
    tx.write(_PRUNED(ids=job_ids))
