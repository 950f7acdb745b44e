"""Many jobs that wait: for a person, for the model, for a tool, or with a reader on each."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from benchmarks.api import Job, follow_to_the_end
from benchmarks.deployment import Deployment, deploy, eventually, pss_mb, rss_mb
from benchmarks.report import Run
from benchmarks.workload import IN_FLIGHT, Plan, for_each, jobs_per_second, medians_ms, seconds_for, warm_up
from toolq.settings import Settings

_RUNNING = "SELECT count(*) FROM toolq_calls WHERE worker IS NOT NULL"
_WAIT_SECONDS = 20


async def approvals(run: Run) -> None:
    """10,000 jobs awaiting approval: memory, other jobs' speed beside a stack with none, and idle CPU."""
    plans = [Plan(tool="approved_add", rounds=1, width=1) for _ in range(run.scaled(10_000))]
    async with deploy(run) as crowded, deploy(run) as empty:
        for deployment in (crowded, empty):
            await jobs_per_second(deployment.api.run, 3 * run.scale)
        before = {part: pss_mb(members) for part, members in crowded.own_processes().items()}
        jobs = await for_each(plans, crowded.api.submit_for_approval, IN_FLIGHT)
        run.show("jobs awaiting approval", len(jobs))
        for part, members in crowded.own_processes().items():
            after = pss_mb(members)
            name = f"{part}'s memory, from {before[part]:.0f} to {after:.0f} MB"
            run.at_most(name, 100 * (after / before[part] - 1), 10, "% more")

        await _compare_speed(run, empty, crowded)
        await _idle_cpu(run, crowded)
        some = list(zip(plans, jobs, strict=True))[::100]
        await for_each(some, lambda pair: crowded.api.approve_and_finish(*pair), IN_FLIGHT)


async def _compare_speed(run: Run, empty: Deployment, crowded: Deployment) -> None:
    base, lone = await medians_ms(
        [lambda: empty.api.run(Plan()), lambda: crowded.api.run(Plan())], run.scaled(201, 5)
    )
    run.at_most(f"lone job, from {base:.1f} to {lone:.1f} ms", 100 * (lone / base - 1), 10, "% more")
    turns = [
        [await jobs_per_second(each.api.run, 1.5 * run.scale) for each in (empty, crowded)]
        for _ in range(run.scaled(4))
    ]
    base, rate = (sum(rates) / len(rates) for rates in zip(*turns, strict=True))
    run.at_most(f"rate, from {base:.1f} to {rate:.1f} jobs/s", 100 * (1 - rate / base), 10, "% less")


async def _idle_cpu(run: Run, deployment: Deployment) -> None:
    deployment.database.execute("VACUUM ANALYZE")  # or autovacuum's work on the load would count as idling
    await asyncio.sleep(2)
    before, started = deployment.cpu_seconds(), time.perf_counter()
    await asyncio.sleep(run.scaled(15, 4))
    after, seconds = deployment.cpu_seconds(), time.perf_counter() - started
    shares = {part: 100 * (after[part] - before[part]) / seconds for part in after}
    for part, share in shares.items():
        run.show(f"idle, of one core: {part}", share, "%")
    total = sum(shares.values())
    run.judge("idle, of one core: the whole stack", total, "%", "under 2", total < 2)


async def waiting_calls(run: Run) -> None:
    """5,000 calls that wait at once, on one worker."""
    wait = {"seconds": _WAIT_SECONDS}
    plans = [Plan(tool="shared_add", rounds=1, width=100, more_arguments=wait) for _ in range(run.scaled(50))]
    count = 100 * len(plans)
    async with deploy(run, worker=["--shared-concurrency", count]) as deployment:
        await warm_up(deployment.api.run, run.scale)
        worker = deployment.own_processes()["worker"]
        before, started = pss_mb(worker), time.perf_counter()
        jobs = await for_each(plans, deployment.api.submit, IN_FLIGHT)
        most = 0
        while most < count and time.perf_counter() - started < _WAIT_SECONDS:
            await asyncio.sleep(0.1)
            most = max(most, deployment.value(_RUNNING))
        run.at_least("calls waiting at once", most, count)
        run.show("time to start them all", time.perf_counter() - started, "s")
        run.show(f"worker's memory, from {before:.0f} MB", pss_mb(worker), "MB")
        run.at_most("worker's connections", deployment.connections_of(worker), 4)
        await _finish(deployment, list(zip(plans, jobs, strict=True)))
        run.show(f"time to the last answer ({_WAIT_SECONDS} s is ideal)", time.perf_counter() - started, "s")


async def slow_model(run: Run) -> None:
    """1,000 jobs whose model calls are all open at once."""
    async with deploy(run) as deployment, _watching_peaks(run, deployment):
        held = await _hold_jobs(run, deployment)
        await _release(deployment)
        run.show("from the model's replies to the last answer", await _finish(deployment, held), "s")


async def streams(run: Run) -> None:
    """1,000 event streams open at once, each on its own job that waits for the model."""
    async with deploy(run) as deployment, _watching_peaks(run, deployment), AsyncExitStack() as exits:
        held = await _hold_jobs(run, deployment)

        async def open_stream(pair: tuple[Plan, Job]) -> tuple[Plan, AsyncIterator[str]]:
            events = await exits.enter_async_context(deployment.api.events(pair[1]))
            await anext(events)
            return pair[0], events

        opened = await for_each(held, open_stream, IN_FLIGHT)
        run.show("streams open at once", len(opened))
        await _release(deployment)
        seconds = await seconds_for(for_each(opened, lambda pair: follow_to_the_end(*pair), len(opened)))
        run.show("from the model's replies to the last stream's end", seconds, "s")
        await _finish(deployment, held)


async def _hold_jobs(run: Run, deployment: Deployment) -> list[tuple[Plan, Job]]:
    await warm_up(deployment.api.run, run.scale)
    run.show("orchestrator's RSS before", rss_mb(deployment.stack.orchestrators), "MB")
    plans = [Plan(rounds=1, hold=True) for _ in range(run.scaled(1000))]
    jobs = await for_each(plans, deployment.api.submit, IN_FLIGHT)

    async def all_held() -> bool:
        return bool((await deployment.model_control.get("/state"))["held"] == len(jobs))

    await eventually(all_held, 120)
    run.show("model calls open at once", len(jobs))
    return list(zip(plans, jobs, strict=True))


async def _release(deployment: Deployment) -> None:
    await asyncio.sleep(2)  # so that the waiting itself is sampled
    await deployment.model_control.fetch("POST", "/release")


async def _finish(deployment: Deployment, held: list[tuple[Plan, Job]]) -> float:
    return await seconds_for(for_each(held, lambda pair: deployment.api.finish(*pair), IN_FLIGHT))


@asynccontextmanager
async def _watching_peaks(run: Run, deployment: Deployment) -> AsyncIterator[None]:
    [orchestrator] = deployment.stack.orchestrators
    samples: list[tuple[float, int]] = []

    def sample() -> tuple[float, int]:
        return rss_mb([orchestrator]), deployment.connections_of([orchestrator])

    async def keep_sampling() -> None:
        while True:
            samples.append(await asyncio.to_thread(sample))
            await asyncio.sleep(0.5)

    async with asyncio.TaskGroup() as group:
        sampling = group.create_task(keep_sampling())
        yield
        sampling.cancel()
    memory, connections = map(max, zip(*samples, sample(), strict=True))
    run.judge("orchestrator's highest RSS", memory, "MB", "under 500", memory < 500)
    pool = Settings.model_fields["database_pool_size"].default
    run.at_most("its most connections in pg_stat_activity", connections, pool)
