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
from tests.upgrade.shop import DECADES, LOCATE, Shop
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
    # This route takes no action_timeout, and the recording has to outlive the default of a week.
    with open_engine(shop.database_url).connect() as connection:
        extend = "UPDATE toolq_calls SET due_at = due_at + :more WHERE job_id = :job"
        connection.execute(text(extend), {"more": DECADES, "job": job["id"]})
        connection.commit()
    return job, [*messages, reply["choices"][0]["message"]]


def leave_moving_jobs(shop):
    """Two calls fill the worker, a third waits in the broker, and a job has no loop to take it."""
    jobs = {}
    for name, order in [("running call", "running"), ("running charge", "charging")]:
        (shop.folder / f"stall-{order}").touch()
        jobs[name] = shop.begin(name)
        until(lambda order=order: order in shop.acts())
    jobs["queued call"] = shop.begin("queued call")
    until(lambda: shop.job(jobs["queued call"])["tool_calls"])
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
            views = {name: shop.view(job) for name, job in resting.items()}
            moving = {name: job["id"] for name, job in leave_moving_jobs(shop).items()}
    return {"views": views, "moving": moving, "completion_messages": messages}


def dump_sqlite(file):
    with closing(sqlite3.connect(file)) as connection:
        return list(connection.iterdump())


def dump_postgres(url):
    """Without comments, and without the settings and commands that only some versions know."""
    dump = subprocess.check_output([program("pg_dump"), "--inserts", "--no-owner", url], text=True)
    return [line for line in dump.split("\n") if line and not line.startswith(("--", "SET ", "\\"))]


def main(toolq, destination):
    def save(kind, facts, statements):
        Path(destination, f"{kind}.json").write_text(json.dumps(facts, indent=1) + "\n")
        Path(destination, f"{kind}.sql").write_text("\n".join(statements) + "\n", encoding="utf-8")

    Path(destination).mkdir(exist_ok=True)
    with TemporaryDirectory() as folder:
        save("sqlite", record(toolq, folder, None), dump_sqlite(f"{folder}/toolq.db"))
    with TemporaryDirectory() as folder, closing(Postgres()) as postgres:
        save("postgres", record(toolq, folder, postgres.url()), dump_postgres(postgres.url()))


if __name__ == "__main__":
    main(*sys.argv[1:])
