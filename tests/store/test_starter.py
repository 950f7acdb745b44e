"""Starting what is due, with the real admission and no processes."""

import asyncio
import json
from contextlib import closing

import pytest
from sqlalchemy import select

from tests.store.rig import ANN, LEASE, TENANT, Queues
from toolq.core.agent import AgentDefinition
from toolq.core.errors import Refused
from toolq.database.sql import Sql, insert_into
from toolq.orchestrator.admission.draft import JobDraft
from toolq.orchestrator.runtime import Runtime
from toolq.orchestrator.starter import Starter
from toolq.settings import Settings
from toolq.store.access import keys
from toolq.store.engine import tables
from toolq.store.engine.rows import new_id
from toolq.store.fleet import registry
from toolq.store.jobs import committed, schedules, turns
from toolq.store.jobs.committed import Committed
from toolq.store.jobs.schedules import Definition


@pytest.fixture
def runtime(rig):
    async def make():
        return Runtime(Settings.model_construct(database_url=rig.url, max_open_jobs=50), Queues())

    with asyncio.Runner() as loop, closing(loop.run(make())) as made:
        yield made


def one_pass(runtime):
    return Starter(runtime).start_due(runtime.store)


def put(rig, name, tenant=TENANT, **job):
    rig.run(schedules.put, tenant, name, Definition(None, 600, "UTC", False, {"input": "Go.", **job}), ANN)


def test_a_schedule_says_why_it_made_no_job_and_goes_on(rig, runtime):
    def next_firing(seconds=600):
        rig.pass_time(seconds)
        one_pass(runtime)
        last = rig.store.first(schedules.read(TENANT, "often")).last_firing
        return last["job_id"] or last["error"]["code"]

    put(rig, "often", agent="clerk")
    assert next_firing() == "unknown_agent"
    rig.run(registry.serve, "own", "worker", 100 * LEASE, [], published=[AgentDefinition("clerk", "", {})])
    first = next_firing()
    assert next_firing() == "still_open"
    rig.run(turns.cancel, TENANT, first)
    after_outage = next_firing(6000)
    assert not one_pass(runtime) and list(jobs := rig.snapshot().jobs) == [first, after_outage]
    assert round(jobs[after_outage]["run_at"] - jobs[first]["run_at"]) == 6600


def test_a_burst_of_one_tenant_does_not_keep_anothers_firing_waiting(rig, runtime):
    for number in range(30):
        put(rig, f"burst-{number}")
    put(rig, "lone", "other")
    rig.pass_time(600)
    assert one_pass(runtime)
    tenants = [job["tenant"] for job in rig.snapshot().jobs.values()]
    assert "other" in tenants[:2] and len(tenants) < 30


def test_waiting_jobs_have_a_limit_of_their_own(rig, runtime):
    later = runtime.catalog.access.now() + 600
    for _ in range(50):
        runtime.admission.admit(JobDraft(run_at=later), TENANT)
    with pytest.raises(Refused, match="50 scheduled jobs"):
        runtime.admission.admit(JobDraft(run_at=later), TENANT)
    assert runtime.admission.admit(JobDraft(), TENANT)


def test_a_submissions_key_decides_its_tenant_and_whether_it_runs(rig, runtime):
    rig.run(lambda tx: tx.write(insert_into(tables.access)(token_secret="made-up", version=0)))
    secrets = {
        name: rig.run(keys.create, name, name, [scope])
        for name, scope in (("good", "submit"), ("reader", "read"), ("revoked", "submit"))
    }
    rig.run(keys.revoke, "revoked")
    for secret in (*secrets.values(), "unknown"):
        row = Committed(
            new_id("job"), keys.digest_of(secret), "c", None, None, json.dumps({"input": "x"}), False
        )
        rig.run(committed.add, row, None, -1)
    one_pass(runtime)
    outcomes = {job["tenant"]: job["error"] and job["error"]["code"] for job in rig.snapshot().jobs.values()}
    assert outcomes == {"good": None, "reader": "forbidden", "revoked": "unauthorized"}
    assert rig.store.rows(Sql(select(tables.submissions.c.id))()) == [{"id": row.id}]
