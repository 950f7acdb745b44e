"""Retention: removes old jobs a batch at a time, beside live traffic.

Ids sort by age, so the walk goes along the primary key and stops where the jobs are too young to have
finished before the cutoff. It costs what it removes, and live traffic pays for no index on `finished_at`.
"""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, Double, FromClause, case, delete, exists, func, or_, select, text

from toolq.database.sql import CLOCK, Among, Arg, Sql
from toolq.store.conversations import writers
from toolq.store.conversations.history import delete_histories
from toolq.store.engine.rows import Job
from toolq.store.engine.store import Store
from toolq.store.engine.tables import calls, conversations, jobs, openai_requests, webhooks
from toolq.store.engine.tables.call_tables import RESOLVABLE
from toolq.store.engine.transaction import Transaction
from toolq.store.upkeep.deletion import OUTLIVES_JOB, delete_jobs

_cutoff = Arg("cutoff", Double())


def _needed_for(job: FromClause) -> ColumnElement[str]:
    """Select the reason why an ended job has to stay, or NULL."""
    its_call = calls.c.job_id == job.c.id
    return case(
        (exists().where(its_call, calls.c.worker.is_not(None)), "open_attempt"),
        (exists().where(its_call, OUTLIVES_JOB), "open_call"),
        (exists().where(its_call, text(RESOLVABLE)), "unresolved_call"),
        (exists().where(webhooks.c.job_id == job.c.id), "undelivered_webhook"),
    )


class _OldJob(Job):
    needed_for: str


_child = jobs.alias("child")
_needed_below = select(_needed_for(_child)).where(
    _child.c.root_job_id == jobs.c.id, _needed_for(_child).is_not(None)
)
# A tree stays or goes as a whole, by the age of its top job.
_tree_needed_for = func.coalesce(_needed_for(jobs), _needed_below.limit(1).correlate(jobs).scalar_subquery())

_PAGE = Sql(
    select(*jobs.c["id", "created_at"])
    .where(jobs.c.id > Arg("after"))
    .order_by(jobs.c.id)
    .limit(Arg("count")),
    Job.snapshot,
)
_OLD_JOBS = Sql(
    select(
        *jobs.c["id", "conversation_key", "call_count", "tenant", "user", "root_job_id"],
        _tree_needed_for.label("needed_for"),
    ).where(Among(jobs.c.id, "ids"), jobs.c.finished_at < _cutoff, jobs.c.root_job_id.is_(None)),
    _OldJob.snapshot,
)
_CHILDREN = Sql(
    select(*jobs.c["id", "conversation_key", "call_count", "root_job_id"]).where(
        Among(jobs.c.root_job_id, "ids")
    ),
    _OldJob.snapshot,
)
_given = Among(conversations.c.key, "keys")
_its_job = jobs.c.conversation_key == conversations.c.key
_LOCK_CONVERSATIONS = Sql(
    select(conversations.c.key).where(_given).order_by(conversations.c.key).with_for_update()
)
_LOCK_JOBS = Sql(select(jobs.c.id).where(Among(jobs.c.id, "ids")).order_by(jobs.c.id).with_for_update())
_any_job = select(jobs.c.id).where(_its_job).limit(1)
_EMPTY = Sql(select(conversations.c.key).where(_given, _any_job.scalar_subquery().is_(None)))
_would_remain = or_(
    jobs.c.id > Arg("last"),
    jobs.c.finished_at.is_(None),
    jobs.c.finished_at >= _cutoff,
    _tree_needed_for.is_not(None),
)
_WOULD_BE_EMPTY = Sql(
    select(conversations.c.key).where(_given, _any_job.where(_would_remain).scalar_subquery().is_(None))
)
_unused_fork = (
    conversations.c.forked_at < _cutoff,
    conversations.c.turns == 0,
    conversations.c.input_count == 0,
)
_UNUSED_FORKS = Sql(
    select(conversations.c.key)
    .where(*_unused_fork, conversations.c.key > Arg("after"))
    .order_by(conversations.c.key)
    .limit(Arg("count"))
)
_LOCK_UNUSED_FORK = Sql(
    select(conversations.c.key).where(*_unused_fork, conversations.c.key == Arg("key")).with_for_update()
)
_SPENT_REQUESTS = Sql(
    select(openai_requests.c.job_id)
    .where(text("unstored = true AND prune_in IS NULL"), openai_requests.c.created_at < _cutoff)
    .limit(Arg("count"))
)
_DELETE_REQUESTS = Sql(delete(openai_requests).where(Among(openai_requests.c.job_id, "ids")))


@dataclass(slots=True)
class Tally:
    cutoff: float
    reached: float | None = None
    """When the last job that was looked at was created."""
    jobs: int = 0
    calls: int = 0
    conversations: int = 0
    kept: Counter[str] = field(default_factory=Counter)
    """The jobs that are old enough but still needed, by the first reason for each."""


def prune(store: Store, age: float, *, dry_run: bool = False, batch: int = 200) -> Iterator[Tally]:
    """Remove the jobs that finished over `age` seconds ago. Gives the tally first, and after each batch."""
    tally = Tally(store.rows(CLOCK)[0]["now"] - age)
    yield tally
    yield from _prune_jobs(store, tally, dry_run, batch)
    yield from _prune_forks(store, tally, dry_run, batch)
    # A request that said `store: false` has outlived its job, for the sake of its idempotency key.
    while not dry_run and (page := store.rows(_SPENT_REQUESTS(cutoff=tally.cutoff, count=batch))):
        store.run(lambda tx: tx.write(_DELETE_REQUESTS(ids=[row["job_id"] for row in page])))


def remove_if_ended_before(store: Store, job_ids: list[str], cutoff: float) -> None:
    """Remove those of these jobs that `prune` would remove with this cutoff."""
    if old := [job for job in store.rows(_OLD_JOBS(ids=job_ids, cutoff=cutoff)) if not job.needed_for]:
        store.run(_remove, old + store.rows(_CHILDREN(ids=[job.id for job in old])), cutoff)


def _prune_jobs(store: Store, tally: Tally, dry_run: bool, batch: int) -> Iterator[Tally]:
    after = ""
    while page := store.rows(_PAGE(after=after, count=batch)):
        if all(job.created_at >= tally.cutoff for job in page):
            return
        after = page[-1].id
        old = store.rows(_OLD_JOBS(ids=[job.id for job in page], cutoff=tally.cutoff))
        unneeded = [job for job in old if not job.needed_for]
        kept = [job for job in old if job.needed_for]
        children = store.rows(_CHILDREN(ids=[job.id for job in unneeded])) if unneeded else []
        emptied, started = 0, time.monotonic()
        if unneeded and dry_run:
            emptied = len(store.rows(_WOULD_BE_EMPTY(keys=_keys(unneeded), last=after, cutoff=tally.cutoff)))
            unneeded, emptied = unneeded + children, emptied + len(children)
        elif unneeded:
            unneeded, emptied = store.run(_remove, unneeded + children, tally.cutoff)
        tally.reached = min(page[-1].created_at, tally.cutoff)
        tally.jobs += len(unneeded)
        tally.calls += sum(job.call_count for job in unneeded)
        tally.conversations += emptied
        tally.kept.update(job.needed_for for job in kept)
        busy_for = time.monotonic() - started
        yield tally
        if store.pool.dialect == "sqlite" and unneeded and not dry_run:
            time.sleep(busy_for)  # its writers poll for the one lock, and would never find it free


def _prune_forks(store: Store, tally: Tally, dry_run: bool, batch: int) -> Iterator[Tally]:
    """A conversation goes with its last job, so one that never got a job goes by its own age."""
    after = ""
    while page := store.rows(_UNUSED_FORKS(cutoff=tally.cutoff, after=after, count=batch)):
        after = page[-1]["key"]
        tally.conversations += sum(
            dry_run or store.run(_remove_fork, row["key"], tally.cutoff) for row in page
        )
        yield tally


def _remove_fork(tx: Transaction, key: str, cutoff: float) -> bool:
    if found := tx.rows(_LOCK_UNUSED_FORK(key=key, cutoff=cutoff)):
        delete_histories(tx, [key])
    return bool(found)


def _remove(tx: Transaction, found: list[_OldJob], cutoff: float) -> tuple[list[_OldJob], int]:
    """Check again under the locks, since a job may have been retried or its conversation continued."""
    ids = [job.id for job in found]
    *_, old = tx.read(
        _LOCK_CONVERSATIONS(keys=_keys(found)), _LOCK_JOBS(ids=ids), _OLD_JOBS(ids=ids, cutoff=cutoff)
    )
    removed = [job for job in old if not job.needed_for]
    roots = {job.id for job in removed}
    removed += [job for job in found if job.root_job_id in roots]
    delete_jobs(tx, [job.id for job in removed])
    emptied = {conversation["key"] for conversation in tx.rows(_EMPTY(keys=_keys(removed)))}
    delete_histories(tx, list(emptied))
    writers.remember(tx, [job for job in removed if job.conversation_key not in emptied])
    return removed, len(emptied)


def _keys(found: list[_OldJob]) -> list[str]:
    return list({job.conversation_key for job in found})
