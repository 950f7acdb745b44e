"""The schema's version: migrating to it, and making sure of it at a process's start."""

import logging
import os
import time
from contextlib import ExitStack
from pathlib import Path

from sqlalchemy import Connection, exc, inspect, make_url, text

import toolq.migrations
from toolq.core.errors import SetupError
from toolq.database.pool import open_engine
from toolq.store.engine import tables

REVISION = tables.REVISION
VERSION_TABLE = "toolq_version"

log = logging.getLogger("toolq.store")
_MIGRATION_LOCK = int.from_bytes(b"toolq")


def migrate(url: str) -> bool:
    """Bring the database to this version, and say whether that changed anything."""
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    with _connect(url, patience=0) as connection, ExitStack() as held:
        config = Config(attributes={"connection": connection})
        config.set_main_option(
            "script_location", str(Path(toolq.migrations.__file__).parent).replace("%", "%%")
        )
        try:
            _await_other_migrations(url, connection, held)
            found = _revision(connection)
            _refuse_newer(found)
            command.upgrade(config, "head")
            connection.commit()
        except exc.DBAPIError as error:
            raise _unusable(url, error) from None
        except CommandError as error:
            raise SetupError(f"TOOLQ_DATABASE_URL: this toolq cannot migrate its schema: {error}") from None
    return found != REVISION


def require_current_schema(url: str, patience: float = 15) -> None:
    """Waits a little for a database that is starting too."""
    require_current(url, stored_revision(url, patience))


def stored_revision(url: str, patience: float = 0) -> str | None:
    """The database's schema, or None if it has none. Looking at a SQLite file does not make one."""
    address = make_url(url)
    if address.get_backend_name() == "sqlite" and not os.path.exists(address.database or ""):
        return None
    with _connect(url, patience) as connection:
        try:
            return _revision(connection)
        except exc.DBAPIError as error:
            if not error.connection_invalidated or patience <= 0:
                raise _unusable(url, error) from None
    return stored_revision(url, patience - 5)


def require_current(url: str, found: str | None) -> None:
    _refuse_newer(found)
    if found != REVISION:
        state = f"is at schema {found}, and this toolq needs {REVISION}" if found else "has no toolq tables"
        raise SetupError(
            f"The database ({place_of(url)}, by TOOLQ_DATABASE_URL) {state}. Run `toolq migrate`."
        )


def place_of(url: str) -> str:
    """For messages, so with no user or password."""
    address = make_url(url)
    if address.get_backend_name() == "sqlite":
        return f"SQLite in {address.database}"
    port = f":{address.port}" if address.port else ""
    host = address.host or ",".join(address.normalized_query.get("host", ["its socket"]))
    return f"PostgreSQL at {host}{port}/{address.database or ''}"


def _await_other_migrations(url: str, connection: Connection, held: ExitStack) -> None:
    if connection.dialect.name == "sqlite":
        _use_write_ahead_log(connection)
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        return
    # A migration commits several times, so another connection holds the lock. It must keep no snapshot,
    # by a strict isolation level or by a statement that waits: the build of an index would wait for that.
    holder = held.enter_context(_connect(url, patience=0))
    holder.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
    holder.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
    while not holder.exec_driver_sql(f"SELECT pg_try_advisory_xact_lock({_MIGRATION_LOCK})").scalar():
        time.sleep(0.2)


def _connect(url: str, patience: float) -> Connection:
    engine, give_up_at, warned = open_engine(url), time.monotonic() + patience, False
    while True:
        try:
            connection = engine.connect()
        except exc.DBAPIError as error:
            passing = any(
                sign in str(error.orig) for sign in ("refused", "timeout", "system is", "closed the")
            )
            if not passing or time.monotonic() >= give_up_at:
                raise _unusable(url, error) from None
            if not warned:
                log.warning("Waiting up to %g seconds. %s", patience, _unusable(url, error))
            warned = True
            time.sleep(0.5)
        else:
            connection.detach()  # so that closing it really closes it, before any fork
            return connection


def _use_write_ahead_log(connection: Connection) -> None:
    # SQLite does not wait for the lock that this needs, and another migration may hold it.
    for tries_left in reversed(range(50)):
        try:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        except exc.DBAPIError as error:
            if not tries_left or "locked" not in str(error.orig):
                raise
            time.sleep(0.1)
        else:
            return


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    found: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    return found


def _refuse_newer(found: str | None) -> None:
    if found and found > REVISION:
        raise SetupError(
            f"The database is at schema {found}, newer than this toolq's {REVISION}. "
            "Install the toolq that ran `toolq migrate` on it."
        )


def _unusable(url: str, error: exc.DBAPIError) -> SetupError:
    reason = str(error.orig).strip().partition("\n")[0]
    if password := make_url(url).password:
        reason = reason.replace(password, "***")
    return SetupError(f"TOOLQ_DATABASE_URL: the database cannot be used: {reason}")
