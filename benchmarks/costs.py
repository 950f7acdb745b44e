"""What one job takes of each process, and of the database."""

import psutil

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


def _readings(deployment: Deployment) -> tuple[dict[str, float], ...]:
    counts = {name: deployment.value(query) for name, query in _COUNTERS.items()}
    counts["Redis commands"] = deployment.redis.client.info("stats")["total_commands_processed"]
    scaffold = {
        "scripted model": cpu_seconds([deployment.model]),
        "load generator": sum(psutil.Process().cpu_times()[:2]),
    }
    return deployment.cpu_seconds(), scaffold, counts
