"""A conversation that has gone on for long, against a young one."""

import statistics
from collections.abc import Awaitable

from benchmarks.deployment import deploy
from benchmarks.report import Run
from benchmarks.workload import Plan, require, seconds_for, warm_up

_YOUNG = 100
# Small enough for the young conversation to have filled it, so that the two send as much.
_WINDOW = 4000
_SAME = 1.2


async def long_conversation(run: Run) -> None:
    """A job with `compact` at turn 10,000, against one at turn 100."""
    ages, samples = (_YOUNG, run.scaled(10_000, 2 * _YOUNG)), run.scaled(50, 10)
    async with deploy(run) as deployment:

        def turn(age: int, model: str = "scripted") -> Awaitable[object]:
            settings = {"compact": True, "max_context_tokens": _WINDOW, "model": model}
            return deployment.api.run(Plan(rounds=1, width=1), conversation_id=f"of-{age}", **settings)

        await warm_up(deployment.api.run, run.scale)
        for age in reversed(ages):
            for _ in range(age):
                await turn(age)
        summaries = deployment.value("SELECT count(*) FROM toolq_omissions WHERE kind = 'summarized'")
        require(summaries, "Nothing was summarized.")
        run.show("summaries so far", summaries)

        # A history is cached for one model, so a job with another finds nothing.
        for cache, models in (("warm", ["scripted"] * samples), ("cold", map(str, range(samples)))):
            times = [[await seconds_for(turn(age, model)) for age in ages] for model in models]
            young, old = (1000 * statistics.median(each) for each in zip(*times, strict=True))
            for age, time in zip(ages, (young, old), strict=True):
                run.show(f"turn {age:,}, {cache} cache: job of two steps, median", time, "ms")
            run.at_most(f"{cache} cache: the old over the young", old / young, _SAME)
