"""Whether a backlog holds up the work of others."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable

from benchmarks.api import Api, Job
from benchmarks.deployment import Deployment, deploy, eventually
from benchmarks.report import Run
from benchmarks.workload import IN_FLIGHT, Plan, for_each, seconds_for, warm_up
from tests.harness import unique

_CALLS = "SELECT count(*) FROM toolq_calls"
_FINISHED = "SELECT count(finished_at) FROM toolq_calls"
_UNFINISHED = "SELECT EXISTS (SELECT FROM toolq_jobs WHERE status IN ('queued', 'in_progress'))"


async def fairness(run: Run) -> None:
    """Jobs, one after another, beside 5,000 jobs of another tenant or 5,000 calls of another tool."""
    await _between_tenants(run)
    await _between_tools(run)


async def behind_a_limit(run: Run) -> None:
    """5,000 calls behind a tool's limit: a call's cost, and the wait of another tenant's call."""
    other_key = unique()
    async with deploy(run, TOOLQ_API_KEYS=f"busy:{unique()},other:{other_key}") as deployment:
        await warm_up(deployment.api.run, run.scale)
        plans = [Plan(tool="limited_add", rounds=1, width=100) for _ in range(run.scaled(50, 5))]
        sample = 100 * (len(plans) // 5)
        one_by_one = for_each(plans[: sample // 100], deployment.api.run, 1)
        alone = await _cpu_ms_for_a_call(deployment, one_by_one)

        total = deployment.value(_CALLS) + 100 * len(plans)
        jobs = await for_each(plans, deployment.api.submit, IN_FLIGHT)
        await _await_count(deployment, _CALLS, total)
        behind = await _cpu_ms_for_a_call(
            deployment, _await_count(deployment, _FINISHED, deployment.value(_FINISHED) + sample)
        )
        run.show("CPU for a call, with up to 100 waiting", alone, "ms")
        run.show(f"CPU for a call, with up to {100 * len(plans):,} waiting", behind, "ms")
        run.at_most("the second over the first", behind / alone, 1.5, "times")

        other = Api(deployment.session, deployment.stack.url, other_key)
        one_call = Plan(tool="limited_add", rounds=1, width=1)
        await _probe(run, deployment, "the rest", plans, jobs, lambda: other.run(one_call))


async def _cpu_ms_for_a_call(deployment: Deployment, work: Awaitable[object]) -> float:
    calls, seconds = deployment.value(_FINISHED), sum(deployment.cpu_seconds().values())
    await work
    return float(
        1000 * (sum(deployment.cpu_seconds().values()) - seconds) / (deployment.value(_FINISHED) - calls)
    )


async def _await_count(deployment: Deployment, query: str, count: int) -> None:
    async def reached() -> object:
        return deployment.value(query) >= count

    await eventually(reached)


def _slow(rounds: int, width: int) -> Plan:
    return Plan(tool="slow_add", rounds=rounds, width=width, more_arguments={"seconds": 0.01})


async def _between_tenants(run: Run) -> None:
    """Both use the same tool. No loop runs until the backlog is whole, so it queues for the model too."""
    other_key = unique()
    keys = f"busy:{unique()},other:{other_key}"
    async with deploy(run, "--only", "api", TOOLQ_API_KEYS=keys) as deployment:
        plans = [_slow(1, 1) for _ in range(run.scaled(5000))]
        jobs = await for_each(plans, deployment.api.submit, IN_FLIGHT)
        deployment.stack.orchestrators[0].destroy()
        await asyncio.sleep(0.1)  # for the client to see that its connections have closed
        deployment.stack.start_orchestrator()

        async def loop_has_begun() -> object:
            return (await deployment.model_control.get("/state"))["requests"]

        await eventually(loop_has_begun)  # or its start would count as waiting
        other = Api(deployment.session, deployment.stack.url, other_key)
        title = f"{len(jobs):,} jobs of one tenant"
        await _probe(run, deployment, title, plans, jobs, lambda: other.run(_slow(3, 2)))


async def _between_tools(run: Run) -> None:
    async with deploy(run) as deployment:
        api = deployment.api
        await warm_up(api.run, run.scale)
        plans = [_slow(1, 100) for _ in range(run.scaled(50))]
        jobs = await for_each(plans, api.submit, IN_FLIGHT)
        title = f"{100 * len(jobs):,} calls of one tool"
        await _probe(run, deployment, title, plans, jobs, lambda: api.run(Plan()))


async def _probe(
    run: Run,
    deployment: Deployment,
    title: str,
    plans: list[Plan],
    jobs: list[Job],
    other_job: Callable[[], Awaitable[object]],
) -> None:
    started = time.perf_counter()
    waits: list[float] = []
    async with asyncio.timeout(600):
        while not waits or deployment.value(_UNFINISHED):
            waits.append(await seconds_for(other_job()))
            await asyncio.sleep(0.1)
    backlog = time.perf_counter() - started
    await for_each(zip(plans, jobs, strict=True), lambda pair: deployment.api.finish(*pair), IN_FLIGHT)

    run.show(f"{title}: the backlog's time", backlog, "s")
    run.show(f"{title}: median of {len(waits)} other jobs", statistics.median(waits), "s")
    run.show(f"{title}: slowest other job", max(waits), "s")
    run.at_most(f"{title}: slowest over the backlog's time", max(waits) / backlog, 0.1)
