import inspect
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import NoneType
from typing import Any, get_args, get_origin

import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import NullPool, create_engine, make_url, text
from sqlalchemy import inspect as inspect_database

import toolq.migrations
from tests.harness.processes import TOOLQ, clean_environment, free_port
from tests.store.conftest import new_database
from toolq.core.errors import SetupError
from toolq.store.engine import tables, version
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.rows.call import Detail

# Reflection leaves out a partial index's predicate on some versions, so the database's own text is read.
INDEXES = {
    "sqlite": "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND tbl_name = :table",
    "postgresql": "SELECT indexname, indexdef FROM pg_indexes WHERE tablename = :table",
}


@contextmanager
def connected(url):
    with create_engine(url, poolclass=NullPool).begin() as connection:
        yield connection


def schema_of(url):
    with connected(url) as connection:
        found = inspect_database(connection)
        return {
            name: {
                "columns": {
                    c["name"]: (c["type"].compile(connection.dialect), c["nullable"])
                    for c in found.get_columns(name)
                },
                "key": found.get_pk_constraint(name)["constrained_columns"],
                "indexes": dict(
                    connection.execute(text(INDEXES[connection.dialect.name]), {"table": name}).all()
                ),
                "checks": {check["name"]: check["sqltext"] for check in found.get_check_constraints(name)},
            }
            for name in found.get_table_names()
            if name != version.VERSION_TABLE
        }


def stamp(url, revision):
    with connected(url) as connection:
        connection.execute(text(f"UPDATE {version.VERSION_TABLE} SET version_num = '{revision}'"))


@pytest.mark.parametrize("kind", ["postgres", "sqlite"])
def test_the_migrated_schema_equals_the_declared_one(request, kind):
    migrated, declared = new_database(request, kind), new_database(request, kind)
    version.migrate(migrated)
    with connected(declared) as connection:
        tables.metadata.create_all(connection)

    schema = schema_of(migrated)
    assert schema == schema_of(declared)
    assert "ready_at IS NOT NULL" in schema["toolq_jobs"]["indexes"]["toolq_jobs_ready"]
    assert "finished_at" in schema["toolq_calls"]["checks"]["toolq_calls_end"]


def test_the_revision_is_the_head_and_revisions_sort_by_age():
    scripts = ScriptDirectory(str(Path(toolq.migrations.__file__).parent))
    assert scripts.get_heads() == [version.REVISION]
    newest_first = [script.revision for script in scripts.walk_revisions()]
    assert newest_first == sorted(newest_first, reverse=True)


def test_migrating_again_changes_nothing(empty_database):
    assert version.migrate(empty_database)
    with connected(empty_database) as connection:
        connection.execute(tables.limits.insert().values(name="kept"))
    assert not version.migrate(empty_database)
    version.require_current_schema(empty_database)
    with connected(empty_database) as connection:
        assert connection.scalars(tables.limits.select()).all() == ["kept"]


def test_of_two_migrations_at_once_one_does_the_work_and_both_succeed(empty_database):
    if (address := make_url(empty_database)).get_backend_name() == "postgresql":
        with connected(empty_database) as connection:
            strictest = "default_transaction_isolation = 'serializable'"
            connection.execute(text(f"ALTER DATABASE {address.database} SET {strictest}"))
    program = (
        "import sys, alembic.operations; from toolq.store.engine import version; "
        "print(flush=True); sys.stdin.read(); print(version.migrate(sys.argv[1]))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", program, empty_database]
    with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as other:
        assert one.stdout.readline() and other.stdout.readline()
        one.stdin.close()
        other.stdin.close()
        assert sorted([one.stdout.read(), other.stdout.read()]) == ["False\n", "True\n"]
    version.require_current_schema(empty_database)


def test_no_schema_an_older_one_and_a_newer_one_each_say_what_to_do(empty_database):
    with pytest.raises(SetupError, match=r"no toolq tables\. Run `toolq migrate`"):
        version.require_current_schema(empty_database)
    version.migrate(empty_database)

    stamp(empty_database, "0000")
    with pytest.raises(SetupError, match=rf"schema 0000.*needs {version.REVISION}\. Run `toolq migrate`"):
        version.require_current_schema(empty_database)
    with pytest.raises(SetupError, match=r"cannot migrate.*0000"):
        version.migrate(empty_database)

    stamp(empty_database, "9999")
    for meet in (version.require_current_schema, version.migrate):
        with pytest.raises(SetupError, match=r"9999, newer than this toolq.*Install"):
            meet(empty_database)


@pytest.mark.parametrize("command", ["worker", "orchestrator"])
def test_a_server_that_meets_no_schema_stops_with_the_advice(tmp_path, command):
    env = clean_environment() | {"TOOLQ_BROKER_URL": f"filesystem://{tmp_path}/broker"}
    port = ["--port", str(free_port())] if command == "orchestrator" else []
    ended = subprocess.run(
        [*TOOLQ, command, *port], env=env, cwd=tmp_path, capture_output=True, text=True, timeout=90
    )
    assert ended.returncode == 2
    assert "toolq migrate" in ended.stderr and "Traceback" not in ended.stderr


def test_a_file_that_is_no_database_is_named_and_left_as_it_is(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("Not a database. " * 100)
    for meet in (version.require_current_schema, version.migrate):
        with pytest.raises(SetupError, match=r"TOOLQ_DATABASE_URL.*not a database"):
            meet(f"sqlite:///{notes}")
    assert notes.read_text() == "Not a database. " * 100


@pytest.mark.parametrize("row", [Job, Call])
def test_the_annotations_of_a_row_name_real_columns_and_know_which_may_be_null(row):
    declared = inspect.get_annotations(row.__bases__[-1])
    annotations = {
        name: kind for name, kind in declared.items() if get_origin(kind) is not Detail and name != "answered"
    }
    assert annotations.keys() == set(row.table.c.keys())
    for name, kind in annotations.items():
        assert kind is Any or (NoneType in get_args(kind)) == row.table.c[name].nullable, name
