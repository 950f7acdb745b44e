"""What one job takes of each process, and of the database."""

import statistics
from pathlib import Path

import psutil

from benchmarks import shop_tools
from benchmarks.deployment import Deployment, cpu_seconds, deploy
from benchmarks.report import Run
from benchmarks.workload import IN_FLIGHT, Plan, for_each, seconds_for, warm_up

_COUNTERS = {
    # Only a transaction that writes or locks takes an id, and only its commit waits for the disk.
    "commits that write": "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint",
    "WAL bytes": "SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint",
    "database bytes": "SELECT pg_database_size(current_database())",
}


async def cost(run: Run) -> None:
    """One job's CPU time by process, commits and bytes, and what 1,000 jobs a second would need."""
    for kind, tool in (("A shared", "shared_add"), ("An isolated", "add")):
        run.note(f"{kind} tool:")
        await _cost_with(run, tool)


async def _cost_with(run: Run, tool: str) -> None:
    jobs = run.scaled(1000, IN_FLIGHT)
    async with deploy(run) as deployment:
        await warm_up(deployment.api.run, run.scale)
        before = _readings(deployment)
        seconds = await seconds_for(
            for_each((Plan(tool=tool) for _ in range(jobs)), deployment.api.run, IN_FLIGHT)
        )
        after = _readings(deployment)
    product, scaffold, counts = (
        {name: (late[name] - early[name]) / jobs for name in late}
        for early, late in zip(before, after, strict=True)
    )

    run.show(f"rate over {jobs:,} jobs, {IN_FLIGHT} in flight", jobs / seconds, "jobs/s")
    for part, spent in (product | {"all of these": sum(product.values())} | scaffold).items():
        run.show(f"CPU for a job: {part}", 1000 * spent, "ms")
    for name, count in counts.items():
        run.show(f"for a job: {name}", count)
    run.note("At 1,000 jobs a second, if costs stay the same, each millisecond above is one busy core.")
    run.show("at 1,000 jobs a second: cores", 1000 * sum(product.values()))
    run.show("at 1,000 jobs a second: commits", 1000 * counts["commits that write"], "/s")
    run.show("at 1,000 jobs a second: WAL", 1000 * counts["WAL bytes"] / 1e6, "MB/s")
    run.show("at 1,000 jobs a second: database", 1000 * counts["database bytes"] * 86_400 / 1e9, "GB/day")
    run.note("No checkpoint falls in so short a run. In a long one, full-page writes add to the WAL.")


async def realistic_job(run: Run) -> None:
    """A job that is offered 40 tools and follows 100 KB of history: its time, and its CPU by process."""
    chats = [f"chat-{number}" for number in range(run.scaled(300, 8))]
    paragraph = "My parcel from last week has not come, and the page says that it was delivered. " * 12
    history = [{"role": role, "content": paragraph} for _ in range(50) for role in ("user", "assistant")]
    async with deploy(run, worker=[Path(shop_tools.__file__)]) as deployment:

        async def begin(chat: str) -> None:
            plan = Plan(rounds=0)
            messages = [*history, {"role": "user", "content": plan.prompt}]
            await deployment.api.run(plan, input=messages, conversation_id=chat)

        async def go_on(chat: str) -> None:
            await deployment.api.run(Plan(tool="find_order"), tools=shop_tools.NAMES, conversation_id=chat)

        await warm_up(deployment.api.run, run.scale)
        await for_each(chats, begin, IN_FLIGHT)
        before = deployment.cpu_seconds()
        seconds = await seconds_for(for_each(chats, go_on, IN_FLIGHT))
        spent = {part: after - before[part] for part, after in deployment.cpu_seconds().items()}
        lone = statistics.median([await seconds_for(go_on(chat)) for chat in chats[-31:]])

    run.show("lone job, median", 1000 * lone, "ms")
    run.show(f"rate over {len(chats):,} jobs, {IN_FLIGHT} in flight", len(chats) / seconds, "jobs/s")
    for part, total in (spent | {"all of these": sum(spent.values())}).items():
        run.show(f"CPU for a job: {part}", 1000 * total / len(chats), "ms")


def _readings(deployment: Deployment) -> tuple[dict[str, float], ...]:
    counts = {name: deployment.value(query) for name, query in _COUNTERS.items()}
    counts["Redis commands"] = deployment.redis.client.info("stats")["total_commands_processed"]
    scaffold = {
        "scripted model": cpu_seconds([deployment.model]),
        "load generator": sum(psutil.Process().cpu_times()[:2]),
    }
    return deployment.cpu_seconds(), scaffold, counts
