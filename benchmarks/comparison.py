"""toolq beside the systems that a team might use instead."""

import json
import statistics
import subprocess
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks.api import Api
from benchmarks.deployment import CHECKOUT, deploy, scripted_model
from benchmarks.report import Run
from benchmarks.workload import IN_FLIGHT, Plan, crowd_size, headline, medians_ms
from tests.harness.processes import clean_environment
from tests.harness.services import Postgres

_KINDS = {"toolq, shared": "shared_add", "toolq, isolated": "add"}
_PEERS = {"plain_loop": "the SDK in a loop", "langgraph": "LangGraph", "dbos": "DBOS"}
_MESSAGES_IN_A_JOB = 11


async def peers(run: Run) -> None:
    """Four model calls and six tool calls a job, on toolq, the SDK in a loop, LangGraph and DBOS."""
    # The systems take turns, so that one slow spell of the machine does not decide a ratio.
    rounds: dict[str, list[dict[str, float]]] = {title: [] for title in (*_KINDS, *_PEERS.values())}
    for _ in range(run.scaled(3)):
        for title, tool in _KINDS.items():
            async with deploy(run) as deployment:
                rounds[title].append(await headline(partial(_run_with, deployment.api, tool), run.scale))
        for name, title in _PEERS.items():
            measured = _measure_peer(run, name)
            rounds[title].append(measured["figures"])
    shared, ours, _, graph, dbos = (_show_medians(run, title, each) for title, each in rounds.items())
    versions = measured["versions"]
    run.note("The peers ran on " + ", ".join(f"{name} {versions[name]}" for name in sorted(versions)) + ".")
    if not {"aiohttp", "uvloop"} <= versions.keys():
        run.note(
            "They lack aiohttp or uvloop, which toolq has. Install benchmarks/requirements.txt for them."
        )

    run.at_least("rate, isolated over DBOS", ours["rate"] / dbos["rate"], 4, "times")
    run.at_most("lone job, isolated over DBOS", ours["lone"] / dbos["lone"], 0.25, "times")
    run.at_least("rate, isolated over LangGraph", ours["rate"] / graph["rate"], 1, "times")
    run.at_least("rate, shared over LangGraph", shared["rate"] / graph["rate"], 1.5, "times")
    run.at_most("crowd's time, shared over LangGraph", shared["crowd"] / graph["crowd"], 1, "times")
    run.at_most("lone job, shared over LangGraph", shared["lone"] / graph["lone"], 1, "times")
    async with deploy(run) as deployment:
        await _long_history(run, deployment.api)


async def _run_with(api: Api, tool: str, plan: Plan) -> None:
    await api.run(replace(plan, tool=tool))


def _show_medians(run: Run, system: str, rounds: list[dict[str, float]]) -> dict[str, float]:
    figures = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
    run.show(f"{system}: lone job, median", figures["lone"], "ms")
    run.show(f"{system}: rate at {IN_FLIGHT} in flight", figures["rate"], "jobs/s")
    run.show(f"{system}: {crowd_size(run.scale)} jobs, 2 s model (8 s is ideal)", figures["crowd"], "s")
    run.note("Its rate in each round: " + ", ".join(f"{each['rate']:.1f}" for each in rounds) + ".")
    return figures


async def _long_history(run: Run, api: Api) -> None:
    earlier = run.scaled(1000)
    for _ in range(0, earlier, _MESSAGES_IN_A_JOB):
        await api.run(Plan(), conversation_id="long")
    fresh, long = await medians_ms(
        [lambda: api.run(Plan()), lambda: api.run(Plan(), conversation_id="long")], run.scaled(51, 5)
    )
    run.show("toolq: job after no messages", fresh, "ms")
    run.show(f"toolq: job after {earlier:,} messages or more", long, "ms")
    run.at_most("long history over none", long / fresh, 1.5, "times")


def _measure_peer(run: Run, name: str) -> Any:
    # A developer's own variables could turn on a peer's tracing, which would send these jobs away.
    env = {
        k: v for k, v in clean_environment().items() if not k.startswith(("LANGSMITH", "LANGCHAIN", "DBOS"))
    }
    with closing(Postgres(durable=True)) as postgres, scripted_model() as (_, model_url):
        arguments = [name, f"{model_url}/v1", postgres.url(), str(run.scale)]
        ended = subprocess.run(
            [run.peers_python, "-m", "benchmarks.peer_agents", *arguments],
            cwd=CHECKOUT,
            env=env | {"NO_PROXY": "127.0.0.1"},
            capture_output=True,
            text=True,
            timeout=600,
        )
    if ended.returncode:
        raise RuntimeError(
            f"{_PEERS[name]} did not run. Its Python (--peers-python) needs benchmarks/requirements.txt.\n"
            + ended.stderr[-2000:]
        )
    return json.loads(ended.stdout.splitlines()[-1])
