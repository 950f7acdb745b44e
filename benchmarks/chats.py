"""Chats whose answers stream, each to a reader of its own."""

import asyncio
import statistics
import time

from benchmarks.api import Api, Job
from benchmarks.deployment import Deployment, cpu_seconds, deploy, eventually, rss_mb
from benchmarks.report import Run
from benchmarks.workload import IN_FLIGHT, TOKENS_A_SECOND, Plan, for_each, require, warm_up

_SECONDS = 20


async def chats(run: Run) -> None:
    """Chats that stream 30 tokens a second: the CPU for a token, its delay, and chats for each core."""
    async with deploy(run) as deployment:
        await warm_up(deployment.api.run, run.scale)
        for count in (1, *(run.scaled(full, 2) for full in (100, 500, 900))):
            await _stream_to(run, deployment, count)


async def _stream_to(run: Run, deployment: Deployment, count: int) -> None:
    api, orchestrators = deployment.api, deployment.stack.orchestrators
    plan = Plan(rounds=0, hold=True, tokens=run.scaled(_SECONDS, 3) * TOKENS_A_SECOND)
    jobs = await for_each([plan] * count, lambda each: api.submit(each, stream=True), IN_FLIGHT)
    readers = asyncio.gather(*(_delays(api, plan, job) for job in jobs))

    async def all_held() -> bool:
        return bool((await deployment.model_control.get("/state"))["held"] == count)

    await eventually(all_held, 120)
    await asyncio.sleep(1 + count / 300)  # for the readers to connect
    cpu_before = cpu_seconds(orchestrators)
    await deployment.model_control.fetch("POST", "/release")
    delays = [delay for of_chat in await readers for delay in of_chat]
    cpu_for_a_token = (cpu_seconds(orchestrators) - cpu_before) / len(delays)

    run.note(f"{count:,} at once:")
    run.at_most("a token's delay, 99th percentile", statistics.quantiles(delays, n=100)[-1], 0.5, "s")
    if count > 1:  # One chat takes less CPU time than the clock can tell from idling.
        run.show("orchestrator's CPU for a token", 1e6 * cpu_for_a_token, "µs")
        run.show("chats that would fill a core at that cost", round(1 / cpu_for_a_token / TOKENS_A_SECOND))
        run.show("orchestrator's RSS", rss_mb(orchestrators), "MB")


async def _delays(api: Api, plan: Plan, job: Job) -> list[float]:
    """Each token is the time at which it was due."""
    delays = [time.time() - float(due) async for text in api.texts(job) for due in text.split()]
    require(len(delays) == plan.tokens, f"A reader got {len(delays)} of {plan.tokens} tokens.")
    return delays
