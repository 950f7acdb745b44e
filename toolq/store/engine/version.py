"""The schema's version: migrating to it, and making sure of it at a process's start.

During a migration the stored version reads like `0002 to 0003`. That is no release's own, so no process
starts, and a live one stops at its next heartbeat.
"""

import logging
import os
import pkgutil
import time
from contextlib import ExitStack
from importlib import import_module
from types import ModuleType

from sqlalchemy import Column, Connection, MetaData, String, Table, exc, inspect, make_url, select

from toolq.core.errors import SetupError
from toolq.database.pool import open_engine
from toolq.migrations import versions
from toolq.store.engine import heartbeats, tables

REVISION = tables.REVISION
VERSION_TABLE = "toolq_version"

log = logging.getLogger("toolq.store")
_MIGRATION_LOCK = int.from_bytes(b"toolq")
_TO = " to "
_version = Table(VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))

STORED = select(_version.c.version_num)


def migrate(url: str, drain_seconds: float | None = None) -> bool:
    """Bring the database to this version, and say whether that changed anything.

    It refuses while a process of the older schema is live. With `drain_seconds` it asks them to exit,
    and gives them that long.
    """
    try:
        with _connect(url, patience=0) as connection, ExitStack() as held:
            on_sqlite = connection.dialect.name == "sqlite"
            if on_sqlite:
                _use_write_ahead_log(connection)
            else:
                _await_other_migrations(held.enter_context(_connect(url, patience=0)))
            found = _revision(connection)
            if not _scripts_after(found):
                return False
            dead = _await_processes(connection, found, drain_seconds) if found else set()
            if on_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")  # only now, since it blocks heartbeats too
            changed = _apply(connection)
            if changed:
                heartbeats.require_no_others(connection, dead)
            connection.commit()
            return changed
    except exc.DBAPIError as error:
        raise _unusable(url, error) from None


def _scripts_after(found: str | None) -> list[ModuleType]:
    _refuse_newer(found)
    names = sorted(module.name for module in pkgutil.iter_modules(versions.__path__))
    scripts = [import_module(f"{versions.__name__}.{name}") for name in names]
    reached = found.partition(_TO)[0] if found else ""
    if found and reached not in [script.revision for script in scripts]:
        raise SetupError(
            f"TOOLQ_DATABASE_URL: this toolq cannot migrate the schema {found}, which is unknown."
        )
    return [script for script in scripts if script.revision > reached]


def _await_processes(connection: Connection, found: str, drain_seconds: float | None) -> heartbeats.Beats:
    if drain_seconds is None or _TO in found:
        return heartbeats.await_silence(connection, drain_seconds or 0)
    draining = f"{found}{_TO}{REVISION}"
    _change_version(connection, found, draining)
    try:
        return heartbeats.await_silence(connection, drain_seconds)
    except BaseException:
        connection.rollback()
        _change_version(connection, draining, found)
        raise


def _change_version(connection: Connection, old: str, new: str) -> None:
    connection.execute(_version.update().where(_version.c.version_num == old).values(version_num=new))
    connection.commit()


def _apply(connection: Connection) -> bool:
    """Run the scripts that are due. The last one's final changes stay uncommitted, with the new version."""
    from alembic.migration import MigrationContext
    from alembic.operations import Operations

    def store(version: str) -> None:
        connection.execute(_version.update().values(version_num=version))

    found = _revision(connection)
    if found is None:
        _version.create(connection)
        connection.execute(_version.insert().values(version_num=""))
    scripts = _scripts_after(found)
    with Operations.context(MigrationContext.configure(connection)):
        for script in scripts:
            # A script commits this before it changes anything that a process of that schema could see.
            store(f"{script.down_revision or ''}{_TO}{REVISION}")
            script.upgrade()
    store(REVISION)
    return bool(scripts)


def require_current_schema(url: str, patience: float = 15) -> None:
    """Check the schema's revision. This waits a little for a database that is still starting."""
    require_current(url, stored_revision(url, patience))


def stored_revision(url: str, patience: float = 0) -> str | None:
    """Return the schema's revision, or None if there is none. This does not create a SQLite file."""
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
    if found and _TO in found:
        raise SetupError(
            f"The database ({place_of(url)}, by TOOLQ_DATABASE_URL) is on its way from schema {found}. "
            "Wait for `toolq migrate` to end, or run it again if it was interrupted."
        )
    if found != REVISION:
        state = f"is at schema {found}, and this toolq needs {REVISION}" if found else "has no toolq tables"
        raise SetupError(
            f"The database ({place_of(url)}, by TOOLQ_DATABASE_URL) {state}. Run `toolq migrate`."
        )


def place_of(url: str) -> str:
    """Describe where the database is, without its user or password, for use in messages."""
    address = make_url(url)
    if address.get_backend_name() == "sqlite":
        return f"SQLite in {address.database}"
    port = f":{address.port}" if address.port else ""
    host = address.host or ",".join(address.normalized_query.get("host", ["its socket"]))
    return f"PostgreSQL at {host}{port}/{address.database or ''}"


def _await_other_migrations(holder: Connection) -> None:
    # A migration commits several times, so another connection holds the lock. It must keep no snapshot,
    # by a strict isolation level or by a statement that waits: the build of an index would wait for that.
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
    found: str | None = connection.scalar(STORED)
    return found


def _refuse_newer(found: str | None) -> None:
    if found and found.rpartition(_TO)[2] > REVISION:
        raise SetupError(
            f"The database is at schema {found}, newer than this toolq's {REVISION}. "
            "Install the toolq that ran `toolq migrate` on it."
        )


def _unusable(url: str, error: exc.DBAPIError) -> SetupError:
    reason = str(error.orig).strip().partition("\n")[0]
    if password := make_url(url).password:
        reason = reason.replace(password, "***")
    return SetupError(f"TOOLQ_DATABASE_URL: the database cannot be used: {reason}")
