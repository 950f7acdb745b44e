"""Private PostgreSQL and Redis servers, and SQLite files."""

import os
import shutil
import subprocess
import tempfile
from functools import cache, cached_property
from pathlib import Path

import psycopg
import pytest
import redis

from tests.harness.processes import Process, free_port, unique, until
from toolq.settings import Settings
from toolq.store.engine.version import migrate


def program(*names):
    """The path of a program that a test needs. Without it the test skips, except in CI."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    search = os.pathsep.join([os.environ.get("PATH", ""), *map(str, debian), "/usr/sbin"])
    for name in names:
        if found := shutil.which(name, path=search):
            return found
    missing = f"{' or '.join(names)} is not installed"
    return pytest.fail(missing) if os.environ.get("CI") else pytest.skip(missing)


def new_sqlite(path):
    """Makes a file that has toolq's tables, and gives its URL."""
    path.write_bytes(_migrated_sqlite())
    return f"sqlite:///{path}"


@cache
def _migrated_sqlite():
    with tempfile.TemporaryDirectory() as folder:
        migrate(f"sqlite:///{folder}/toolq.db")
        return Path(folder, "toolq.db").read_bytes()


class Postgres:
    # It refuses to run as root.
    USER = "postgres" if os.geteuid() == 0 else None

    def __init__(self, durable=False):
        """With `durable`, commits wait for the disk, which only a benchmark can tell."""
        self._initdb, self._pg_ctl = program("initdb"), program("pg_ctl")
        self.port, self._durable = free_port(), durable
        self.folder = Path(tempfile.mkdtemp(prefix="toolq-postgres-"))
        if self.USER:
            shutil.chown(self.folder, self.USER)
        self._run(self._initdb, "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync")
        self.start()

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """It has toolq's tables. They are copied, which takes a tenth of the time of a migration."""
        return self.url(self._create(self._migrated))

    def empty_database(self):
        return self.url(self._create("template1"))

    @cached_property
    def _migrated(self):
        name = self._create("template1")
        migrate(Settings(database_url=self.url(name)).database_url)
        return name

    def _create(self, template):
        name = f"test_{unique()}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return name

    def start(self):
        settings = f"-p {self.port} -h 127.0.0.1 -k '' -N 200{'' if self._durable else ' -F'}"
        self._run(self._pg_ctl, "--wait", "--log", self.folder / "log", "-o", settings, "start")

    def crash(self):
        self._run(self._pg_ctl, "--wait", "--mode=immediate", "stop")

    def close(self):
        if (self.folder / "postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self.folder)

    def _run(self, *command):
        subprocess.run(
            [*command, "-D", self.folder], user=self.USER, cwd="/", check=True, stdout=subprocess.DEVNULL
        )


class Redis:
    def __init__(self, folder):
        self._program, self._folder = program("redis-server", "valkey-server"), folder
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, protocol=2)
        self.start()

    def start(self):
        command = [self._program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = Process(command, self._folder / "redis.log", cwd=self._folder)
        until(self._answers)

    def close(self):
        self.client.close()
        self.process.destroy()

    def _answers(self):
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False
