"""One transition: it locks and reads, decides in Python, and sends its writes with the commit."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import Table, select

from toolq.broker.messages import Delivery, Notice
from toolq.core.statuses import FINAL, JOB_MOVES, JobStatus
from toolq.database.connection import Connection
from toolq.database.reader import Reader
from toolq.database.sql import CLOCK, Arg, Query, Record, Sql, insert_into, update_by_id
from toolq.store.engine import tables
from toolq.store.engine.alignment import align_jobs
from toolq.store.engine.lanes import Lanes
from toolq.store.engine.rows import Job, Row, new_id
from toolq.store.engine.work import Work
from toolq.tracing import Span

if TYPE_CHECKING:
    from toolq.tracing.tracer import Tracer

R = TypeVar("R", bound=Row)

_ADD_EVENTS = insert_into(tables.events, "job_id", "last", "at", "items")
_ADD_FACTS = insert_into(tables.facts)
_ADD_WEBHOOK = insert_into(tables.webhooks, "id", "job_id", "event", "created_at", "due_at", "tries")
_ENDS_OR_NEEDS_ACTION = frozenset(f"job.{status}" for status in (JobStatus.REQUIRES_ACTION, *FINAL))


class Transaction(Reader):
    now: float
    """The database's clock as of the first read, once that read had its locks."""

    def __init__(self, connection: Connection, lanes: Lanes, tracer: "Tracer | None" = None) -> None:
        self.lanes, self.tracer, self.traced = lanes, tracer, tracer is not None
        self.begun = False
        self.deliveries: list[Delivery] = []
        self.notices: dict[Notice, None] = {}
        self.spans: list[Span] = []
        self.work_after_commit: dict[tuple[Work, str], None] = {}
        self.locked_effects: set[str] = set()
        self.limits_in_use: dict[str, Record] = {}
        """For each limited tool that this transaction has locked, how much of its limits is taken."""
        self.new_messages: dict[str, list[Any]] = {}
        """The `StoredMessage`s that this transaction has written, by their conversation's key."""
        self._connection = connection
        self._writes: list[Query] = []
        self._last_writes: dict[str, Query] = {}
        self._rows: dict[str, Row] = {}
        self._events: dict[Job, list[Record]] = {}
        self._facts: list[tuple[Any, ...]] = []

    def read_all(self, queries: Sequence[Query[Any]]) -> list[list[Any]]:
        """Return each query's rows, in one round trip. The queries see this transaction's own writes."""
        self._save_rows()
        writes, self._writes = self._writes, []
        if self.begun:
            return self._connection.exchange([*writes, *queries], begin=None, commit=False)[len(writes) :]
        *results, clock = self._connection.exchange([*writes, *queries, CLOCK], begin="write", commit=False)
        self.begun, self.now = True, clock[0]["now"]
        return results[len(writes) :]

    def write(self, query: Query) -> None:
        self._writes.append(query)

    def write_last(self, key: str, query: Query) -> None:
        """Write with the commit, in the order of the keys, so that two transactions cannot deadlock there."""
        self._last_writes[key] = query

    def add(self, row: R) -> R:
        self._rows[getattr(row, row.primary_key)] = row
        return row

    def load(self, kind: type[R], record: Record) -> R:
        """Wrap a locked record in a row whose updates are saved. One key always gives the same object."""
        known = self.held(kind, record[kind.primary_key])
        if known is None:
            return self.add(kind(record))
        known.large.update({name: record[name] for name in record.keys() - kind.small - known.large.keys()})
        return known

    def held(self, kind: type[R], key: str) -> R | None:
        """Return the row, if this transaction has it already."""
        return row if isinstance(row := self._rows.get(key), kind) else None

    def large(self, row: Row, column: str) -> Any:
        """Return a large column. That costs a round trip, unless it was named when the row was locked."""
        if column not in row.large:
            row.large.update(self.rows(_select(row.table, column)(key=getattr(row, row.primary_key)))[0])
        return row.large[column]

    def emit(self, job: Job, event: str, *, webhook: bool = False, **data: Any) -> None:
        """Store an event. Its number is taken under the job's lock, so a reader never skips one."""
        job.update(event_count=job.event_count + 1)
        if job.numbered_events and not job.in_feed:
            job.update(in_feed=True)
        item = {"event": event, **data}
        self._events.setdefault(job, []).append(item)
        # A sub-agent's job ends into its parent's, so only its need for action is of interest outside.
        notable = webhook or (
            event == "job.requires_action" if job.parent_call_id else event in _ENDS_OR_NEEDS_ACTION
        )
        if job.webhooks and notable:
            due = {"created_at": self.now, "due_at": self.now, "tries": 0}
            self.write(_ADD_WEBHOOK(id=new_id("msg"), job_id=job.id, event=item, **due))
            self.announce("webhook")

    def move_job(self, job: Job, status: JobStatus, **data: Any) -> None:
        assert (job.status, status) in JOB_MOVES, (job.status, status)
        job.update(status=status)
        self.emit(job, f"job.{status}", **data)

    def tell_parent(self, job: Job) -> None:
        """Have a sub-agent's call hear that its job has used more, has ended, or waits for something else."""
        if job.parent_call_id:
            job.update(has_news=True)
            self.then(Work.HEAR_FROM_CHILD, job.parent_call_id)

    def measure(self, *fact: Any) -> None:
        """Note a fact for the metrics. All of them are one new row, for which no one else waits."""
        self._facts.append(fact)

    def announce(self, *notice: Any) -> None:
        """Tell the orchestrators after the commit. A notice only saves time: each has a slow poll too."""
        self.notices[notice] = None

    def then(self, work: Work, key: str) -> None:
        """Run this work after the commit, once however often it is asked for."""
        self.work_after_commit[work, key] = None

    def commit(self) -> None:
        align_jobs(self, self._rows.values())
        for job, items in self._events.items():
            self.write(_ADD_EVENTS(job_id=job.id, last=job.event_count, at=self.now, items=items))
            if job.watched or any(item["event"] in _ENDS_OR_NEEDS_ACTION for item in items):
                self.announce("job", job.id, job.status)
            if job.watched:
                self.announce("conversation", job.conversation_key)
        for row in self._rows.values():
            # Also where this transaction did not make it ready: a loop skips a job that is locked.
            if isinstance(row, Job) and row.ready_at is not None:
                self.announce("ready", max(0, row.ready_at - self.now))
        if self._facts:
            self.write(_ADD_FACTS(id=new_id("fact"), at=self.now, items=self._facts))
        self._save_rows()
        self._writes += [self._last_writes[key] for key in sorted(self._last_writes)]
        if self.begun or self._writes:
            begin, self.begun = not self.begun, True
            self._connection.exchange(self._writes, begin="write" if begin else None, commit=True)

    def _save_rows(self) -> None:
        """Rows that need the same statement are written together, so that they can be merged."""
        by_statement: defaultdict[Sql, list[Query]] = defaultdict(list)
        for key, row in self._rows.items():
            if not row.stored:
                sql, values = _insert(row.table), vars(row) | row.large
            elif row.unsaved:
                sql, values = _update(row.table, frozenset(row.unsaved)), row.unsaved | {row.primary_key: key}
            else:
                continue
            by_statement[sql].append((sql, values))
            row.mark_saved()
        self._writes += chain(*by_statement.values())


_insert = cache(insert_into)


@cache
def _update(table: Table, columns: frozenset[str]) -> Sql:
    return update_by_id(table, *sorted(columns))


@cache
def _select(table: Table, column: str) -> Sql:
    [key] = table.primary_key
    return Sql(select(table.c[column]).where(key == Arg("key")))
