"""Whether work that waits for its time costs anything, and whether a burst of it holds up others."""

import asyncio
import statistics
import time
from datetime import UTC, datetime, timedelta

from benchmarks.api import Api
from benchmarks.cloning import clone_jobs, era_of
from benchmarks.deployment import Deployment, deploy, eventually
from benchmarks.report import Run
from benchmarks.workload import IN_FLIGHT, Plan, for_each, lone_ms, require, seconds_for, warm_up
from tests.harness import unique
from toolq import Client

_ORIGINALS = 100
_COPY_SCHEDULE = """
    INSERT INTO toolq_schedules
        (id, tenant, name, cron, every, timezone, starts_at, paused, next_at, created_at, updated_at, job)
    SELECT id || n, tenant, name || n, cron, every, timezone, starts_at, paused, %s,
        created_at, updated_at, job
    FROM toolq_schedules, generate_series(1, %s) AS n WHERE name = %s
"""
_FIRED = "SELECT count(*) FROM toolq_jobs WHERE schedule LIKE 'burst%%'"


async def waiting_for_time(run: Run) -> None:
    """An idle orchestrator and a lone job, beside a million waiting jobs and 100,000 schedules."""
    async with deploy(run) as deployment:
        await warm_up(deployment.api.run, run.scale)
        idle, lone = await _idle_percent(deployment, run), await lone_ms(deployment.api.run, run.scale)

        jobs = await _fill_with_waiting_jobs(deployment, run.scaled(1_000_000, 1000))
        await _put_many(deployment, "yearly", run.scaled(100_000), time.time() + 86400)
        run.show("waiting jobs", jobs)
        run.show("schedules", deployment.value("SELECT count(*) FROM toolq_schedules"))
        run.show("idle CPU of the orchestrator and PostgreSQL, with none", idle, "%")
        run.at_most("and with them", await _idle_percent(deployment, run), round(idle + 2, 1), "%")
        run.show("a lone job, with none", lone, "ms")
        run.at_most("and with them", await lone_ms(deployment.api.run, run.scale), round(1.25 * lone), "ms")
        waits = [await _seconds_from_commit(deployment) for _ in range(run.scaled(20, 5))]
        run.at_most("from an application's commit to its job, at worst", max(waits), 1, "s")


async def firings(run: Run) -> None:
    """10,000 schedules of one tenant that are due at once, beside another tenant's jobs and schedule."""
    other_key, count = unique(), run.scaled(10_000, 100)
    async with deploy(run, TOOLQ_API_KEYS=f"busy:{unique()},other:{other_key}") as deployment:
        other = Api(deployment.session, deployment.stack.url, other_key)
        await warm_up(other.run, run.scale)
        run.show("the other tenant's job, alone", await lone_ms(other.run, run.scale), "ms")
        await other.fetch(
            "PUT", "/v1/schedules/steady", {"every": 1, "job": {"input": Plan(rounds=0).prompt}}
        )

        await _put_many(deployment, "burst", count, due := time.time() + 2)
        await asyncio.sleep(due - time.time())
        times: list[float] = []
        async with asyncio.timeout(1800):
            while not times or deployment.value(_FIRED) < count:
                times.append(await seconds_for(other.run(Plan())))
        last = deployment.value("SELECT max(created_at) FROM toolq_jobs WHERE schedule LIKE 'burst%%'")
        run.show(f"until all {count:,} firings have their jobs", last - due, "s")
        run.show("the other tenant's job meanwhile, median", 1000 * statistics.median(times), "ms")
        run.at_most("and at worst", max(times), 3, "s")
        late = deployment.value("SELECT max(created_at - run_at) FROM toolq_jobs WHERE schedule = 'steady'")
        run.at_most("the other tenant's firing is late by, at worst", late, 1, "s")

        async def all_ended() -> object:
            return deployment.value(f"{_FIRED} AND status = 'completed'") >= count

        await eventually(all_ended, 1800)
        require(deployment.value(_FIRED) == count, "A firing made two jobs.")


async def _idle_percent(deployment: Deployment, run: Run) -> float:
    def used() -> float:
        return sum(deployment.cpu_seconds()[part] for part in ("orchestrator", "PostgreSQL"))

    before, seconds = used(), run.scaled(30, 3)
    await asyncio.sleep(seconds)
    return 100 * (used() - before) / seconds


async def _fill_with_waiting_jobs(deployment: Deployment, count: int) -> int:
    at = (datetime.now(UTC) + timedelta(days=365)).isoformat()
    plans = [Plan() for _ in range(_ORIGINALS)]
    ids: list[str] = []
    while len({era_of(each) for each in ids}) != 1:  # copies are made from the jobs of one era
        jobs = await for_each(plans, lambda plan: deployment.api.submit(plan, run_at=at), IN_FLIGHT)
        ids = [job["id"] for job in jobs]
    copies = count // _ORIGINALS - 1
    await asyncio.to_thread(clone_jobs, deployment.postgres.url(), ids, era_of(ids[0]), copies)
    return int(deployment.value("SELECT count(*) FROM toolq_jobs WHERE turn = 0 AND finished_at IS NULL"))


async def _put_many(deployment: Deployment, name: str, count: int, next_at: float) -> None:
    body = {"every": 365 * 86400, "job": {"input": Plan(rounds=0).prompt}}
    await deployment.api.fetch("PUT", f"/v1/schedules/{name}", body)
    deployment.database.execute(_COPY_SCHEDULE, (next_at, count, name))
    deployment.database.execute("VACUUM ANALYZE toolq_schedules")


async def _seconds_from_commit(deployment: Deployment) -> float:
    with Client(deployment.stack.url, deployment.stack.key) as client, deployment.database.transaction():
        job = client.submit(Plan(rounds=0).prompt, within=deployment.database)
    committed = time.perf_counter()
    while not deployment.value("SELECT count(*) FROM toolq_jobs WHERE id = %s AND claim > 0", job.id):
        await asyncio.sleep(0.01)
    return time.perf_counter() - committed
