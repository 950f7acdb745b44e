"""Migrating a large database that the last release wrote."""

import json
import math
import time
from contextlib import closing

import psycopg

from benchmarks.cloning import clone_jobs, era_of
from benchmarks.deployment import MB
from benchmarks.report import Run
from benchmarks.workload import require
from tests.harness.services import Postgres
from tests.upgrade.shop import HERE
from toolq.settings import Settings
from toolq.store.engine.version import REVISION, migrate

_RECORDING = HERE / "0.2.0/postgres.sql"
_CLONED = ("odd text", "hold and cache")
"""Two finished jobs of the recording. Each has two steps, and they have five calls between them."""
_COUNTS = """
    SELECT (SELECT count(*) FROM toolq_calls), count(*), sum(steps),
        (SELECT count(*) FROM toolq_messages JOIN toolq_conversations ON key = conversation_key)
    FROM toolq_jobs
"""


async def migration(run: Run) -> None:
    """`toolq migrate` on 1,000,000 finished calls that 0.2.0 stored."""
    views = json.loads(_RECORDING.with_suffix(".json").read_text())["views"]
    originals = [views[name]["job"] for name in _CLONED]
    copies = math.ceil(run.scaled(1_000_000, 1000) / sum(len(job["tool_calls"]) for job in originals))
    with closing(Postgres(durable=True)) as postgres:
        url, started = postgres.url(), time.perf_counter()
        with psycopg.connect(url, client_encoding="utf8") as database:
            database.execute(_RECORDING.read_bytes())
            database.execute("DELETE FROM public.toolq_processes")  # or a lease's wait would be timed too
        clone_jobs(url, [job["id"] for job in originals], era_of(originals[0]["id"]), copies)
        calls, jobs, _, messages = before = _row(url, _COUNTS)
        run.note(
            f"Filled to {calls:,} calls, {jobs:,} jobs and {messages:,} messages "
            f"in {time.perf_counter() - started:.0f} s."
        )
        run.show("the database before", _megabytes(url), "MB")
        started = time.perf_counter()
        migrate(Settings(database_url=url).database_url)
        run.show(f"from schema 0002 to {REVISION}", time.perf_counter() - started, "s")
        run.show("the database after, with no vacuum", _megabytes(url), "MB")
        require(_row(url, _COUNTS) == before, "The migration changed how many rows there are.")


def _megabytes(url: str) -> float:
    return _row(url, "SELECT pg_database_size(current_database())")[0] / MB


def _row(url: str, query: str) -> tuple[int, ...]:
    with psycopg.connect(url) as database:
        return database.execute(query.encode()).fetchall()[0]
