"""One order for the events of all of a conversation's jobs.

A job numbers its events under its own lock, and takes no other. So it is the readers who give them their
numbers in the conversation, under its lock, and a conversation that nobody follows pays nothing for it.
"""

import heapq
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any

from sqlalchemy import ColumnElement, Select, func, or_, select, text, update

from toolq.core.errors import not_found
from toolq.core.events import StoredEvent
from toolq.database.sql import Among, Arg, Sql, arguments_for, unindexed
from toolq.store.conversations.lookup import lookup_of
from toolq.store.engine.locks import lock_jobs, locked_conversations
from toolq.store.engine.rows import Conversation, Job
from toolq.store.engine.store import Store
from toolq.store.engine.tables import conversations, events, jobs
from toolq.store.engine.transaction import Transaction
from toolq.store.fleet.specs import SPEC_COLUMNS, read_spec

JOBS_AT_ONCE = 50
_TRANSITIONS_OF_EACH = 200

_by_lookup = conversations.c.lookup == Arg("lookup")
_FIND = Sql(select(*Conversation.columns()).where(_by_lookup))
_LOCK = Sql(locked_conversations(_by_lookup))
_has_news = jobs.c.event_count > jobs.c.numbered_events
_earlier = jobs.alias("earlier")


def _current(key: ColumnElement[Any], wanted: Select[Any]) -> list[Select[Any]]:
    """Build the queries for the only jobs that can be open or have news, however many came before.

    Jobs get their first numbers in turn. So these are the ones `in_feed`, and all from the last numbered on.
    A job with a `run_at` may be numbered before it has a turn, so it does not count as that last one.
    """
    numbered = select(_earlier.c.turn).where(
        _earlier.c.conversation_key == key,
        _earlier.c.numbered_events > 0,
        or_(_earlier.c.run_at.is_(None), _earlier.c.schedule.is_not(None)),
    )
    last_numbered = numbered.order_by(_earlier.c.turn.desc()).limit(1).correlate(conversations)
    turn, ordered = func.coalesce(last_numbered.scalar_subquery(), 0), wanted.order_by(jobs.c.turn)
    return [
        ordered.where(unindexed(jobs.c.conversation_key) == key, text("in_feed = true"), jobs.c.turn < turn),
        ordered.where(jobs.c.conversation_key == key, jobs.c.turn >= turn),
    ]


_with_news = select(*jobs.c["id", "event_count"]).where(_has_news).limit(JOBS_AT_ONCE)
_JOBS_WITH_NEWS = [Sql(each) for each in _current(Arg("key"), _with_news)]
_UNNUMBERED = Sql(
    select(*events.c["job_id", "last", "at"])
    .where(events.c.job_id == Arg("id"), events.c.last > Arg("after"), events.c.last <= Arg("last"))
    .order_by(events.c.last)
    .limit(_TRANSITIONS_OF_EACH)
)
_NUMBER = Sql(
    update(events)
    .where(events.c.job_id == Arg("job_id"), events.c.last == Arg("last"))
    .values(arguments_for(events, "conversation_key", "last_in_conversation"))
)
_numbered = select(*events.c["job_id", "last_in_conversation", "at", "items"]).where(
    events.c.conversation_key == Arg("key")
)
_AFTER = Sql(
    _numbered.where(events.c.last_in_conversation > Arg("after"))
    .order_by(events.c.last_in_conversation)
    .limit(Arg("count"))
)
_FIRST_OF_JOB = Sql(
    select(*events.c["last", "last_in_conversation"])
    .where(events.c.job_id == Arg("id"))
    .order_by(events.c.last)
    .limit(1)
)
_JOB = Sql(select(jobs.c.conversation_key, *SPEC_COLUMNS).where(jobs.c.id == Arg("id")))
_open = select(*jobs.c["id", "steps", "owner", "event_count", "numbered_events"]).where(
    jobs.c.finished_at.is_(None), jobs.c.turn > 0
)
_RUNNING = [Sql(each, Job.snapshot) for each in _current(Arg("key"), _open.limit(1))]
_COUNT = Sql(select(conversations.c.event_count).where(conversations.c.key == Arg("key")))
_any_with_news = _current(conversations.c.key, select(jobs.c.id).where(_has_news).limit(1))
_PROGRESS = Sql(
    select(
        *conversations.c["key", "event_count"],
        func.coalesce(*(each.scalar_subquery() for each in _any_with_news)).label("news"),
    ).where(Among(conversations.c.key, "keys"))
)


@dataclass(frozen=True, slots=True)
class Page:
    by_job: list[tuple[str, list[StoredEvent]]]
    """Runs of one job's events, each with its `number` in the conversation and its time `at`."""
    event_count: int
    """Of the conversation, so far."""
    more: bool
    running: Job | None
    """The job whose turn it is."""


def start_watching(store: Store, tenant: str, conversation_id: str, from_job: str | None) -> str:
    """Have the events of the conversation's future jobs announced, and return its key."""
    lookup = lookup_of(tenant, conversation_id)
    found = store.rows(_FIND(lookup=lookup))
    if not found:
        raise not_found("conversation", conversation_id)
    key: str = found[0]["key"]
    if from_job and [job["conversation_key"] for job in store.rows(_JOB(id=from_job))] != [key]:
        raise not_found("job in this conversation", from_job)
    if not found[0]["watched"]:
        store.run(_watch, lookup)
    return key


def events_before(store: Store, key: str, job_id: str) -> int | None:
    """Count the conversation's events before the job's first. If this returns None, call it again."""
    first = store.rows(_FIRST_OF_JOB(id=job_id))
    if first and first[0]["last_in_conversation"] is None:
        _number_some(store, key)
        return None
    return int(first[0]["last_in_conversation"] - first[0]["last"]) if first else 0


def read(store: Store, key: str, after: int, count: int) -> Page | None:
    """Return up to `count` transitions' events, or None if the conversation has been deleted."""
    more = _number_some(store, key)
    found, rows, *open_jobs = store.read_all(
        [_COUNT(key=key), _AFTER(key=key, after=after, count=count), *(sql(key=key) for sql in _RUNNING)]
    )
    running: Job | None = next(chain(*open_jobs), None)
    if not found:
        return None
    by_job = [
        (job_id, [item for row in run for item in _items_of(row) if item["number"] > after])
        for job_id, run in groupby(rows, lambda row: row["job_id"])
    ]
    more = more or len(rows) == count or bool(running and running.event_count > running.numbered_events)
    return Page(by_job, found[0]["event_count"], more, running)


def streams_text(store: Store, job_id: str) -> bool:
    return any(read_spec(store, job).stream for job in store.rows(_JOB(id=job_id)))


def progress(store: Store, keys: list[str]) -> dict[str, int]:
    """Return each conversation's count of events, unless it is gone or has events with no number yet."""
    return {row["key"]: row["event_count"] for row in store.rows(_PROGRESS(keys=keys)) if not row["news"]}


def _items_of(row: dict[str, Any]) -> list[StoredEvent]:
    first = row["last_in_conversation"] - len(row["items"]) + 1
    return [item | {"number": number, "at": row["at"]} for number, item in enumerate(row["items"], first)]


def _watch(tx: Transaction, lookup: str) -> None:
    for record in tx.rows(_LOCK(lookup=lookup)):
        tx.load(Conversation, record).update(watched=True)


def _number_some(store: Store, key: str) -> bool:
    """Number some events, and return whether more may be left. One moment's counts keep causes first."""
    found = [*chain(*store.read(*(sql(key=key) for sql in _JOBS_WITH_NEWS)))]
    counts = {job["id"]: job["event_count"] for job in found[:JOBS_AT_ONCE]}
    return bool(counts) and (store.run(_number, key, counts) or len(counts) == JOBS_AT_ONCE)


def _number(tx: Transaction, key: str, counts: dict[str, int]) -> bool:
    lock_jobs(tx, counts, counts)
    conversation = tx.held(Conversation, key)
    held = {job_id: job for job_id in counts if (job := tx.held(Job, job_id))}
    if not (conversation and held):
        return False
    found = tx.read(
        *(_UNNUMBERED(id=j.id, after=j.numbered_events, last=counts[j.id]) for j in held.values()),
    )
    # After a job that has more to number, the later jobs wait for the next round.
    cut = next((n for n, rows in enumerate(found, 1) if len(rows) == _TRANSITIONS_OF_EACH), None)
    for row in heapq.merge(*found[:cut], key=lambda row: row["at"]):
        job = held[row["job_id"]]
        conversation.update(event_count=conversation.event_count + row["last"] - job.numbered_events)
        job.update(numbered_events=row["last"], watched=True)
        tx.write(_NUMBER(**row, conversation_key=key, last_in_conversation=conversation.event_count))
    for job in held.values():
        expects_more = not job.status.final or job.numbered_events < job.event_count
        if job.in_feed != (in_feed := expects_more and (job.numbered_events > 0 or not job.turn)):
            job.update(in_feed=in_feed)
    return any(job.numbered_events < job.event_count for job in held.values())
