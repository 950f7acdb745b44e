"""One transition: it locks and reads, decides in Python, and sends its writes with the commit."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import Table, select

from toolq.broker.messages import Delivery, Notice
from toolq.database.connection import Connection
from toolq.database.sql import Now, Query, Record, Sql, insert_into, update_by_id
from toolq.store.engine import tables
from toolq.store.engine.lanes import Lanes
from toolq.store.engine.rows import Job, Row, new_id
from toolq.tracing import Span

P = ParamSpec("P")
R = TypeVar("R", bound=Row)

_CLOCK = Sql(select(Now().label("now")))()
_ADD_EVENTS = insert_into(tables.events)
_ADD_FACTS = insert_into(tables.facts)
_ADD_WEBHOOK = insert_into(tables.webhooks)
_SETTLED = frozenset(f"job.{status}" for status in ("requires_action", *tables.FINAL))


class Transaction:
    now: float
    """The database's clock as of the first read, once that read had its locks."""

    def __init__(self, connection: Connection, lanes: Lanes, traced: bool = False) -> None:
        self.lanes, self.traced = lanes, traced
        self.begun = False
        self.deliveries: list[Delivery] = []
        self.notices: list[Notice] = []
        self.spans: list[Span] = []
        self.follow_ups: list[Callable[[Transaction], object]] = []
        self._connection = connection
        self._writes: list[Query] = []
        self._ahead: dict[object, list[Record]] = {}
        self._rows: dict[str, Row] = {}
        self._events: dict[Job, list[Record]] = {}
        self._facts: list[tuple[Any, ...]] = []

    def read(self, *queries: Query) -> list[list[Record]]:
        """Each query's rows, in one round trip. They see what this transaction has written so far."""
        if self._ahead and all(_key(query) in self._ahead for query in queries):
            return [self._ahead.pop(_key(query)) for query in queries]
        self._write_rows()
        writes, self._writes = self._writes, []
        if self.begun:
            return self._connection.exchange([*writes, *queries], begin=None, commit=False)[len(writes) :]
        *results, clock = self._connection.exchange([*writes, *queries, _CLOCK], begin="write", commit=False)
        self.begun, self.now = True, clock[0]["now"]
        return results[len(writes) :]

    def read_ahead(self, *queries: Query) -> None:
        """Take in one round trip the locks that several transitions are about to ask for one by one."""
        self._ahead = dict(zip(map(_key, queries), self.read(*queries), strict=True))

    def rows(self, query: Query) -> list[Record]:
        return self.read(query)[0]

    def write(self, query: Query) -> None:
        self._writes.append(query)

    def add(self, row: R) -> R:
        self._rows[row.id] = row
        return row

    def load(self, kind: type[R], record: Record) -> R:
        """The record as a row whose changes are saved. The same id always gives the same object."""
        known = self._rows.get(record["id"])
        if not isinstance(known, kind):
            return self.add(kind(record))
        vars(known).update(record | vars(known))
        return known

    def emit(self, job: Job, event: str, **data: Any) -> None:
        """Store an event. Its number is taken under the job's lock, so a reader never skips one."""
        job.event_count += 1
        item = {"event": event, **data}
        self._events.setdefault(job, []).append(item)
        if job.webhooks and event in _SETTLED:
            due = {"created_at": self.now, "due_at": self.now, "tries": 0}
            self.write(_ADD_WEBHOOK(id=new_id("msg"), job_id=job.id, event=item, **due))
            self.announce("webhook")

    def measure(self, *fact: Any) -> None:
        """Note a fact for the metrics. All of them are one new row, for which no one else waits."""
        self._facts.append(fact)

    def announce(self, *notice: Any) -> None:
        """Tell the orchestrators after the commit. A notice only saves time: each has a slow poll too."""
        if notice not in self.notices:
            self.notices.append(notice)

    def then(
        self, transition: Callable[Concatenate["Transaction", P], object], *a: P.args, **k: P.kwargs
    ) -> None:
        """Run another transition after the commit, for work that needs other locks.

        It may never run, so the sweeper must be able to find the same work.
        """
        self.follow_ups.append(partial(_run, transition, a, k))

    def commit(self) -> None:
        for job, items in self._events.items():
            self.write(_ADD_EVENTS(job_id=job.id, last=job.event_count, at=self.now, items=items))
            if job.watched or any(item["event"] in _SETTLED for item in items):
                self.announce("job", job.id, job.status)
        for row in self._rows.values():
            # Also where this transaction did not make it ready: a loop skips a job that is locked.
            if isinstance(row, Job) and row.ready_at is not None:
                self.announce("ready", max(0, row.ready_at - self.now))
        if self._facts:
            self.write(_ADD_FACTS(id=new_id("fact"), at=self.now, items=self._facts))
        self._write_rows()
        if self.begun or self._writes:
            begin, self.begun = not self.begun, True
            self._connection.exchange(self._writes, begin="write" if begin else None, commit=True)

    def _write_rows(self) -> None:
        for row in self._rows.values():
            if not row.stored:
                self._writes.append((_insert(row.table), vars(row).copy()))
            elif row.changed:
                self._writes.append((_update(row.table, frozenset(row.changed)), vars(row).copy()))
            else:
                continue
            row.mark_stored()


def _key(query: Query) -> object:
    return query[0], *query[1].values()


def _run(transition: Callable[..., object], args: Any, kwargs: Any, tx: Transaction) -> object:
    return transition(tx, *args, **kwargs)


_insert = cache(insert_into)


@cache
def _update(table: Table, columns: frozenset[str]) -> Sql:
    return update_by_id(table, *sorted(columns))
