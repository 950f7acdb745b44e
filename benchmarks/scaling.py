"""More workers, more orchestrators, and a connection pooler."""

import itertools
from collections.abc import Iterator
from contextlib import closing, contextmanager

from benchmarks.api import Api
from benchmarks.deployment import Deployment, await_port, deploy
from benchmarks.machine import version_of
from benchmarks.report import Run
from benchmarks.workload import IN_FLIGHT, Plan, Runner, for_each, jobs_per_second, lone_ms, warm_up
from tests.harness import free_port, until
from tests.harness.processes import Process
from tests.harness.services import Postgres, program

_TOOL_SECONDS = 0.2
_SLOTS = 4


async def workers(run: Run) -> None:
    """1, 2, 4 and 8 workers, with a tool that waits 200 ms."""
    rates = {}
    async with deploy(run, worker=["--concurrency", _SLOTS]) as deployment:
        await warm_up(deployment.api.run, run.scale)
        each = len(deployment.processes()["tool processes"])
        for count in (1, 2, 4, 8):
            while len(deployment.stack.workers) < count:
                deployment.add_worker("--concurrency", _SLOTS)
            deployment.stack.await_workers(count)
            slots = count * _SLOTS
            until(lambda count=count: len(deployment.processes()["tool processes"]) == count * each)
            rates[count] = await _steady_calls_per_second(deployment, slots, run.scaled(6, 2))
            run.show(
                f"{count} x {_SLOTS} slots ({slots / _TOOL_SECONDS:g} is ideal)", rates[count], "calls/s"
            )
    for count in (2, 4, 8):
        run.at_least(f"{count} workers, share of linear", 100 * rates[count] / (count * rates[1]), 90, "%")


async def _steady_calls_per_second(deployment: Deployment, slots: int, jobs_per_slot: int) -> float:
    """Leaves out the first and last calls of each slot, when the queue is not full."""
    plans = [
        Plan(tool="slow_add", more_arguments={"seconds": _TOOL_SECONDS}) for _ in range(slots * jobs_per_slot)
    ]
    jobs = await for_each(plans, deployment.api.run, 2 * slots)
    ends: list[float] = deployment.value(
        "SELECT array_agg(finished_at ORDER BY finished_at) FROM toolq_calls WHERE job_id = ANY(%s)",
        [job["id"] for job in jobs],
    )
    first, last = 3 * slots, len(ends) - 4 * slots
    return (last - first) / (ends[last] - ends[first])


async def pgbouncer(run: Run) -> None:
    """Every connection, the migration's too, through PgBouncer in transaction mode."""
    run.note(f"PgBouncer {version_of('pgbouncer')}, with its default pool of 20.")
    with closing(Postgres(durable=True)) as postgres, _bouncer(postgres) as url:
        async with deploy(run, postgres=postgres, TOOLQ_DATABASE_URL=url) as deployment:
            await _usual_load(run, deployment, deployment.api.run)


@contextmanager
def _bouncer(postgres: Postgres) -> Iterator[str]:
    port, settings = free_port(), postgres.folder / "pgbouncer.ini"
    settings.write_text(
        f"[databases]\npostgres = host=127.0.0.1 port={postgres.port} user=postgres\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\n"
    )
    settings.chmod(0o644)
    # Like PostgreSQL, it refuses to run as root.
    process = Process(
        [program("pgbouncer"), settings], settings.with_suffix(".log"), user=Postgres.USER, cwd="/"
    )
    try:
        await_port(port)
        yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
    finally:
        process.destroy()


async def two_orchestrators(run: Run) -> None:
    """Two orchestrators. Each job is submitted to one and awaited at the other."""
    async with deploy(run) as deployment:
        port = free_port()
        deployment.stack.start_orchestrator(port=port, OPENAI_BASE_URL=f"{deployment.model_url}/second/v1")
        turns = itertools.cycle(
            itertools.permutations([deployment.api, Api(deployment.session, f"http://127.0.0.1:{port}")])
        )

        async def across(plan: Plan) -> None:
            one, other = next(turns)
            await other.finish(plan, await one.submit(plan))

        await _usual_load(run, deployment, across)
        asked = (await deployment.model_control.get("/state"))["requests"]
        share = 100 * asked.get("/second/v1/chat/completions", 0) / sum(asked.values())
        run.judge("the second one's share of model calls", share, "%", "both take part", 0 < share < 100)


async def _usual_load(run: Run, deployment: Deployment, runner: Runner) -> None:
    await warm_up(runner, run.scale)
    run.show("lone job, median", await lone_ms(runner, run.scale), "ms")
    run.show(f"rate at {IN_FLIGHT} in flight", await jobs_per_second(runner, 10 * run.scale), "jobs/s")
    run.show("jobs, each with the right answer", deployment.value("SELECT count(*) FROM toolq_jobs"))
    asked = sum((await deployment.model_control.get("/state"))["requests"].values())
    run.at_most("model calls made again", asked - deployment.value("SELECT sum(steps) FROM toolq_jobs"), 0)
    repeated = deployment.value(
        "SELECT count(*) FROM toolq_calls WHERE json_array_length(attempts::json) > 1"
    )
    run.at_most("tool calls made again", repeated, 0)
    run.at_most("warnings and errors in the logs", len(deployment.complaints()), 0)
