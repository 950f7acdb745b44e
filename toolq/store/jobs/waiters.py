"""Which request to an OpenAI endpoint waits for a job, so that an SDK's retry can take its place.

A retry carries no id, only the same body and a count. So it joins a job only where no other caller can
own that job, and is refused wherever a new job might repeat a call.
"""

import time
from dataclasses import replace
from typing import Any

from sqlalchemy import func, or_, select, update
from sqlalchemy.dialects import sqlite

from toolq.core.errors import Refused
from toolq.core.statuses import JobStatus
from toolq.database.sql import Arg, Now, Record, Sql, arguments_for
from toolq.store.engine.locks import lock_job
from toolq.store.engine.tables import jobs, processes
from toolq.store.engine.transaction import Transaction
from toolq.store.fleet import registry
from toolq.store.jobs import turns
from toolq.store.jobs.origins import LONGEST_PAUSE, SHORTEST_PAUSE, SLACK_SECONDS, OpenAiOrigin, Waiter

_MOST_CANDIDATES = 100

# An ended job with no call did nothing that could be repeated, and matters only while it can be joined.
_CANDIDATES = Sql(
    select(*jobs.c["id", "status", "call_count", "created_at", "finished_at", "waiter"])
    .where(
        jobs.c.history_hash == Arg("history_hash"),
        jobs.c.created_at > Now() - Arg("seconds", jobs.c.created_at.type),
        or_(
            jobs.c.call_count > 0,
            jobs.c.finished_at.is_(None),
            jobs.c.finished_at > Now() - (LONGEST_PAUSE + SLACK_SECONDS),
        ),
    )
    .order_by(jobs.c.created_at.desc())
    .limit(_MOST_CANDIDATES)
)
_LIVE_PROCESSES = Sql(select(processes.c.id).where(registry.alive))
_LOCK = Sql(select(jobs.c.waiter).where(jobs.c.id == Arg("id")).with_for_update())
_SET = Sql(update(jobs).where(jobs.c.id == Arg("id")).values(arguments_for(jobs, "waiter")))


def _lock_on_number(function: Any) -> Sql:
    """For what has no row yet. SQLite needs none, as it has one writer at a time."""
    number = Arg("number")
    return Sql(lambda dialect: select((number if dialect is sqlite else function(number)).label("locked")))


_LOCK_FOR_FIRST_TRY = _lock_on_number(func.pg_advisory_xact_lock_shared)
_LOCK_FOR_RETRY = _lock_on_number(func.pg_advisory_xact_lock)


class StillAwaited(Refused):
    """The earlier try still seems connected. Its orchestrator may not have seen it go yet, or be dead."""


def join(tx: Transaction, history_hash: str, retry: Waiter, seconds: float) -> str | None:
    """The job that an earlier try began within so many seconds, or None where a new job is safe."""
    if (earlier := _awaited(tx, history_hash, retry, seconds)) is None:
        return None
    job, waiter, connected = earlier
    if connected or not _holds(tx, job["id"], waiter):
        raise _refusal(job, StillAwaited)
    attach(tx, job["id"], retry)
    return str(job["id"])


def lock_tries(tx: Transaction, origin: OpenAiOrigin) -> None:
    """Before any other lock. Of two tries that are stored at once, the later then sees the other's job.

    Equal first tries are different requests, and do not wait for each other.
    """
    if origin.sdk_try:
        lock = _LOCK_FOR_RETRY if origin.waiter.retry else _LOCK_FOR_FIRST_TRY
        tx.write(lock(number=int(origin.waiter.request[:15], 16)))


def require_no_other_try(tx: Transaction, origin: OpenAiOrigin) -> None:
    """Under that lock. `StillAwaited` says that there is now an earlier try's job to `join`."""
    if origin.sdk_try is None:
        return
    own, history_hash = origin.waiter, origin.history_hash
    # A retry that came sooner after this try than any SDK pauses is another caller's.
    if (seconds := time.monotonic() - origin.sdk_try.arrived - SHORTEST_PAUSE) > 0:
        for job in tx.rows(_CANDIDATES(history_hash=history_hash, seconds=seconds)):
            if job["waiter"]["request"] == own.request and job["waiter"]["retry"] > own.retry:
                message = (
                    f"While this request waited, the SDK's retry of an equal one began the job {job['id']}. "
                    "Send an Idempotency-Key, and every try joins."
                )
                raise Refused(409, "retry_refused", message)
    if own.retry and (earlier := _awaited(tx, history_hash, own, origin.sdk_try.since_first)):
        raise _refusal(earlier[0], StillAwaited)


def _awaited(
    tx: Transaction, history_hash: str, retry: Waiter, seconds: float
) -> tuple[Record, Waiter, bool] | None:
    """The earlier try's job, that try, and whether it still seems connected."""
    found, live = tx.read(_CANDIDATES(history_hash=history_hash, seconds=seconds), _LIVE_PROCESSES())
    if len(found) == _MOST_CANDIDATES:
        raise _refusal(found[0])
    awaited: list[tuple[Record, Waiter]] = []
    over: list[tuple[Record, float]] = []
    for job in found:
        waiter = Waiter(**job["waiter"])
        if waiter.request != retry.request or waiter.retry >= retry.retry:
            continue
        ended_harmless = job["finished_at"] is not None and not job["call_count"]
        if job["status"] == JobStatus.CANCELLED:
            left_at = job["finished_at"]
        elif waiter.left_at is not None:
            left_at = None if waiter.timed_out and tx.now < waiter.left_at + waiter.grace else waiter.left_at
        else:
            left_at = job["finished_at"] if ended_harmless else None
        if left_at is None:
            awaited.append((job, waiter))
        elif not ended_harmless:
            over.append((job, left_at))
    if not awaited:
        if over:
            raise _refusal(over[0][0])
        return None

    (job, waiter), *others = awaited
    if others or any(left_at > job["created_at"] for _, left_at in over):
        raise _refusal(job)  # equal requests were open at once, and this try could be any of them
    connected = waiter.left_at is None and any(process["id"] == waiter.orchestrator for process in live)
    return job, waiter, connected


def attach(tx: Transaction, job_id: str, waiter: Waiter) -> None:
    tx.write(_SET(id=job_id, waiter=waiter.to_stored()))


def leave(tx: Transaction, job_id: str, waiter: Waiter, *, timed_out: bool = False) -> None:
    """The request has had its reply, or has timed out and may be sent again."""
    if _holds(tx, job_id, waiter):
        attach(tx, job_id, replace(waiter, left_at=tx.now, timed_out=timed_out))


def abandon(tx: Transaction, job_id: str, waiter: Waiter) -> None:
    """Cancel the job, unless a later request has taken it over."""
    job = lock_job(tx, job_id, with_conversation=True)
    if job and not job.status.final and _holds(tx, job_id, waiter):
        turns.end(tx, job, turns.CANCELLED)


def _holds(tx: Transaction, job_id: str, waiter: Waiter) -> bool:
    return any(job["waiter"] and job["waiter"]["id"] == waiter.id for job in tx.rows(_LOCK(id=job_id)))


def _refusal(job: Record, kind: type[Refused] = Refused) -> Refused:
    message = (
        f"This is the SDK's own retry. An equal request has begun the job {job['id']}, which it cannot join, "
        "and a second job could repeat that one's calls. Send an Idempotency-Key, and every retry joins."
    )
    return kind(409, "retry_refused", message)
