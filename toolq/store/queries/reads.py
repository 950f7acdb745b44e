"""What the API reads. Every query that a request can reach names the tenant.

A row has a `LargeValue` in place of each large value, unless its function says otherwise.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Double, Select, Table, Text, and_, cast, func, select, text, update

from toolq.core.codes import Code
from toolq.core.errors import not_found
from toolq.core.events import StoredEvent
from toolq.core.spec import JobKind, JobSpec, Setup
from toolq.core.statuses import CallStatus, JobStatus, WaitsFor
from toolq.database.sql import Among, Arg, Sql, unindexed
from toolq.store.conversations.lookup import FIND_KEY, KEY_BY_LOOKUP, lookup_of
from toolq.store.conversations.writers import JOBS_OF_USER
from toolq.store.engine.large import LargeColumns, LargeValue
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.rows.conversation import Ownership
from toolq.store.engine.rows.row import id_prefix
from toolq.store.engine.store import Store
from toolq.store.engine.tables import calls, conversations, events, jobs, messages
from toolq.store.engine.tables.call_tables import RESOLVABLE
from toolq.store.engine.transaction import Transaction
from toolq.store.fleet.specs import SPEC_COLUMNS, read_spec
from toolq.store.jobs.children import JOBS_OF_TREE
from toolq.store.jobs.step_log import MODEL_ERROR
from toolq.store.queries import files

_CLOCK_SKEW = 3600
_CALLS_AT_ONCE = 500
_TRANSITIONS_AT_ONCE = 200


class JobSnapshot(Job):
    model_error: Any
    """Why its last request failed, if it is retrying its step."""


class CallSnapshot(Call):
    user: str | None


JobWithCalls = tuple[JobSnapshot, list[CallSnapshot]]


@dataclass(slots=True)
class ListedMessage:
    conversation_key: str
    position: int
    job_id: str
    file_bytes: int | None
    message: Any


@dataclass(frozen=True, slots=True)
class Transition:
    """The events that one transaction stored. `last` is the number of the last."""

    last: int
    at: float
    items: list[StoredEvent]


_LARGE_OF_JOB = LargeColumns(*jobs.c["metadata", "output", "parsed"])
_LARGE_OF_CALL = LargeColumns(*calls.c["arguments", "raw_arguments", "result", "late_result"])
_LARGE_OF_MESSAGE = LargeColumns(messages.c.message)
_SMALL_OF_JOB = [*Job.columns("preview"), MODEL_ERROR]
_JOB_COLUMNS = [*_SMALL_OF_JOB, *_LARGE_OF_JOB.selected()]
_user_of_call = select(jobs.c.user).where(jobs.c.id == calls.c.job_id).scalar_subquery().label("user")
_CALL_COLUMNS = [*Call.columns(), *_LARGE_OF_CALL.selected(), _user_of_call]
MESSAGE_COLUMNS = [
    *messages.c["conversation_key", "position", "job_id", "file_bytes"],
    *_LARGE_OF_MESSAGE.selected(),
]
_as_job, _as_call = _LARGE_OF_JOB.into(JobSnapshot.snapshot), _LARGE_OF_CALL.into(CallSnapshot.snapshot)
as_message = _LARGE_OF_MESSAGE.into(ListedMessage)
_own_job = (jobs.c.id == Arg("id"), unindexed(jobs.c.tenant) == Arg("tenant"))
_in_order = (calls.c.job_id, calls.c.step, calls.c.position)

_owner = select(conversations.c.owner).where(
    conversations.c.key == jobs.c.conversation_key, conversations.c.ownership == Ownership.PRIVATE.value
)
# The jobs that a user's browser token may reach.
JOBS_OF_OWNER = (
    _owner.correlate(jobs).scalar_subquery() == Arg("owner"),
    jobs.c.kind.not_in([JobKind.CHILD.value, JobKind.REPLAY.value]),
)

_JOB = Sql(select(*_JOB_COLUMNS).where(*_own_job), _as_job)
_JOBS = Sql(
    select(*_JOB_COLUMNS).where(Among(jobs.c.id, "ids"), unindexed(jobs.c.tenant) == Arg("tenant")), _as_job
)
_JOB_WITH_ANSWER = Sql(
    select(*_SMALL_OF_JOB, *jobs.c["metadata", "output", "parsed"]).where(*_own_job), JobSnapshot.snapshot
)
_CALLS_OF_JOB = Sql(select(*_CALL_COLUMNS).where(calls.c.job_id == Arg("id")).order_by(*_in_order), _as_call)
ARGUMENTS = Sql(select(calls.c.arguments).where(calls.c.id == Arg("id")), Call.snapshot)
_MESSAGE_IF_SMALL = Sql(
    select(*MESSAGE_COLUMNS).where(
        messages.c.conversation_key == Arg("key"), messages.c.position == Arg("position")
    ),
    as_message,
)
_CALLS_OF_JOBS = Sql(
    select(*_CALL_COLUMNS).where(Among(calls.c.job_id, "ids")).order_by(*_in_order), _as_call
)
_CALLS = Sql(select(*_CALL_COLUMNS).where(Among(calls.c.id, "ids")), _as_call)
TRANSITIONS = Sql(
    select(*events.c["last", "at", "items"])
    .where(events.c.job_id == Arg("id"), events.c.last > Arg("after"))
    .order_by(events.c.last)
    .limit(Arg("count")),
    Transition,
)
_PROGRESS = Sql(select(*jobs.c["id", "status", "event_count"]).where(Among(jobs.c.id, "ids")), Job.snapshot)
_MESSAGES = Sql(
    select(*MESSAGE_COLUMNS)
    .where(messages.c.conversation_key == KEY_BY_LOOKUP, messages.c.position > Arg("after"))
    .order_by(messages.c.position)
    .limit(Arg("count")),
    as_message,
)
MESSAGE = Sql(
    select(messages.c.message).where(
        messages.c.conversation_key == Arg("key"), messages.c.position == Arg("position")
    )
)
_BACKLOG = Sql(
    select(calls.c.name, func.count().label("count"))
    .where(calls.c.status == CallStatus.QUEUED, calls.c.tenant == Arg("tenant"))
    .where(unindexed(calls.c.waits_for) != WaitsFor.SCHEDULED.value)
    .group_by(calls.c.name)
)
_of_tool = (calls.c.tenant == Arg("tenant"), calls.c.name == Arg("tool"))
# A tool may use a rejection's code too, but then the call has an attempt.
_rejected = and_(
    cast(calls.c.error, Text).startswith(f'{{"code":"{Code.REJECTED}"'), cast(calls.c.attempts, Text) == "[]"
)
_TROUBLES: dict[str, list[Any]] = {
    "failed": [calls.c.status == CallStatus.FAILED, ~_rejected],
    "resolvable": [text(RESOLVABLE)],
}
_HAS_MANY_CALLS = Sql(select(calls.c.job_id).where(*_of_tool).order_by(calls.c.job_id).offset(2000).limit(1))
_of_version = (unindexed(jobs.c.tenant) == Arg("tenant"), jobs.c.agent_version == Arg("agent_version"))
_HAS_MANY_JOBS = Sql(select(jobs.c.id).where(*_of_version).offset(2000).limit(1))
_SETUP = Sql(
    select(*SPEC_COLUMNS, *jobs.c["agent", "agent_version", "submitted_with"]).where(*_own_job), Job.snapshot
)
_SETTINGS = Sql(select(*SPEC_COLUMNS, *jobs.c["watched", "status"]).where(*_own_job), Job.snapshot)
_WATCH = Sql(update(jobs).where(jobs.c.id == Arg("id")).values(watched=True))
CALL_IDS = Sql(select(calls.c.id).where(calls.c.job_id == Arg("id")), Call.snapshot)
PING = Sql(select(func.count().label("count")).where(jobs.c.id == ""))


def jobs_with_calls(store: Store, tenant: str, job_ids: list[str]) -> dict[str, JobWithCalls]:
    found, their_calls = store.read(_JOBS(ids=job_ids, tenant=tenant), _CALLS_OF_JOBS(ids=job_ids))
    by_id: dict[str, JobWithCalls] = {each.id: (each, []) for each in found}
    for each in their_calls:
        if each.job_id in by_id:
            by_id[each.job_id][1].append(each)
    return by_id


def job(store: Store, tenant: str, job_id: str, *, whole: bool = False) -> JobSnapshot | None:
    """With `whole`, the job has its large values themselves."""
    return store.first((_JOB_WITH_ANSWER if whole else _JOB)(id=job_id, tenant=tenant))


def job_with_events(
    store: Store, tenant: str, job_id: str, after: int, count: int
) -> tuple[JobSnapshot, list[StoredEvent]] | None:
    """Return the job, and the events of up to `count` transitions."""
    found, rows = store.read(_JOB(id=job_id, tenant=tenant), TRANSITIONS(id=job_id, after=after, count=count))
    return (found[0], _numbered(rows, after)) if found else None


def all_events(store: Store, job: Job) -> Iterator[StoredEvent]:
    """Yield the events that the job had when it was read."""
    after = 0
    while after < job.event_count:
        rows = store.rows(TRANSITIONS(id=job.id, after=after, count=_TRANSITIONS_AT_ONCE))
        if not rows:
            return
        yield from (item for item in _numbered(rows, after) if item["number"] <= job.event_count)
        after = rows[-1].last


def _numbered(rows: list[Transition], after: int) -> list[StoredEvent]:
    return [
        item | {"number": number, "at": row.at}
        for row in rows
        for number, item in enumerate(row.items, start=row.last - len(row.items) + 1)
        if number > after
    ]


def calls_and_messages(
    store: Store, job: Job, call_ids: list[str] | None, positions: list[int]
) -> tuple[list[CallSnapshot], list[ListedMessage]]:
    """Return those of a job's calls and messages that still exist. With no `call_ids`, all calls are read."""
    its_calls, *found = store.read_all(
        [
            _CALLS_OF_JOB(id=job.id) if call_ids is None else _CALLS(ids=call_ids),
            *(_MESSAGE_IF_SMALL(key=job.conversation_key, position=position) for position in positions),
        ]
    )
    return its_calls, [rows[0] for rows in found if rows]


def call(store: Store, tenant: str, call_id: str) -> CallSnapshot | None:
    found = store.first(_CALLS(ids=[call_id]))
    return found if found and found.tenant == tenant else None


def progress(store: Store, job_ids: list[str]) -> list[Job]:
    return store.rows(_PROGRESS(ids=job_ids))


def setup_of(store: Store, tenant: str, job_id: str) -> Setup:
    if not (job := store.first(_SETUP(id=job_id, tenant=tenant))):
        raise not_found("job", job_id)
    return Setup(read_spec(store, vars(job)), job.agent, job.agent_version, job.overrides)


def start_watching(store: Store, tenant: str, job_id: str) -> JobSpec | None:
    """Have each of the job's events announced from now on, and give its spec."""
    job = store.first(_SETTINGS(id=job_id, tenant=tenant))
    if job and not job.watched and job.status != JobStatus.COMPLETED:
        store.run(_watch, job_id)
    return read_spec(store, vars(job)) if job else None


def _watch(tx: Transaction, job_id: str) -> None:
    tx.write(_WATCH(id=job_id))
    tx.announce("ready", 0)  # a loop may have skipped the job while this had it locked


def list_jobs(
    store: Store, tenant: str, filters: dict[str, Any], after: str | None, count: int, oldest_first: bool
) -> Iterator[tuple[JobSnapshot, list[CallSnapshot]]]:
    """Each job with its calls, which are read a few jobs at a time as the caller goes on."""
    lookup = lookup_of(tenant, filters.get("conversation_id", ""))
    narrower = {
        "conversation_id",
        "user",
        "replay_of",
        "schedule",
        "agent",
        "agent_version",
        "with_call",
        "since",
        "until",
    }
    from_calls = "tool" in filters and not filters.keys() & narrower
    if from_calls and "status" in filters:
        from_calls = not store.rows(_HAS_MANY_CALLS(tenant=tenant, tool=filters["tool"]))
    with_call = filters.get("with_call")
    statement = _job_list(frozenset(filters), after is not None, oldest_first, from_calls, with_call)
    found = store.rows(
        statement(tenant=tenant, lookup=lookup, after=after, count=count, **_ids(filters, "job"))
    )
    for batch in _in_batches(found):
        by_job: dict[str, list[CallSnapshot]] = {job.id: [] for job in batch}
        for each in store.rows(_CALLS_OF_JOBS(ids=list(by_job))):
            by_job[each.job_id].append(each)
        yield from ((job, by_job[job.id]) for job in batch)


def _in_batches(found: list[JobSnapshot]) -> Iterator[list[JobSnapshot]]:
    start = call_count = 0
    for end, job in enumerate(found, start=1):
        call_count += job.call_count
        if call_count >= _CALLS_AT_ONCE or end == len(found):
            yield found[start:end]
            start, call_count = end, 0


def list_calls(
    store: Store, tenant: str, filters: dict[str, Any], after: str | None, count: int, oldest_first: bool
) -> list[CallSnapshot]:
    rare_version = "agent_version" in filters and not store.rows(_HAS_MANY_JOBS(tenant=tenant, **filters))
    statement = _call_list(frozenset(filters), after is not None, oldest_first, rare_version)
    return store.rows(statement(tenant=tenant, after=after, count=count, **_ids(filters, "call")))


def list_messages(
    store: Store, tenant: str, conversation_id: str, after: int, count: int
) -> list[ListedMessage] | None:
    lookup = lookup_of(tenant, conversation_id)
    found, page = store.read(FIND_KEY(lookup=lookup), _MESSAGES(lookup=lookup, after=after, count=count))
    return page if found else None


def message_as_sent(store: Store, entry: ListedMessage) -> Any:
    """A listed message, with the files that came inline back in it."""
    message = entry.message
    if entry.file_bytes and isinstance(message, LargeValue):
        whole = store.first(MESSAGE(key=entry.conversation_key, position=entry.position))
        message = whole["message"] if whole else {}
    return files.as_sent(store, message) if entry.file_bytes else message


def backlog(store: Store, tenant: str) -> dict[str, int]:
    return {row["name"]: row["count"] for row in store.rows(_BACKLOG(tenant=tenant))}


@cache
def _job_list(
    filters: frozenset[str], paged: bool, oldest_first: bool, from_calls: bool, with_call: str | None
) -> Sql[JobSnapshot]:
    """It starts from one index: that of the conversation, user, original, agent, tool's calls, or tenant."""
    statement = select(*_JOB_COLUMNS)
    status: ColumnElement[str] = unindexed(jobs.c.status)
    if "conversation_id" in filters:
        statement = statement.where(jobs.c.conversation_key == KEY_BY_LOOKUP)
        if "user" in filters:
            statement = statement.where(jobs.c.user == Arg("user", jobs.c.user.type))
    elif "user" in filters:
        statement = statement.where(*JOBS_OF_USER)
    elif filters & {"replay_of", "schedule"}:
        statement = statement.where(unindexed(jobs.c.tenant) == Arg("tenant"))
    elif "agent_version" in filters:
        statement = statement.where(*_of_version)
    elif "agent" in filters:
        statement = statement.where(unindexed(jobs.c.tenant) == Arg("tenant"), jobs.c.agent == Arg("agent"))
    elif from_calls:
        using = select(calls.c.job_id).distinct().where(*_of_tool)
        using = using if "status" in filters else _page(using, calls.c.job_id, paged, oldest_first)
        statement = statement.where(jobs.c.id.in_(using))
    else:
        statement, status = statement.where(jobs.c.tenant == Arg("tenant")), jobs.c.status
    if "status" in filters:
        statement = statement.where(status == Arg("status"))
    if "schedule" in filters:
        statement = statement.where(jobs.c.schedule == Arg("schedule"))
    if "replay_of" in filters:
        statement = statement.where(jobs.c.kind == JobKind.REPLAY.value, jobs.c.cause_id == Arg("replay_of"))
    if "agent_version" in filters:
        statement = statement.where(unindexed(jobs.c.agent_version) == Arg("agent_version"))
    if "agent" in filters and filters & {"conversation_id", "user", "replay_of", "schedule", "agent_version"}:
        statement = statement.where(unindexed(jobs.c.agent) == Arg("agent"))
    if "owner" in filters:
        statement = statement.where(*JOBS_OF_OWNER)
    if "tool" in filters and not from_calls:
        # Not EXISTS, which may be planned as a join that reads every call.
        uses = select(calls.c.id).where(calls.c.job_id == jobs.c.id, unindexed(calls.c.name) == Arg("tool"))
        statement = statement.where(uses.limit(1).scalar_subquery().is_not(None))
    if with_call:
        troubled = select(calls.c.job_id).where(calls.c.tenant == Arg("tenant"), *_TROUBLES[with_call])
        if "tool" in filters:
            troubled = troubled.where(unindexed(calls.c.name) == Arg("tool"))
        statement = statement.where(jobs.c.id.in_(troubled))
    statement = _in_period(statement, jobs, filters)
    return Sql(
        _page(statement, unindexed(jobs.c.id) if from_calls else jobs.c.id, paged, oldest_first), _as_job
    )


@cache
def _call_list(
    filters: frozenset[str], paged: bool, oldest_first: bool, rare_version: bool
) -> Sql[CallSnapshot]:
    """It starts from the job's calls, from the user's jobs, or from the index that suits its filters."""
    of_jobs: list[ColumnElement[bool]] = [calls.c.job_id == Arg("job_id")] if "job_id" in filters else []
    if "user" in filters:
        of_jobs.append(Among(calls.c.job_id, select(jobs.c.id).where(*JOBS_OF_USER)))
    if "tree" in filters:
        of_jobs.append(Among(calls.c.job_id, JOBS_OF_TREE))
    if rare_version:
        of_jobs.append(Among(calls.c.job_id, select(jobs.c.id).where(*_of_version)))
    names = sorted(filters & {"status", "name"} | {"tenant"})
    equal = [(unindexed(calls.c[name]) if of_jobs else calls.c[name]) == Arg(name) for name in names]
    statement = _in_period(select(*_CALL_COLUMNS).where(*of_jobs, *equal), calls, filters)
    if "agent_version" in filters and not rare_version:
        version = select(jobs.c.agent_version).where(jobs.c.id == calls.c.job_id).scalar_subquery()
        statement = statement.where(version == Arg("agent_version"))
    if "scheduled" in filters:
        statement = statement.where(calls.c.waits_for == WaitsFor.SCHEDULED.value)
    if "resolvable" in filters:
        statement = statement.where(text(RESOLVABLE))  # SQLite needs the index's own words
    return Sql(
        _page(statement, unindexed(calls.c.id) if of_jobs else calls.c.id, paged, oldest_first), _as_call
    )


def _in_period(statement: Select[Any], table: Table, filters: frozenset[str]) -> Select[Any]:
    """`created_at` decides. The bounds on the ids, which `_ids` gives, only narrow the search of an index."""
    if "since" in filters:
        statement = statement.where(table.c.created_at >= Arg("since", Double()), table.c.id > Arg("first"))
    if "until" in filters:
        statement = statement.where(table.c.created_at < Arg("until", Double()), table.c.id < Arg("last"))
    return statement


def _ids(filters: dict[str, Any], kind: str) -> dict[str, Any]:
    """Adds the bounds of the period's ids. An id goes by its maker's clock, and not by the database's."""
    first, last = filters.get("since", 0) - _CLOCK_SKEW, filters.get("until", 0) + _CLOCK_SKEW
    return filters | {"first": id_prefix(kind, first), "last": id_prefix(kind, last)}


def _page(statement: Select[Any], key: Any, paged: bool, oldest_first: bool) -> Select[Any]:
    if paged:
        statement = statement.where(key > Arg("after") if oldest_first else key < Arg("after"))
    return statement.order_by(key if oldest_first else key.desc()).limit(Arg("count"))
