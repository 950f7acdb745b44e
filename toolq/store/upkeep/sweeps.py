"""Finds the work that no process is going to do by itself.

A survey takes no locks. Each thing that it finds is then mended by an ordinary transition, which
looks again under the lock, so any number of sweepers may run at once.
"""

from contextlib import suppress
from dataclasses import dataclass

import psycopg
from sqlalchemy import Double, case, column, delete, exists, func, select, table, update

from toolq.broker.messages import Delivery
from toolq.core.codes import Code
from toolq.core.outcome import Failure
from toolq.core.statuses import NEEDS_A_WORKER, PUBLISHED, WaitsFor
from toolq.database.sql import CLOCK, Among, Arg, Now, Sql
from toolq.store.calls import lifecycle, pauses, timers, verification
from toolq.store.engine.locks import lock_call
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.store import Store
from toolq.store.engine.tables import cache, calls, effects, jobs, processes
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import BATCH, Work
from toolq.store.fleet.process import Process, alive
from toolq.store.fleet.registry import PROCESSES, steady
from toolq.store.work_handlers import WORK_HANDLERS


@dataclass(frozen=True, slots=True)
class Backlog:
    """A tenant's calls of one tool that wait for the same thing."""

    waits_for: WaitsFor
    name: str
    queue: str
    tenant: str
    count: int
    oldest: float


_lease = Arg("lease", Double())
_living = select(processes.c.id).where(alive)
_oldest = func.min(calls.c.published_at)

# Silence means death only if the database was there to hear: some process has reached it, with no
# gap, for a whole lease. After an outage that gives every live process a lease in which to report.
_WITNESS = Sql(
    select(processes.c.id).where(steady, processes.c.seen_at - processes.c.steady_since >= _lease).limit(1)
)
_ORPHANED_ATTEMPTS = Sql(
    select(*calls.c["id", "job_id", "details", "worker", "attempts", "published_at"]).where(
        calls.c.worker.is_not(None), calls.c.worker.not_in(_living)
    ),
    Call.snapshot,
)
_ORPHANED_STEPS = Sql(
    select(jobs.c.id, jobs.c.claim).where(
        jobs.c.owner.is_not(None), jobs.c.owner.not_in(_living), jobs.c.claimed_at < Now() - _lease
    ),
    Job.snapshot,
)
_BACKLOG = Sql(
    select(
        *calls.c["waits_for", "name", "queue", "tenant"], func.count().label("count"), _oldest.label("oldest")
    )
    .where(calls.c.waits_for.in_(NEEDS_A_WORKER))
    .group_by(*calls.c["waits_for", "name", "queue", "tenant"]),
    Backlog,
)
_PENDING = {work: each.pending() for work, each in WORK_HANDLERS.items() if each.pending}


@dataclass(frozen=True, slots=True)
class Survey:
    now: float
    witnessed: bool
    served: set[str]
    """The tools of every worker that has not yet been given up for dead."""
    processes: list[Process]
    dead_processes: list[Process]
    orphaned_attempts: list[Call]
    orphaned_steps: list[Job]
    backlog: list[Backlog]
    pending: dict[Work, list[str]]
    next_due: float | None
    """Seconds until the next call falls due."""


def survey(store: Store, lease: float) -> Survey:
    [clock], everyone, attempts, steps, backlog, next_due, *found, witness = store.read_all(
        [
            CLOCK,
            PROCESSES(),
            _ORPHANED_ATTEMPTS(),
            _ORPHANED_STEPS(lease=lease),
            _BACKLOG(),
            timers.NEXT_DUE(),
            *_PENDING.values(),
            # Last, since a database that stalls in the survey makes everyone look silent from then on.
            _WITNESS(lease=lease),
        ]
    )
    # A claim is a sign of life too, from a process that is back but has not yet had its heartbeat.
    attempts = [call for call in attempts if _claimed_at(call) < clock["now"] - lease]
    dead = [process for process in everyone if not process.alive]
    served = {name for process in everyone if process.listens_on(store.broker) for name in process.tools}
    if not witness:
        dead, attempts, steps = [], [], []
    pending = {work: [row["id"] for row in rows] for work, rows in zip(_PENDING, found, strict=True)}
    seconds = next_due[0]["seconds"] if next_due else None
    return Survey(
        clock["now"], bool(witness), served, everyone, dead, attempts, steps, backlog, pending, seconds
    )


def _claimed_at(call: Call) -> float:
    """A check is no attempt, and keeps its time in `published_at`."""
    at: float = max([call.published_at or 0, *(attempt["started_at"] for attempt in call.attempts)])
    return at


_STALLED = (
    column("datname") == func.current_database(),
    column("usename") == func.current_user(),
    column("application_name") == "toolq",
    column("state") == "active",
    column("wait_event_type") == "Client",
    column("backend_xid").is_not(None),
    func.date_part("epoch", column("query_start")) < Now() - Arg("seconds", Double()),
)
_pid = table("pg_stat_activity", column("pid")).c.pid
_STALLED_SESSIONS = Sql(select(_pid).where(*_STALLED))
_END_STALLED_SESSIONS = Sql(select(func.pg_terminate_backend(_pid).label("ended")).where(*_STALLED))
_SHORTEST_STALL = 4


def end_stalled_sessions(store: Store, lease: float) -> None:
    """Free the locks of a process that froze or vanished halfway through a request or its reply.

    PostgreSQL's own timeout covers only the time between two requests. This acts just before the lease
    ends, when that process's work is taken over.
    """
    seconds = max(_SHORTEST_STALL, 0.7 * lease)
    if store.pool.dialect == "postgresql":
        with suppress(psycopg.DatabaseError):  # where this role is denied it, the rest of the sweep goes on
            if store.rows(_STALLED_SESSIONS(seconds=seconds)):
                store.rows(_END_STALLED_SESSIONS(seconds=seconds))


_action_timeout = select(jobs.c.action_timeout).where(jobs.c.id == calls.c.job_id).scalar_subquery()
# An approved call waits for a worker as long as it could have waited for its approval.
_queued_before = case((calls.c.decision.is_(None), Arg("before", Double())), else_=Now() - _action_timeout)
WAITING_SINCE = Sql(
    select(*calls.c["id", "options"])
    .where(
        calls.c.waits_for == Arg("waits_for"), calls.c.name == Arg("name"), calls.c.queued_at < _queued_before
    )
    .limit(BATCH)
)


def give_up_on_worker(tx: Transaction, call_id: str, seconds: float) -> None:
    if not (found := lock_call(tx, call_id, of_call=("is_paused",))):
        return
    job, call = found
    if call.waits_for == WaitsFor.TO_VERIFY:
        verification.give_up(tx, job, call)
    elif call.waits_for in NEEDS_A_WORKER and not tx.large(call, "is_paused"):
        seconds = job.action_timeout if call.is_approved else seconds
        what = f"the check of `{call.name}`" if call.waits_for == WaitsFor.CHECK else f"`{call.name}`"
        lifecycle.end(
            tx, job, call, Failure(Code.UNAVAILABLE, f"No worker has served {what} for {seconds:g} seconds.")
        )


_LOST = Sql(
    select(*calls.c["id", "details"])
    .where(
        calls.c.waits_for.in_(PUBLISHED),
        calls.c.name == Arg("name"),
        calls.c.queue == Arg("queue"),
        calls.c.published_at < Arg("before"),
    )
    .order_by(calls.c.id)
    .limit(10 * BATCH)
    .with_for_update(skip_locked=True),
    Call.snapshot,
)
_MARK_PUBLISHED = Sql(update(calls).where(Among(calls.c.id, "ids")).values(published_at=Arg("now", Double())))


def publish_again(tx: Transaction, name: str, queue: str, before: float) -> int:
    """Send the queue's calls that were published before a time, and so are known not to be in it.

    Returns how many of them were lost, and not left by a worker during a deploy.
    """
    found = tx.rows(_LOST(name=name, queue=queue, before=before))
    ids = [call.id for call in found]
    tx.write(_MARK_PUBLISHED(ids=ids, now=tx.now))
    tx.deliveries += [Delivery(queue, name, call_id, tx.now) for call_id in ids]
    return sum(not call.was_left for call in found)


_STALE_ENTRIES = Sql(
    select(cache.c.key).where(cache.c.expires_at < Now()).limit(10 * BATCH).with_for_update(skip_locked=True)
)
_open_holder = exists().where(calls.c.id == effects.c.call_id, calls.c.finished_at.is_(None))
_LAPSED_HOLDS = Sql(
    select(effects.c.key)
    .where(effects.c.expires_at < Now(), ~_open_holder)
    .limit(10 * BATCH)
    .with_for_update(skip_locked=True)
)
_DROP_ENTRIES = Sql(delete(cache).where(Among(cache.c.key, "keys")))
_DROP_HOLDS = Sql(delete(effects).where(Among(effects.c.key, "keys")))


def drop_expired(tx: Transaction) -> None:
    tx.write(pauses.FORGET_LIFTED())
    # As a subquery of its DELETE, each search may be planned to run again for every row.
    found = tx.read(_STALE_ENTRIES(), _LAPSED_HOLDS())
    for drop, rows in zip((_DROP_ENTRIES, _DROP_HOLDS), found, strict=True):
        if rows:
            tx.write(drop(keys=[row["key"] for row in rows]))
