"""The connections of one process. They do not survive a fork."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from sqlalchemy import Dialect, Engine, QueuePool, create_engine, event, exc, make_url

from toolq.core.errors import DatabaseUnavailable, DiskFull, SetupError
from toolq.database import postgres, sqlite
from toolq.database.connection import Connection
from toolq.greenlets import off_loop

_WAIT_SECONDS = 30


def open_engine(url: str, size: int = 1) -> Engine:
    address = make_url(url)
    options: dict[str, Any]
    if address.get_backend_name() == "sqlite":
        if sqlite3.sqlite_version_info < (3, 35):  # which brought RETURNING
            raise SetupError(
                f"TOOLQ_DATABASE_URL: this Python has SQLite {sqlite3.sqlite_version}, and toolq needs 3.35. "
                "Use a newer Python, or PostgreSQL."
            )
        try:
            Path(address.database or "").parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(f"TOOLQ_DATABASE_URL: its folder cannot be made: {error.strerror}.") from None
        options = dict(sqlite.CONNECT_OPTIONS)
    else:
        options = {k: v for k, v in postgres.CONNECT_OPTIONS.items() if k not in address.query}
        options |= {"client_encoding": "utf8", "prepare_threshold": None}
    return create_engine(
        address,
        connect_args=options,
        poolclass=QueuePool,
        pool_size=size,
        max_overflow=0,
        pool_use_lifo=True,
        pool_reset_on_return=None,
        hide_parameters=True,
    )


def _connect(dialect: Dialect, _: object, arguments: list[Any], options: dict[str, Any]) -> Any:
    return off_loop(dialect.connect, *arguments, **options)


class Pool:
    def __init__(self, url: str, size: int) -> None:
        self._engine = open_engine(url, size)
        event.listen(self._engine, "do_connect", _connect)
        # A greenlet must not wait inside SQLAlchemy's pool, where it would hold up its event loop.
        self._free = threading.Semaphore(size)
        self.dialect = self._engine.dialect.name
        self.saw_full_disk = False
        self.on_connect: Callable[[Any], None] | None = None
        """Is given each of the driver's connections, before its first use."""

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """A connection, on which an error rolls back whatever is open."""
        if not (self._free.acquire(blocking=False) or off_loop(self._free.acquire, timeout=_WAIT_SECONDS)):
            raise DatabaseUnavailable(f"no connection was free for {_WAIT_SECONDS} seconds")
        try:
            yield from self._check_out()
        finally:
            self._free.release()

    def _check_out(self) -> Iterator[Connection]:
        pooled = None
        try:
            pooled = self._engine.raw_connection()
            if "toolq" not in pooled.info:
                kind: Any = (
                    sqlite.SqliteConnection if self.dialect == "sqlite" else postgres.PostgresConnection
                )
                pooled.info["toolq"] = off_loop(kind, pooled.dbapi_connection)
                if self.on_connect:
                    self.on_connect(pooled.dbapi_connection)
        except (exc.DBAPIError, psycopg.Error, sqlite3.Error) as error:
            if pooled is not None:
                pooled.invalidate()
            raise DatabaseUnavailable(" ".join(str(getattr(error, "orig", error)).split())) from None
        connection: Connection = pooled.info["toolq"]
        try:
            yield connection
        except BaseException as error:
            self.saw_full_disk |= isinstance(error, DiskFull)
            if not connection.rollback():
                pooled.invalidate()
            raise
        finally:
            pooled.close()

    def close(self) -> None:
        self._engine.dispose()
