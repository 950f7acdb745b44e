"""What one job costs in statements, commits and messages. A change that adds to these must mean to."""

from collections import Counter
from contextlib import closing

import pytest

from toolq.core.definition import ToolDefinition
from toolq.core.message import Message, Origin
from toolq.core.outcome import Success
from toolq.core.spec import JobSpec
from toolq.database.postgres import PostgresConnection
from toolq.orchestrator.loop.decision import Offer, decide
from toolq.orchestrator.providers.types import Reply, RequestedCall
from toolq.settings import Settings
from toolq.store.calls import attempts
from toolq.store.engine.rows import new_id
from toolq.store.engine.store import Store
from toolq.store.engine.version import migrate
from toolq.store.jobs import claims, creation, steps, submission
from toolq.store.queries import reads
from toolq.store.work_handlers import WORK_HANDLERS

ADD = ToolDefinition("add", "Add.", {"type": "object"})
SPEC = JobSpec(model="m", timeout=60)


class Meter(Counter):
    """Stands where the broker does, and counts what passes there and on the real connection."""

    def __init__(self):
        super().__init__()
        self.queued = []

    def publish(self, deliveries, notices):
        self.update({"celery messages": len(deliveries), "notices": len(notices), "broker writes": 1})
        self.queued += deliveries


@pytest.fixture
def metered(postgres, monkeypatch):
    url, meter = Settings(database_url=postgres.new_database()).database_url, Meter()
    exchange = PostgresConnection.exchange

    def counted(connection, queries, *, begin, commit):
        found = exchange(connection, queries, begin=begin, commit=commit)
        wrote = commit and begin != "read"
        meter.update({"round trips": 1, "statements": len(queries), "commits": wrote})
        return found

    monkeypatch.setattr(PostgresConnection, "exchange", counted)
    migrate(url)
    with closing(Store(url, 1, meter, WORK_HANDLERS)) as store:
        yield store, meter


def reply_at(step):
    if step == 3:
        return Reply({"role": "assistant", "content": "Done."}, text="Done.")
    asked = [RequestedCall(f"c{step}{n}", "add", {"a": step, "b": n}) for n in range(2)]
    return Reply({"role": "assistant", "content": None}, calls=asked)


def accept(tx, asked):
    return claims.claim_new(tx, "loop", submission.submit(tx, asked), lambda job: 0)


def run_jobs(store, meter, count):
    """Jobs of four steps and six calls, in step with each other, as the loop and a worker take them."""
    ids, known, claimed = [new_id("job") for _ in range(count)], Counter(), []
    for job_id in ids:
        given = {
            "conversation_id": job_id,
            "messages": [Message.prompt("Go.", Origin.USER)],
        }
        claimed += store.run(accept, creation.Submission(job_id=job_id, tenant="t", spec=SPEC, **given))
    for step in range(4):
        if step:
            _, claimed = store.run(steps.complete_and_claim, [], "loop", count, "", lambda job: known[job.id])
        answered = []
        for job in (claim.job for claim in claimed):
            known[job.id] = job.message_count + 1
            answered.append(
                steps.Answered(
                    job.id, job.claim, decide(job, SPEC, Offer({"add": ADD}, {}), reply_at(step), 128)
                )
            )
        assert (
            store.run(steps.complete_and_claim, answered, "loop", count, "", lambda job: known[job.id])[0]
            == [True] * count
        )
        while meter.queued:
            call_id = meter.queued.pop().call_id
            assert store.run(attempts.start, call_id, ADD, "worker", call_id)
            assert store.run(attempts.finish, call_id, call_id, Success(1))
    assert [job.output for job, _ in reads.jobs_with_calls(store, "t", ids).values()] == ["Done."] * count


def test_a_lone_job_of_four_steps_and_six_calls_costs_this_much(metered):
    store, meter = metered
    run_jobs(store, meter, 1)
    assert dict(meter) == {
        "commits": 20,
        "round trips": 44,
        "statements": 155,
        "celery messages": 6,
        "notices": 4,
        "broker writes": 7,
    }


def test_jobs_that_run_together_share_the_loops_commits(metered):
    store, meter = metered
    run_jobs(store, meter, 10)
    assert meter["commits"] == 10 * (1 + 6 * 2) + 4 * 2 - 1
