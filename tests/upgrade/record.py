"""Runs a released toolq, kills it in the middle of its work, and keeps its database and what its API showed.

python -m tests.upgrade.record PATH/TO/THE/RELEASES/bin/toolq tests/upgrade/VERSION
"""

import json
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import text

from tests.harness import until
from tests.harness.services import Postgres, program
from tests.upgrade.shop import DECADES, LOCATE, PHOTO, Shop
from toolq.database.pool import open_engine


def leave_resting_jobs(shop):
    """Jobs that have ended, or that only a person or a client can move."""
    (shop.folder / "crash-lost").touch()
    fields = {
        "odd text": {
            "conversation_id": "é 日本 🙂",
            "instructions": "Be brief.",
            "metadata": {"a": [1, None]},
        },
        "hold and cache": {"user": "ada"},
        "structured": {"output_schema": {"type": "object"}},
        "failed": {},
        "cancelled": {},
        "rejected": {},
        "approval": {"conversation_id": "desk"},
        "client's call": {"tools": [LOCATE, "work"]},
        "unknown outcome": {},
    }
    jobs = {name: shop.wait(shop.begin(name, **given)) for name, given in fields.items()}
    shop.post(f"/v1/jobs/{jobs['cancelled']['id']}/cancel")
    shop.decide(jobs["rejected"], "reject", reason="Too late.", by="lead")
    shop.wait(jobs["rejected"])
    until(lambda: shop.job(jobs["client's call"])["tool_calls"][1]["status"] == "completed")
    jobs["queued turn"] = shop.begin("queued turn", conversation_id="desk")
    jobs["idempotent"] = shop.wait(shop.submit_idempotent().json())
    return jobs


def leave_completion(shop):
    """A job that awaits a Chat Completions client's result, and that client's messages."""
    messages = [{"role": "user", "content": "completion"}]
    reply = shop.post("/v1/chat/completions", model="m", messages=messages, tools=[LOCATE])
    [job] = shop.get("/v1/jobs", limit=1)["data"]
    return job, [*messages, reply["choices"][0]["message"]]


def leave_chats(shop):
    """Steering, detached calls and sub-agents, each both finished and under way."""
    jobs = {name: shop.wait(shop.begin(name)) for name in ("steered", "steered and read", "duplicate")}
    for name in ("steered", "steered and read"):
        shop.steer(jobs[name], "And hurry.", key=name).raise_for_status()
    shop.decide(jobs["steered and read"], "result", result="Monday")
    shop.wait(jobs["steered and read"])

    for name in ("detached", "followed", "unreported"):
        job = shop.begin(name, detach_after=0, conversation_id=name, tools=["refund", LOCATE])
        jobs[name] = until(lambda job=job: (now := shop.job(job))["steps"] == 2 and now)
    shop.decide(jobs["followed"], "approve")
    follow_up = until(lambda: shop.job(jobs["followed"])["tool_calls"][0]["followed_by"])
    jobs["follow-up"] = shop.wait({"id": follow_up})
    shop.decide(jobs["unreported"], "approve")
    until(lambda: shop.job(jobs["unreported"])["tool_calls"][0]["status"] == "completed")

    for name in ("tree", "ended tree"):
        jobs[name] = shop.wait(shop.begin(name, agent="support", user="bo"))
        jobs[f"child of {name}"] = {"id": jobs[name]["tool_calls"][0]["child_job_id"]}
    jobs["replay"] = shop.wait(shop.post(f"/v1/jobs/{jobs['steered and read']['id']}/replay"))
    direct = shop.post("/v1/tool-calls", name="refund", arguments={"order": "direct"})
    return jobs | {"direct": {"id": direct["job_id"]}}


def leave_spending(shop):
    """A fallback, a retry that renewed its limits, a spent budget, and a conversation with summaries."""
    jobs = {
        "fallback": shop.wait(shop.begin("fallback", model="smart", user="cy")),
        "over budget": shop.wait(shop.begin("over budget", model="spare", max_cost=0.3)),
        "retried": shop.wait(shop.begin("retried", model="spare", max_cost=0.5, tools=["work", LOCATE])),
    }
    shop.wait(shop.post(f"/v1/jobs/{jobs['retried']['id']}/retry"))
    for user in ["ada", "bo"] * 4:
        fields = {"conversation_id": "long", "compact": True, "max_context_tokens": 2000, "tools": []}
        jobs["long"] = shop.wait(shop.begin("long", user=user, **fields))
    shop.post("/v1/conversations/long/fork", conversation_id="fork")
    return jobs


def leave_credentials(shop):
    """A stored key, and a browser token that has sent a photo."""
    key = shop.command("keys", "create", "desk", "--tenant", "acme").stdout.strip()
    shop.command("tenants", "set", "other", "--monthly-budget", "5").check_returncode()
    token = shop.post("/v1/tokens", user="di", agent="support", ttl=DECADES)["token"]
    message = {"role": "user", "content": [{"type": "text", "text": "photo"}, PHOTO]}
    sent = shop.api.post("/v1/jobs", json={"input": [message]}, headers={"authorization": f"Bearer {token}"})
    return {"key": key, "token": token}, shop.wait(sent.json())


def leave_responses(shop):
    """A chain of two, and one that awaits its client's result."""
    first = shop.post("/v1/responses", model="m", input="response")
    second = shop.post("/v1/responses", model="m", input="queued turn", previous_response_id=first["id"])
    tools = [{"type": "function", "name": "locate"}]
    return {
        "chain": second,
        "open": shop.post("/v1/responses", model="m", input="open response", tools=tools),
    }


def outlive_the_defaults(shop):
    """Some routes take no timeouts, and what they left open has to stay so for longer than a week."""
    with open_engine(shop.database_url).connect() as connection:
        for change in (
            "toolq_calls SET due_at = due_at + :more WHERE due_at < created_at + :more / 2",
            "toolq_jobs SET action_timeout = :more WHERE driver IS NOT NULL",
        ):
            connection.execute(text(f"UPDATE {change}"), {"more": DECADES})
        connection.commit()


def paths_to_compare(jobs, responses):
    chats = {"fork", *(job["conversation_id"] for job in jobs)}
    parts = ("messages", "inputs", "summaries")
    return [
        *(f"/v1/conversations/{chat}/{part}" for chat in sorted(chats) for part in parts),
        *(f"/v1/conversations/{chat}/events" for chat in ("followed", "unreported")),
        *(f"/v1/jobs/{job['id']}/settings" for job in jobs),
        *(f"/v1/responses/{each['id']}{part}" for each in responses for part in ("", "/input_items")),
        *(f"/v1/usage?group_by={by}" for by in ("user", "agent", "model")),
    ]


def leave_moving_jobs(shop):
    """Two calls fill the worker, a third waits in the broker, and a job has no loop to take it."""
    jobs = {}
    for name, order in [("running call", "running"), ("running charge", "charging")]:
        (shop.folder / f"stall-{order}").touch()
        jobs[name] = shop.begin(name)
        until(lambda order=order: order in shop.acts())
    jobs["queued call"] = shop.begin("queued call")
    until(lambda: shop.job(jobs["queued call"])["tool_calls"])
    jobs |= {name: shop.begin(name) for name in ("asking", "retrying")}
    until(lambda: shop.model.requests("asking") and shop.job(jobs["retrying"])["waiting"])
    until(lambda: any(step["failed_tries"] for step in shop.view(jobs["retrying"])["steps"]["data"]))
    shop.orchestrators[0].destroy()
    shop.start_orchestrator("--only", "api")
    return jobs | {"queued job": shop.begin("queued job")}


def record(toolq, folder, database_url):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with closing(Shop(folder, database_url, f"http://127.0.0.1:{deaf.getsockname()[1]}/")) as shop:
            shop.executable = [toolq]
            shop.command("migrate").check_returncode()
            shop.start_worker(concurrency=2)
            shop.start_orchestrator()
            shop.await_workers(1)
            resting = leave_resting_jobs(shop)
            resting["completion"], messages = leave_completion(shop)
            credentials, resting["photo"] = leave_credentials(shop)
            resting |= leave_chats(shop) | leave_spending(shop)
            responses = leave_responses(shop)
            outlive_the_defaults(shop)
            shop.api.get("/metrics")  # which adds up the totals
            views = {name: shop.view(job) for name, job in resting.items()}
            chosen = (
                "steered",
                "steered and read",
                "followed",
                "unreported",
                "tree",
                "photo",
                "long",
                "replay",
            )
            paths = paths_to_compare([views[name]["job"] for name in chosen], responses.values())
            reads = {path: shop.read(path) for path in paths}
            moving = {name: job["id"] for name, job in leave_moving_jobs(shop).items()}
    return {
        "views": views,
        "reads": reads,
        "moving": moving,
        "completion_messages": messages,
        "responses": responses,
        **credentials,
    }


def dump_sqlite(file):
    with closing(sqlite3.connect(file)) as connection:
        return list(connection.iterdump())


def dump_postgres(url):
    """Without comments, and without the settings and commands that only some versions know."""
    dump = subprocess.check_output([program("pg_dump"), "--inserts", "--no-owner", url], text=True)
    return [line for line in dump.split("\n") if line and not line.startswith(("--", "SET ", "\\"))]


def main(toolq, destination):
    def save(kind, facts, statements):
        Path(destination, f"{kind}.json").write_text(json.dumps(facts) + "\n")
        Path(destination, f"{kind}.sql").write_text("\n".join(statements) + "\n", encoding="utf-8")

    Path(destination).mkdir(exist_ok=True)
    with TemporaryDirectory() as folder:
        save("sqlite", record(toolq, folder, None), dump_sqlite(f"{folder}/toolq.db"))
    with TemporaryDirectory() as folder, closing(Postgres()) as postgres:
        save("postgres", record(toolq, folder, postgres.url()), dump_postgres(postgres.url()))


if __name__ == "__main__":
    main(*sys.argv[1:])
