"""SQLite, where one writer at a time stands in for every row lock."""

import sqlite3
import time
from collections.abc import Sequence
from typing import Any

from toolq.core.errors import DatabaseUnavailable, DiskFull
from toolq.database.connection import Conflict, Mode
from toolq.database.sql import Query

CONNECT_OPTIONS = {
    "timeout": 10,
    "isolation_level": None,
    "check_same_thread": False,
    "cached_statements": 512,
}


class SkippingClock:
    """The time of a database that is thrown away after a test, which need not wait for what is due."""

    def __init__(self) -> None:
        self._skipped = 0.0

    def now(self) -> float:
        return time.time() + self._skipped

    def skip(self, seconds: float) -> None:
        self._skipped += max(0, seconds)

    def install(self, connection: sqlite3.Connection) -> None:
        connection.execute("PRAGMA synchronous = OFF")
        connection.create_function("julianday", 1, lambda _: self.now() / 86400 + 2440587.5)  # `Now` reads it


class SqliteConnection:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")

    def exchange(self, queries: Sequence[Query[Any]], *, begin: Mode | None, commit: bool) -> list[list[Any]]:
        execute, results = self._connection.execute, []
        try:
            if begin:
                # A transaction that starts as a reader cannot wait for the write lock later.
                execute("BEGIN IMMEDIATE" if begin == "write" else "BEGIN")
            for sql, values in queries:
                statement = sql.compiled("sqlite")
                results.append(
                    statement.records(execute(statement.text, statement.parameters(values)).fetchall())
                )
            if commit:
                execute("COMMIT")
        except sqlite3.IntegrityError as error:
            if error.sqlite_errorname in ("SQLITE_CONSTRAINT_UNIQUE", "SQLITE_CONSTRAINT_PRIMARYKEY"):
                raise Conflict(str(error)) from None
            raise
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_ERROR:
                raise
            is_full = error.sqlite_errorcode == sqlite3.SQLITE_FULL
            raise (DiskFull if is_full else DatabaseUnavailable)(str(error)) from None
        return results

    def rollback(self) -> bool:
        try:
            self._connection.rollback()
        except sqlite3.Error:
            return False
        return True
