"""Each reply that was paid for counts once, whatever became of its claim."""

import time
from dataclasses import replace

import pytest

from tests.store.rig import TENANT, plan_for, reply, submission_of
from toolq.core.errors import Refused
from toolq.core.model_failure import FailureKind, StepFailure
from toolq.core.usage import Payment, Usage
from toolq.orchestrator.budgets import Budgets
from toolq.orchestrator.providers.models_file import ModelEntry, Models, Price
from toolq.orchestrator.providers.prices import Prices
from toolq.settings import Settings
from toolq.store.jobs import charges, step_log, steps, submission, turns
from toolq.store.telemetry import metrics, spending
from toolq.store.telemetry.spending import Grouping
from toolq.store.upkeep.erasure import erase_user

A_DIME = Usage(3, 2, priced_tokens=5, nanodollars=10**8)


def submit(rig, max_cost=None, **fields):
    asked = submission_of(**fields)
    return rig.run(submission.submit, replace(asked, spec=replace(asked.spec, max_cost=max_cost)))


def claim(rig):
    return [each.job for each in rig.run(steps.complete_and_claim, [], "loop", 9, "", lambda job: 0)[1]]


def answer(rig, job, *calls):
    return rig.run(steps.complete, job.id, job.claim, plan_for(job, replace(reply(*calls), usage=A_DIME)))


def dimes(rig, group_by=Grouping.USER, limit=100, after=None):
    metrics.drain(rig.store)
    rows, cursor = spending.read_page(rig.store, TENANT, group_by, None, after, limit)
    return {row["name"]: (row["jobs"], row["nanodollars"] / 10**8) for row in rows}, cursor


@pytest.mark.parametrize("fate", ["stored", "cancelled", "stored afterwards"])
def test_a_reply_is_charged_once(rig, fate):
    submit(rig, user="ada")
    [job] = claim(rig)
    if fate == "cancelled":
        rig.run(turns.cancel, TENANT, job.id)
    if fate != "stored afterwards":
        answer(rig, job)
    for _ in range(2):
        rig.run(charges.charge_unused, job, [Payment(job.claim, job.model, A_DIME)])
    answer(rig, job)
    assert Usage(*rig.snapshot().jobs[job.id]["usage_counts"]) == A_DIME
    [request] = rig.store.rows(step_log.of_steps(job.id, 1, 2))
    assert (request.usage, request.error is None) == (A_DIME, fate != "cancelled")
    assert dimes(rig)[0] == {"ada": (1, 1)}


def test_a_step_remembers_its_fallbacks_until_it_waits_and_a_job_counts_once_for_each_model(rig):
    def next_claim():
        [claimed] = rig.run(steps.complete_and_claim, [], "loop", 9, "", lambda job: 0)[1]
        return claimed.job, claimed.tried

    def fail(job, model, falls_back):
        failure = StepFailure("model_error", "It is out.", True, kind=FailureKind.UNAVAILABLE, status=503)
        rig.run(steps.fail, job.id, job.claim, failure, 0, steps.Destination(model, None, falls_back))

    submit(rig)
    job, _ = next_claim()
    rig.run(charges.charge_unused, job, [Payment(job.claim, "first", A_DIME)])
    fail(job, "first", falls_back=True)
    job, _ = next_claim()
    rig.run(steps.give_back, job.id, job.claim)
    job, tried = next_claim()
    assert (tried, job.model_failures) == ({"first": True}, 0)
    fail(job, "spare", falls_back=False)
    job, tried = next_claim()
    assert (tried, job.model_failures) == ({}, 1)
    for model in ("spare", "first", "first"):
        plan = plan_for(job, replace(reply(("unheard_of", job.claim)), usage=A_DIME, model=model))
        rig.run(steps.complete, job.id, job.claim, plan)
        job, _ = next_claim()

    assert dimes(rig, Grouping.MODEL)[0] == {"first": (1, 3), "spare": (1, 1)}
    unusable = rig.store.rows(step_log.of_steps(job.id, 1, 1))[0]
    assert (unusable.usage, unusable.error["kind"], unusable.error["status"]) == (A_DIME, "unavailable", 503)


def test_a_reply_that_comes_after_an_erasure_has_no_name(rig):
    submit(rig, user="ada")
    [job] = claim(rig)
    rig.run(turns.cancel, TENANT, job.id)
    list(erase_user(rig.store, TENANT, "ada"))
    rig.run(charges.charge_unused, job, [Payment(job.claim, job.model, A_DIME)])
    assert dimes(rig)[0] == {None: (0, 1)}


def test_any_name_has_its_own_total_and_pages_miss_none(rig):
    users = ["a\0b", "null", "é" * 3000, "é" * 3000 + "!", None]
    for user in users:
        submit(rig, user=user)
    for job in claim(rig):
        answer(rig, job)
    first, cursor = dimes(rig, limit=3)
    rest, end = dimes(rig, limit=3, after=cursor)
    assert (first | rest, end) == (dict.fromkeys(users, (1, 1)), None)


def test_a_tree_shares_one_max_cost_and_a_child_counts_once(rig):
    root = submit(rig, max_cost=0.25, agents=True)
    for _ in range(3):
        [job] = claim(rig)
        answer(rig, job, ("helper", 1))
    jobs = rig.snapshot().jobs
    assert {job["error"]["code"] for job in jobs.values()} == {"cost_budget"} and len(jobs) == 3
    assert Usage(*jobs[root]["usage_counts"]).nanodollars == 3 * 10**8
    assert dimes(rig, Grouping.AGENT)[0] == {None: (1, 1), "helper": (2, 2)}


def test_a_months_budget_counts_other_processes_and_needs_the_childrens_prices(rig):
    models = Models(listed={"paid": ModelEntry("paid", "any", "paid", price=Price(input=1, output=1))})
    budgets = Budgets(lambda: {TENANT: 2 * 10**8}, models, Prices(Settings.model_construct(), models))
    budgets.require_prices(TENANT, replace(submission_of().spec, model="paid"))
    with pytest.raises(Refused, match="'scripted' has no known price"):
        budgets.require_prices(TENANT, replace(submission_of(agents=True).spec, model="paid"))

    old = ["usage", TENANT, None, None, "paid", True, True, A_DIME.to_list()]
    rig.run(spending.add_up, [{"at": time.time() - 31.5 * 86400, "items": [old] * 5}])
    submit(rig)
    answer(rig, *claim(rig))
    budgets.refresh(rig.store)
    assert not budgets.exhausted(TENANT)
    budgets.note(TENANT, 10**8)
    assert "$0.2 of its" in budgets.exhausted(TENANT) and not budgets.exhausted("other")
