"""A database of a million finished calls, beside one of ten thousand."""

import json
import math
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing
from functools import partial

from benchmarks.api import Api, Job
from benchmarks.cloning import clone_jobs, current_era
from benchmarks.deployment import MB, Deployment, deploy
from benchmarks.report import Run
from benchmarks.workload import Plan, medians_ms, require, warm_up
from toolq.core.usage import Usage
from toolq.orchestrator.runtime import Runtime
from toolq.orchestrator.sweeper import Sweeper
from toolq.settings import Settings
from toolq.store.telemetry import spending

Action = Callable[[], Awaitable[object]]

_SMALL = 10_000
_PAGE = 100
_DAYS = 90
_SPREAD = {"user": 1000, "agent": 10, "model": 3}
_COMMON, _RARE = "add", "slow_add"
# Each list, and how many it must find. One job in ten has failed, and one job ever used the rare tool.
_LISTS = {
    "jobs": _PAGE,
    "jobs?order=asc": _PAGE,
    "jobs?after={middle_job}": _PAGE,
    "jobs?status=completed": _PAGE,
    "jobs?status=failed": _PAGE,
    "jobs?status=requires_action": 0,
    "jobs?conversation_id={conversation}": 1,
    f"jobs?tool={_COMMON}": _PAGE,
    f"jobs?tool={_RARE}": 1,
    f"jobs?status=failed&tool={_COMMON}": _PAGE,
    f"jobs?status=completed&tool={_RARE}": 1,
    "tool-calls": _PAGE,
    "tool-calls?order=asc": _PAGE,
    "tool-calls?status=completed": _PAGE,
    "tool-calls?status=awaiting_approval": 0,
    f"tool-calls?name={_COMMON}": _PAGE,
    f"tool-calls?name={_RARE}": 6,
    f"tool-calls?status=completed&name={_COMMON}": _PAGE,
    f"tool-calls?status=completed&name={_RARE}": 6,
    "tool-calls?job_id={middle_job}": 6,
    "tool-calls?resolvable=true": 0,
    "conversations/{conversation}/messages": 11,
    "tools": 6,
}


async def million(run: Run) -> None:
    """A job, each list, a sweep and a scrape with 1,000,000 finished calls, against 10,000. Then usage."""
    async with deploy(run) as small, deploy(run) as large:
        with ExitStack() as exits:
            at_small = await _prepare(run, small, _SMALL, exits)
            at_large = await _prepare(run, large, run.scaled(1_000_000, 2 * _SMALL), exits)
            for name in at_small:
                # Past five runs, PostgreSQL may settle on a general plan for a statement.
                await medians_ms([at_small[name], at_large[name]], 6)
                base, grown = await medians_ms([at_small[name], at_large[name]], run.scaled(15, 3))
                target = f"under 20, or at most 1.2 times {base:.1f} (it is {grown / base:.2f} times)"
                run.judge(name, grown, "ms", target, grown < 20 or grown <= 1.2 * base)
            await _usage(run, large)


async def _usage(run: Run, deployment: Deployment) -> None:
    """The totals of that many calls' jobs, spread over a quarter and a thousand users."""
    jobs, used = deployment.value("SELECT count(*) FROM toolq_jobs"), Usage(4, 4, 0, 0, 8, 1000).to_list()
    tenant, dice = deployment.value("SELECT tenant FROM toolq_jobs LIMIT 1"), random.Random(1)

    def fact() -> list[object]:
        user, agent, model = (f"{kind}-{dice.randrange(count)}" for kind, count in _SPREAD.items())
        return ["usage", tenant, user, agent, model, True, True, used]

    with closing(
        Runtime(Settings(database_url=deployment.postgres.url(), broker_url=deployment.redis.url))
    ) as own:
        for age in range(_DAYS):
            items = [fact() for _ in range(jobs // _DAYS)]
            own.store.run(spending.add_up, [{"at": time.time() - age * 86400, "items": items}])
    for query in (*spending.Grouping, f"user&since={spending.day_of(time.time() - 30 * 86400)}"):
        path = f"/v1/usage?group_by={query}"
        [taken] = await medians_ms([partial(deployment.api.fetch, "GET", path)], run.scaled(15, 3))
        run.judge(path.removeprefix("/v1/"), taken, "ms", "under 100", taken < 100)


async def _prepare(run: Run, deployment: Deployment, calls: int, exits: ExitStack) -> dict[str, Action]:
    api = deployment.api
    rare = await api.run(Plan(tool=_RARE, more_arguments={"seconds": 0}))
    await warm_up(api.run, run.scale)
    era, originals = await _originals(api)
    copies = math.ceil(calls / sum(len(job["tool_calls"]) for job in originals))
    started = time.perf_counter()
    clone_jobs(deployment.postgres.url(), [job["id"] for job in originals], era, copies)
    run.note(
        f"Filled to {deployment.value('SELECT count(*) FROM toolq_calls'):,} calls and "
        f"{deployment.value('SELECT pg_database_size(current_database())') / MB:,.0f} MB "
        f"in {time.perf_counter() - started:.0f} s."
    )
    middle_job = deployment.value(
        "SELECT id FROM toolq_jobs WHERE status = 'completed' ORDER BY id OFFSET %s LIMIT 1",
        copies * len(originals) // 2,
    )
    ids = {"middle_job": middle_job, "conversation": rare["conversation_id"]}

    # A sweep has no route, so this process runs the orchestrator's own sweeper.
    runtime = Runtime(Settings(database_url=deployment.postgres.url(), broker_url=deployment.redis.url))
    exits.callback(runtime.store.pool.close)
    sweeper = Sweeper(runtime)

    async def sweep() -> None:
        sweeper.sweep(runtime.store)

    return {
        "a job": lambda: api.run(Plan()),
        **{path: partial(_list, api, path.format(**ids), count) for path, count in _LISTS.items()},
        "a sweep": sweep,
        "a scrape": lambda: api.fetch("GET", "/metrics"),
    }


async def _originals(api: Api) -> tuple[str, list[Job]]:
    while True:
        era = current_era()
        jobs = [await api.run(Plan()) for _ in range(9)]
        jobs.append(await api.submit(Plan(), wait=True, max_steps=3))
        require(jobs[-1]["status"] == "failed", "A job went on past its max_steps.")
        if current_era() == era:
            return era, jobs


async def _list(api: Api, path: str, count: int) -> None:
    found = len(json.loads(await api.fetch("GET", f"/v1/{path}"))["data"])
    require(found == count, f"{path} lists {found}, and should list {count}.")
