"""The jobs, and the ways to time them. The peers' Python imports this, so it needs no library."""

import asyncio
import json
import random
import statistics
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

MARK = "Follow this plan: "
IN_FLIGHT = 32
TOKENS_A_SECOND = 30


class WrongAnswer(Exception):
    """A benchmark that meets one gives no verdict but this."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise WrongAnswer(problem)


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """What the model does in one job. By default, four model calls and six tool calls.

    Every tool adds two numbers, and the model's answer lists the sums that it was told.
    """

    tool: str = "add"
    rounds: int = 3
    width: int = 2
    more_arguments: dict[str, float] = field(default_factory=dict)
    think: float = 0
    """Seconds that the model takes over each reply."""
    hold: bool = False
    """The model keeps its first reply until it is released."""
    tokens: int = 0
    """The model streams so many tokens in place of an answer. Each is the time at which it was due."""
    seed: int = field(default_factory=lambda: random.randrange(10**9))

    @property
    def prompt(self) -> str:
        return MARK + json.dumps({name: getattr(self, name) for name in self.__dataclass_fields__})

    def check(self, answer: str | None) -> None:
        expected = " ".join(str(self.seed + number) for number in range(self.rounds * self.width))
        require(answer == expected, f"The answer is {answer!r:.200}, and should be {expected!r:.200}.")


Runner = Callable[[Plan], Awaitable[Any]]
"""Takes a job to its end, and checks the answer."""


def scaled(full: int, scale: float, least: int = 1) -> int:
    return max(least, round(full * scale))


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[R]], in_flight: int) -> list[R]:
    """The results, in the items' order."""
    pending = enumerate(items)
    results: dict[int, R] = {}

    async def take_turns() -> None:
        for number, item in pending:
            results[number] = await work(item)

    async with asyncio.TaskGroup() as group:
        for _ in range(in_flight):
            group.create_task(take_turns())
    return [results[number] for number in range(len(results))]


async def seconds_for(work: Awaitable[Any]) -> float:
    started = time.perf_counter()
    await work
    return time.perf_counter() - started


async def medians_ms(rivals: Sequence[Callable[[], Awaitable[Any]]], samples: int) -> list[float]:
    """The rivals take turns, so that a slow spell of the machine falls on them alike."""
    turns = [[await seconds_for(rival()) for rival in rivals] for _ in range(samples)]
    return [1000 * statistics.median(times) for times in zip(*turns, strict=True)]


async def warm_up(run: Runner, scale: float) -> None:
    await for_each((Plan() for _ in range(scaled(64, scale, 8))), run, IN_FLIGHT)


async def lone_ms(run: Runner, scale: float) -> float:
    return (await medians_ms([lambda: run(Plan())], scaled(31, scale, 5)))[0]


async def jobs_per_second(run: Runner, seconds: float, in_flight: int = IN_FLIGHT) -> float:
    """Starts jobs for so long. The time that the last ones take to end is counted."""
    started = time.perf_counter()

    def plans() -> Iterable[Plan]:
        while time.perf_counter() - started < seconds:
            yield Plan()

    done = await for_each(plans(), run, in_flight)
    return len(done) / (time.perf_counter() - started)


def crowd_size(scale: float) -> int:
    return scaled(300, scale)


async def headline(run: Runner, scale: float) -> dict[str, float]:
    """The three figures on which systems are compared."""
    await warm_up(run, scale)
    crowd = [Plan(think=2) for _ in range(crowd_size(scale))]
    return {
        "lone": await lone_ms(run, scale),
        "rate": await jobs_per_second(run, 10 * scale),
        "crowd": await seconds_for(for_each(crowd, run, len(crowd))),
    }
