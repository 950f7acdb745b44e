"""`toolq migrate` beside live processes, and after an interruption."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count
from types import SimpleNamespace

import psycopg
import pytest
from sqlalchemy import inspect, text

from tests.harness import Stack, unique, until
from tests.store.conftest import new_database
from tests.store.test_schema import connected, schema_of, stamp
from tests.upgrade.shop import HERE, restore
from toolq import Client
from toolq.core.errors import SetupError
from toolq.migrations.versions import v0003_types
from toolq.store.engine import version
from toolq.testing import RESULTS, call


def released(request, kind, release="0.2.0"):
    url = new_database(request, kind)
    restore(HERE / release / f"{kind}.sql", url)
    return url


def contents(url):
    with connected(url) as connection:
        return {
            table: sorted(map(repr, connection.execute(text(f"SELECT * FROM {table}")).mappings()))
            for table in inspect(connection).get_table_names()
            if table != "toolq_processes"
        }


@contextmanager
def beating(url):
    """The recording's worker comes back to life."""
    done = threading.Event()

    def beat():
        while not done.wait(0.05):
            with connected(url) as connection:
                connection.execute(text("UPDATE toolq_processes SET seen_at = seen_at + 1 WHERE lease > 0"))

    with connected(url) as connection:
        connection.execute(text("UPDATE toolq_processes SET lease = 2 WHERE role = 'worker'"))
        name = connection.scalar(text("SELECT id FROM toolq_processes WHERE role = 'worker'"))
    with ThreadPoolExecutor() as threads:
        threads.submit(beat)
        try:
            yield name
        finally:
            done.set()


@pytest.mark.parametrize(
    ("kind", "release", "drain_seconds"), [("postgres", "0.2.0", 0.1), ("sqlite", "0.1.0", None)]
)
def test_nothing_changes_under_a_live_process_and_a_dead_one_is_waited_out(
    request, kind, release, drain_seconds
):
    url = released(request, kind, release)
    before = schema_of(url), contents(url)
    with beating(url) as name, pytest.raises(SetupError, match=rf"live: worker {name}\. Stop them"):
        version.migrate(url, drain_seconds)
    assert (schema_of(url), contents(url)) == before
    assert version.migrate(url)


class Interrupted(Exception):
    pass


def test_a_migration_that_is_interrupted_at_every_commit_ends_as_one_that_is_not(request, monkeypatch):
    whole, broken = released(request, "postgres"), released(request, "postgres")
    version.migrate(whole)
    real_commit = psycopg.Connection.commit

    def commit(connection):
        if next(commits_left) == 0:
            raise Interrupted
        real_commit(connection)

    for allowed in count(2):
        commits_left = count(allowed, -1)
        try:
            with monkeypatch.context() as patched:
                patched.setattr(psycopg.Connection, "commit", commit)
                version.migrate(broken)
            break
        except Interrupted:
            with pytest.raises(SetupError, match=r"from schema 0002 to 0003.*run it again"):
                version.require_current_schema(broken)
    assert allowed > 4
    assert (schema_of(broken), contents(broken)) == (schema_of(whole), contents(whole))


def test_a_submission_outlives_a_migration_that_is_run_again(request, monkeypatch):
    def interrupt():
        raise Interrupted

    url = released(request, "postgres")
    with monkeypatch.context() as patched, pytest.raises(Interrupted):
        patched.setattr("toolq.migrations.v0003.schedules.contract", interrupt)
        version.migrate(url)
    with psycopg.connect(url.replace("+psycopg", ""), autocommit=True) as application:
        application.execute("INSERT INTO toolq_submissions (id, due_at) VALUES ('job_1', 0)")
        version.migrate(url)
        assert application.execute("SELECT id FROM toolq_submissions").fetchall() == [("job_1",)]


@pytest.mark.parametrize("kind", ["postgres", "sqlite"])
def test_a_process_that_wakes_during_a_migration_keeps_it_from_ending(request, kind, monkeypatch):
    url, upgrade = released(request, kind), v0003_types.upgrade
    old_columns = schema_of(url)["toolq_jobs"]["columns"].keys()

    def wake_and_upgrade():
        v0003_types.changes.run("UPDATE toolq_processes SET seen_at = seen_at + 1 WHERE role = 'api'")
        upgrade()

    with monkeypatch.context() as patched, pytest.raises(SetupError, match=r"came to life.*orchestrator"):
        patched.setattr(v0003_types, "upgrade", wake_and_upgrade)
        version.migrate(url)
    assert schema_of(url)["toolq_jobs"]["columns"].keys() >= old_columns
    assert version.migrate(url)


def test_a_drain_lets_a_call_finish_and_a_client_waits_out_the_gap(tmp_path, monkeypatch):
    """A made-up migration to 0004 changes nothing, so that this version can be both the old and the new."""

    def upgrade():
        assert [process.wait(60) for process in stack.processes] == [0, 0]
        assert "newer than this toolq" in stack.command("worker").stderr

    key, current = unique(), version.REVISION
    script = SimpleNamespace(down_revision=current, upgrade=upgrade)
    with closing(Stack(tmp_path, redis=False)) as stack, ThreadPoolExecutor() as threads:
        [worker] = stack.start().workers
        client = Client(stack.url, api_key="")
        job = client.submit(stack.model.script(call("charge", key=key, hold=True), RESULTS))
        stack.started(key)
        waiting = threads.submit(client.wait, job)

        monkeypatch.setattr(version, "REVISION", "0004")
        monkeypatch.setattr(version, "_scripts_after", lambda _: [script])
        migration = threads.submit(version.migrate, stack.database_url, 60)
        until(lambda: all("changing the schema" in process.log() for process in stack.processes))
        later = client.submit(stack.model.script("Accepted during the drain."))
        assert worker.poll() is None
        stack.open_gate(key)
        assert migration.result()

        stamp(stack.database_url, current)
        stack.start_worker()
        stack.start_orchestrator()
        assert waiting.result().output == f'["{key}:1"]' and len(stack.ledger(key)) == 1
        assert client.wait(later).status == "completed"
