"""`toolq replay`: runs jobs again on other settings, with no tool, and says what changed."""

import json
from collections import Counter
from dataclasses import asdict, dataclass
from enum import StrEnum
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from toolq.cli import values
from toolq.cli.command import connect, print_json
from toolq.cli.job_commands import Json, Model
from toolq.core import jsontext

if TYPE_CHECKING:
    from toolq.client import Client
    from toolq.models import Job, ToolCall


class Change(StrEnum):
    CALLS = "calls"
    ANSWER = "answer"
    COST = "cost"


@dataclass(frozen=True, slots=True)
class Comparison:
    """Each pair is the job's and then its replay's."""

    job_id: str
    replay_id: str
    changes: list[Change]
    failed: bool
    """Whether the replay did not complete, though the job had."""
    dropped_calls: list[dict[str, Any]]
    added_calls: list[dict[str, Any]]
    answers: tuple[str, str]
    tokens: tuple[int, int]
    costs: tuple[float | None, float | None]


def replay(
    job_ids: Annotated[list[str] | None, Argument(metavar="[JOB_ID]...", help="The jobs to replay.")] = None,
    agent: Annotated[str | None, Option(metavar="NAME", help="Replay this agent's latest jobs.")] = None,
    last: Annotated[int, Option(metavar="N", min=1, help="How many of them.")] = 20,
    newest: Annotated[bool, Option("--newest", help="Use each job's agent as it is deployed now.")] = False,
    instructions: Annotated[
        str | None, Option(metavar="TEXT", help="Another system prompt, or - to read standard input.")
    ] = None,
    model: Model = None,
    fail_on: Annotated[
        list[Change] | None, Option(help="A change that gives the exit status 1. By default calls.")
    ] = None,
    concurrency: Annotated[int, Option(metavar="N", min=1, help="How many replays run at once.")] = 8,
    as_json: Json = False,
) -> None:
    """Run jobs again with other settings, and show which made other calls, answered otherwise or cost more.

    No tool runs: each call gets the outcome that an equal call of the first job had.

    Examples:
      toolq replay --agent support --last 50 --newest
      toolq replay job_019b55f1c1e83b7a5c2d9e4f10 --instructions - < prompt.txt
    """
    from concurrent.futures import ThreadPoolExecutor

    from rich.progress import track

    from toolq.cli.terminal import console
    from toolq.client.connection import given

    if bool(job_ids) == bool(agent):
        raise ValueError("Give either the ids of jobs, or --agent.")
    changes = given({"instructions": instructions and values.text_of(instructions), "model": model})
    with connect() as client:
        jobs = [client.get(job_id) for job_id in job_ids] if job_ids else _latest(client, agent or "", last)
        if newest and (plain := [job.id for job in jobs if not job.agent]):
            raise ValueError(f"--newest needs jobs that have an agent, and {plain[0]} has none.")

        def run_again(job: "Job") -> Comparison:
            return compare(
                job, client.wait(client.replay(job, agent=job.agent if newest else None, **changes))
            )

        threads, progress = ThreadPoolExecutor(concurrency), console(stderr=True)
        try:
            results = threads.map(run_again, jobs)
            compared = list(
                track(
                    results,
                    "Replaying",
                    len(jobs),
                    console=progress,
                    transient=True,
                    disable=not progress.is_terminal,
                )
            )
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
    if as_json:
        print_json([asdict(each) for each in compared])
    else:
        _show(compared)
    fatal = set(fail_on or [Change.CALLS])
    raise typer.Exit(int(any(each.failed or fatal.intersection(each.changes) for each in compared)))


def compare(job: "Job", again: "Job") -> Comparison:
    dropped, added = _only_in(job, again), _only_in(again, job)
    answers = _answer(job), _answer(again)
    tokens, costs = (job.usage.total_tokens, again.usage.total_tokens), (job.usage.cost, again.usage.cost)
    changed = {
        Change.CALLS: bool(dropped or added),
        Change.ANSWER: answers[0] != answers[1],
        Change.COST: tokens[1] > tokens[0] if costs[0] is None or costs[1] is None else costs[1] > costs[0],
    }
    failed = job.status == "completed" and again.status != "completed"
    return Comparison(
        job.id,
        again.id,
        [each for each in Change if changed[each]],
        failed,
        dropped,
        added,
        answers,
        tokens,
        costs,
    )


def _latest(client: "Client", agent: str, count: int) -> "list[Job]":
    real = (job for job in client.jobs(agent=agent, results=False) if job.final and not job.replay_of)
    if not (jobs := list(islice(real, count))):
        raise ValueError(f"The agent {agent!r} has no job that has ended. `toolq agents` lists the names.")
    return jobs


def _only_in(job: "Job", other: "Job") -> list[dict[str, Any]]:
    """The calls that the other did not make, or made less often. Their order is no difference."""
    unmatched, found = Counter(jsontext.fingerprint(_asked(call)) for call in other.tool_calls), []
    for asked in map(_asked, job.tool_calls):
        unmatched[key := jsontext.fingerprint(asked)] -= 1
        if unmatched[key] < 0:
            found.append(asked)
    return found


def _asked(call: "ToolCall") -> dict[str, Any]:
    original = call.decision and call.decision.original_arguments
    return {"name": call.name, "arguments": call.arguments if original is None else original}


def _answer(job: "Job") -> str:
    if job.status != "completed":
        return f"({job.error.code if job.error else job.status})"
    return (
        (job.output or "")
        if job.parsed is None
        else json.dumps(job.parsed, ensure_ascii=False, sort_keys=True)
    )


def _show(compared: list[Comparison]) -> None:
    from toolq.cli.terminal import console, line, literal

    def show(*parts: Any) -> None:
        console().print(line(*parts, cut=True))

    for each in compared:
        if each.changes:
            show((each.job_id, "bold"), (f"  replayed as {each.replay_id}", "dim"))
        for sign, colour, calls in (("-", "red", each.dropped_calls), ("+", "green", each.added_calls)):
            for call in calls:
                show((f"  {sign} {call['name']} {literal(call['arguments'])}", colour))
        if Change.ANSWER in each.changes:
            show((f"  - {each.answers[0]}", "red"))
            show((f"  + {each.answers[1]}", "green"))
        if Change.COST in each.changes:
            dollars = "" if None in each.costs else ", ${:g} to ${:g}".format(*each.costs)
            show(("  {:,} to {:,} tokens".format(*each.tokens) + dollars, "yellow"))
    count = Counter(change for each in compared for change in each.changes)
    show(
        f"{len(compared)} replayed: {count[Change.CALLS]} made other calls, {count[Change.ANSWER]} gave "
        f"other answers, {count[Change.COST]} cost more, {sum(each.failed for each in compared)} failed."
    )
