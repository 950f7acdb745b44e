"""PostgreSQL, through libpq's pipeline mode.

A transition is two round trips, one to lock and read and one to write and commit. Sent this way, it
takes a quarter of the CPU time that it takes statement by statement through SQLAlchemy's executor.
"""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import DiagnosticField, ExecStatus, PipelineStatus, TransactionStatus
from psycopg.pq.abc import PGresult
from sqlalchemy import func, select, text

from toolq.core.errors import DatabaseUnavailable, DiskFull
from toolq.database.connection import Conflict, Mode
from toolq.database.merging import Statement, merged_statements
from toolq.database.sql import Compiled, Query, Sql
from toolq.greenlets import off_loop, wait_for_socket

CONNECT_OPTIONS = {
    "connect_timeout": "3",
    "application_name": "toolq",
    # A server that vanishes with no goodbye, as in a failover, is noticed within a lease.
    "tcp_user_timeout": "8000",
    "keepalives_idle": "5",
    "keepalives_interval": "1",
}
MANY_ROWS = 256
"""Work on more rows than this would hold up an event loop."""
_SILENCE_SECONDS = 30
# A frozen process loses its locks before those who wait for them give up, and well within a lease.
_BOUNDS = {"idle_in_transaction_session_timeout": "4s", "lock_timeout": "6s"}
# A plan that was made while a table was small is kept as the table grows, so it must use the index.
# A bitmap scan never marks an entry dead, so would read all past work again until the next vacuum.
_PLANNING = {"enable_seqscan": "off", "enable_bitmapscan": "off", "jit": "off"}

_BEGIN = {
    "write": Sql(text("BEGIN ISOLATION LEVEL READ COMMITTED"))(),
    "read": Sql(text("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"))(),
}
_BOUND_THIS_TRANSACTION = Sql(select(*(func.set_config(k, v, True).label(k) for k, v in _BOUNDS.items())))()
_COMMIT = Sql(text("COMMIT"))()
_ROLLBACK = Sql(text("ROLLBACK"))()

_LOST_RACE = ("40", "23505")
_DISK_FULL = "53100"
_READ_ONLY = b"25006"
_AWAY = ("08", "25", "53", "55", "57", "58")


class PostgresConnection:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        connection.autocommit = True
        connection.prepare_threshold = None
        self._libpq = connection.pgconn
        self._loader = Transformer(connection)
        self._prepared: set[int] = set()
        self._demoted = False
        # A pooler such as PgBouncer makes up the process id that it announces. Behind one, each
        # transaction may get another server session, so nothing can be kept there.
        announced = connection.info.backend_pid
        self._owns_session = connection.execute("SELECT pg_backend_pid()").fetchone() == (announced,)
        if self._owns_session:
            connection.execute(";".join(f"SET {k} = '{v}'" for k, v in (_BOUNDS | _PLANNING).items()))

    def exchange(self, queries: Sequence[Query[Any]], *, begin: Mode | None, commit: bool) -> list[list[Any]]:
        opening = [_BEGIN[begin]] if begin else []
        if begin and not self._owns_session:
            opening.append(_BOUND_THIS_TRANSACTION)
        statements = list(merged_statements([*opening, *queries, *([_COMMIT] if commit else [])]))
        try:
            results = self._pipeline(statements)
        except (psycopg.OperationalError, OSError) as error:
            raise DatabaseUnavailable(str(error).strip()) from None
        answered = islice(zip(statements, results, strict=True), len(opening), None)
        found = (self._records(each, result) for (each, _), result in answered if each.columns)
        return [next(found) if sql.compiled("postgresql").columns else [] for sql, _ in queries]

    def rollback(self) -> bool:
        if self._demoted or self._libpq.pipeline_status != PipelineStatus.OFF:
            return False
        try:
            if self._libpq.transaction_status != TransactionStatus.IDLE:
                self._pipeline([(_ROLLBACK[0].compiled("postgresql"), [])], prepare=False)
        except (psycopg.OperationalError, OSError, DatabaseUnavailable):
            return False
        return True

    def _pipeline(self, statements: list[Statement], prepare: bool = True) -> list[PGresult]:
        libpq = self._libpq
        libpq.enter_pipeline_mode()
        preparing: dict[int, int] = {}
        for number, (statement, parameters) in enumerate(statements):
            if not (prepare and self._owns_session):
                libpq.send_query_params(statement.text.encode(), _encode(parameters))
                continue
            name = b"toolq_%d" % statement.serial
            if statement.serial not in self._prepared and statement.serial not in preparing:
                preparing[statement.serial] = number + len(preparing)
                libpq.send_prepare(name, statement.text.encode())
            libpq.send_query_prepared(name, _encode(parameters))
        libpq.pipeline_sync()
        results = self._receive()
        libpq.exit_pipeline_mode()

        self._prepared.update(s for s, at in preparing.items() if results[at].status == ExecStatus.COMMAND_OK)
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                # After a failover, a new connection may reach the new primary where this one cannot.
                self._demoted = result.error_field(DiagnosticField.SQLSTATE) == _READ_ONLY
                raise _error_of(result)
        for at in reversed(preparing.values()):
            del results[at]
        return results

    def _receive(self) -> list[PGresult]:
        libpq, between_statements = self._libpq, False
        results: list[PGresult] = []
        while libpq.flush():
            self._wait(or_writable=True)
        while True:
            while libpq.is_busy():
                self._wait()
            result = libpq.get_result()
            if result is None and between_statements:
                raise DatabaseUnavailable("the server closed the connection")
            between_statements = result is None
            if result is not None:
                if result.status == ExecStatus.PIPELINE_SYNC:
                    return results
                results.append(result)

    def _wait(self, or_writable: bool = False) -> None:
        if not wait_for_socket(self._libpq.socket, _SILENCE_SECONDS, or_writable=or_writable):
            raise DatabaseUnavailable(f"the server was silent for {_SILENCE_SECONDS} seconds")
        self._libpq.consume_input()

    def _records(self, statement: Compiled, result: PGresult) -> list[Any]:
        if not result.ntuples:
            return []
        self._loader.set_pgresult(result)
        rows = self._loader.load_rows(0, result.ntuples, tuple)
        self._loader.set_pgresult(None)  # or an idle connection would keep its last rows in memory
        return off_loop(statement.records, rows) if len(rows) > MANY_ROWS else statement.records(rows)


def _encode(parameters: list[Any]) -> list[bytes | None]:
    # libpq would cut a string at a NUL, and so make "job_1\0x" find job_1.
    return [None if value is None else str(value).encode().replace(b"\0", b"?") for value in parameters]


def _error_of(result: PGresult) -> Exception:
    # Only the primary message: the details quote rows, and so users' data.
    state = (result.error_field(DiagnosticField.SQLSTATE) or b"08").decode()
    message = result.error_field(DiagnosticField.MESSAGE_PRIMARY) or b"the connection was lost"
    if state == _DISK_FULL:
        return DiskFull(message.decode(errors="replace"))
    kind = (
        Conflict if state.startswith(_LOST_RACE) else DatabaseUnavailable if state.startswith(_AWAY) else None
    )
    return (kind or psycopg.DatabaseError)(message.decode(errors="replace"))
