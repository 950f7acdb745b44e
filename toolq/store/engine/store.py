"""Runs transitions, and tells the broker what they committed."""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from toolq.broker.messages import Delivery, Notice
from toolq.core.errors import DatabaseUnavailable
from toolq.database.connection import Conflict
from toolq.database.pool import Pool
from toolq.database.reader import Reader
from toolq.database.sql import Query
from toolq.greenlets import Greenlets, off_loop
from toolq.store.engine.lanes import Lanes
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import Work, WorkHandler
from toolq.tracing import open_tracer

P = ParamSpec("P")
T = TypeVar("T")
log = logging.getLogger("toolq.store")

_CONFLICT_TRIES = 8
_AT_ONCE = 0.5


class Publisher(Protocol):
    def publish(self, deliveries: list[Delivery], notices: list[Notice]) -> None:
        """This never raises, because the sweeper sends lost calls again."""


class Store(Reader):
    def __init__(
        self,
        url: str,
        connections: int,
        publisher: Publisher,
        handlers: Mapping[Work, WorkHandler],
    ) -> None:
        self.pool = Pool(url, connections)
        self.broker: str | None = getattr(publisher, "name", None)
        """Where this process's calls go, if its publisher says."""
        self.lanes = Lanes()
        self.tracer = open_tracer()
        self._connections, self._greenlets = connections, Greenlets()
        self._publisher, self._handlers = publisher, handlers

    def run(
        self, transition: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a transition in one transaction. An exception from it undoes all that it did."""
        result, tx = self._commit(transition, *args, **kwargs)
        pending = tx.work_after_commit
        try:
            while pending:
                work, key = next(iter(pending))
                del pending[work, key]
                pending |= self._commit(self._handlers[work].transition, key)[1].work_after_commit
        except DatabaseUnavailable as error:
            log.warning("Left to the sweeper, as the database is away: %s", error)
        except Exception:  # the transition itself has committed, and its caller must hear so
            log.exception("Work after a commit failed, and is left to the sweeper.")
        return result

    def on_loop(self, work: Callable[[], T]) -> Awaitable[T]:
        """Start brief work from an event loop. SQLite cannot be suspended, so it gets a thread."""
        return self._greenlets.run(work if self.pool.dialect == "postgresql" else lambda: off_loop(work))

    def read_all(self, queries: Sequence[Query[Any]]) -> list[list[Any]]:
        """Return each query's rows, all as of one moment. It takes no locks."""
        several, tries = len(queries) > 1, 0
        while True:
            started, tries = time.monotonic(), tries + 1
            try:
                with self.pool.connection() as connection:
                    return connection.exchange(queries, begin="read" if several else None, commit=several)
            except DatabaseUnavailable:
                if not self._may_be_stale(started, tries):
                    raise

    def close(self) -> None:
        self._greenlets.close()
        self.pool.close()
        if self.tracer:
            self.tracer.close()

    def _commit(self, transition: Callable[..., T], /, *args: Any, **kwargs: Any) -> tuple[T, Transaction]:
        tries = 0
        while True:
            started, tries, tx = time.monotonic(), tries + 1, None
            try:
                with self.pool.connection() as connection:
                    tx = Transaction(connection, self.lanes, self.tracer)
                    result = transition(tx, *args, **kwargs)
                    tx.commit()
            except Conflict as conflict:
                if tries >= _CONFLICT_TRIES:
                    raise DatabaseUnavailable(f"too much contention: {conflict}") from None
            except DatabaseUnavailable:
                if tx is None or tx.begun or not self._may_be_stale(started, tries):
                    raise
            else:
                if tx.deliveries or tx.notices:
                    self._publisher.publish(tx.deliveries, list(tx.notices))
                if self.tracer:
                    self.tracer.send(tx.spans)
                return result, tx

    def _may_be_stale(self, started: float, tries: int) -> bool:
        """After the database restarts, each pooled connection fails once, and at once."""
        return tries <= self._connections and time.monotonic() - started < _AT_ONCE
