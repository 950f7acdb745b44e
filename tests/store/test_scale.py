"""Ten times the work may take ten times the statements, and no job or tenant may hold up another."""

from collections import Counter

import pytest

from tests.store import invariants
from tests.store.rig import ANN, TENANT
from toolq.store.calls import decisions
from toolq.store.engine.transaction import Transaction
from toolq.store.jobs import claims, turns


@pytest.fixture
def used(monkeypatch):
    counts, read, commit = Counter(), Transaction.read, Transaction.commit
    monkeypatch.setattr(
        Transaction, "read", lambda tx, *queries: counts.update(reads=1) or read(tx, *queries)
    )
    monkeypatch.setattr(Transaction, "commit", lambda tx: counts.update(commits=1) or commit(tx))
    return counts


def test_cancelling_jobs_that_wait_for_one_effect_costs_the_same_for_each(rig, used):
    def reads_for_each(count):
        job_ids = [rig.submit() for _ in range(count)]
        for job in rig.claim():
            rig.complete(job, ("payout", count))
        used.clear()
        for job_id in job_ids:
            rig.run(turns.cancel, TENANT, job_id)
        return used["reads"] / count

    assert reads_for_each(40) < 1.5 * reads_for_each(4)
    invariants.check(rig.snapshot())


def test_an_interrupt_cancels_a_long_queue_in_a_few_short_transactions(rig, used):
    for _ in range(250):
        rig.submit("chat")
    used.clear()
    last = rig.submit("chat", if_busy="interrupt")
    assert used == {"reads": 4, "commits": 2}
    rows = rig.snapshot()
    assert [job["id"] for job in rows.jobs.values() if job["status"] != "cancelled"] == [last]
    assert len(rows.messages[rows.jobs[last]["conversation_key"]]) == 2


def test_a_steps_limited_calls_are_released_in_one_transaction(rig, used):
    rig.submit()
    [job] = rig.claim()
    used.clear()
    rig.complete(job, *[("scarce", order) for order in range(50)])
    assert used["commits"] == 2 and len(rig.queues.waiting) == 1


def test_tenants_take_turns_at_a_limit(rig):
    rig.job_calling(*[("scarce", order) for order in range(20)], tenant="a")
    _, other = rig.job_calling(("scarce", 1), tenant="b")
    rig.work(rig.queues.waiting.pop().call_id, "scarce")
    assert [message.call_id for message in rig.queues.waiting] == [other]


def test_a_job_that_is_set_aside_lets_the_next_go_first_and_then_fails(rig):
    stuck, sound = rig.submit(), rig.submit()
    rig.run(claims.set_aside, stuck, "It is too large.")
    assert [job.id for job in rig.claim()] == [sound]
    for _ in range(2):
        rig.pass_time(10)
        rig.run(claims.set_aside, stuck, "It is too large.")
    rows = rig.snapshot()
    invariants.check(rows)
    assert (
        rows.jobs[stuck]["error"]["code"] == "internal_error"
        and "too large" in rows.jobs[stuck]["error"]["message"]
    )


def test_an_interrupt_drops_queued_inputs_but_not_the_outcome_that_a_follow_up_carries(rig):
    _, call_id = rig.job_calling(("wire", 1), conversation="chat", detach_after=100)
    rig.complete(*rig.claim())
    running, dropped = rig.submit("chat"), rig.submit("chat")
    rig.run(decisions.reject, TENANT, call_id, ANN, "Too much.")
    rig.submit("chat")
    last = rig.submit("chat", if_busy="interrupt")
    rows = rig.snapshot()
    invariants.check(rows)
    history = rows.messages[rows.jobs[last]["conversation_key"]]
    said = [entry["message"]["content"] for entry in history[-3:]]
    assert (said[0], said[2]) == (running, last) and "Too much." in said[1] and dropped not in said
