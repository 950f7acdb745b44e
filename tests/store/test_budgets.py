"""A job's budget binds all that carries on its work: its sub-agents and its follow-ups."""

from dataclasses import replace

import pytest

from tests.store.rig import plan_for, reply, spec_of, submission_of
from tests.store.test_charges import A_DIME, answer, submit
from tests.store.test_races import checked, race
from tests.store.test_trees import still_open
from toolq.core.usage import Usage
from toolq.store.jobs import steps, submission


def detach_and_end(rig, *calls):
    """The one ready job makes these calls and answers without them. Gives their ids."""
    [job] = rig.claim()
    answer(rig, job, *calls)
    rig.pass_time(600)
    rig.sweep()
    answer(rig, *rig.claim())
    return list(rig.snapshot().calls)


def test_siblings_that_spend_max_cost_at_once_end_the_tree(rig):
    top = submit(rig, max_cost=0.35, agents=True)
    answer(rig, *rig.claim(), *[("helper", number) for number in range(3)])
    costly = replace(reply(("plain", 1)), usage=A_DIME)
    _, rows = race(rig, *((steps.complete, job.id, job.claim, plan_for(job, costly)) for job in rig.claim()))
    assert (rows.jobs[top]["error"]["code"], Usage(*rows.jobs[top]["usage_counts"]).nanodollars) == (
        "cost_budget",
        4 * 10**8,
    )
    assert not still_open(rows)


def test_max_cost_binds_a_detached_child_after_its_parent_has_ended(rig):
    top = submit(rig, max_cost=0.25, agents=True, detach_after=500)
    answer(rig, *rig.claim(), ("helper", 1))
    [child] = rig.claim()
    rig.pass_time(600)
    rig.sweep()
    answer(rig, *rig.claim())
    answer(rig, child, ("plain", 1))
    rows, [follow_up] = checked(rig), rig.claim()
    assert (rows.jobs[top]["status"], rows.jobs[child.id]["error"]["code"]) == ("completed", "cost_budget")
    assert still_open(rows) == [follow_up.id] and spec_of(follow_up).tool_choice == "none"


def test_the_follow_ups_of_one_job_share_what_it_left(rig):
    submit(rig, max_cost=1, budget=50, detach_after=500)
    for call_id in detach_and_end(rig, ("plain", 1), ("plain", 2)):
        rig.work(call_id, "plain")
        [follow_up] = rig.claim()
        assert (spec_of(follow_up).max_cost, spec_of(follow_up).max_total_tokens) == (0.4, 20)
        answer(rig, follow_up)


@pytest.mark.parametrize("in_mid_step", [False, True])
def test_a_message_that_steers_a_spent_follow_up_brings_its_own_limits(rig, in_mid_step):
    submit(rig, conversation="chat", max_cost=0.15, budget=8, detach_after=500)
    rig.work(*detach_and_end(rig, ("plain", 1)), "plain")
    claimed = rig.claim() if in_mid_step else []
    steered = rig.run(submission.submit, submission_of("chat", if_busy="steer", budget=50))
    for job in claimed:
        answer(rig, job)
    [follow_up] = rig.claim()
    assert follow_up.id == steered and follow_up.kind == "follow_up"
    assert (spec_of(follow_up).tool_choice, spec_of(follow_up).max_total_tokens) == (None, 50)
    answer(rig, follow_up, ("plain", 2))
    rig.work([*rig.snapshot().calls][-1], "plain")
    answer(rig, *rig.claim())
    assert checked(rig).jobs[steered]["status"] == "completed"


@pytest.mark.parametrize("past_its_limit", ["a call", "a repair"])
def test_the_limits_that_a_follow_up_had_before_a_message_do_not_fail_it(rig, past_its_limit):
    submit(rig, conversation="chat", budget=12, detach_after=500)
    rig.work(*detach_and_end(rig, ("plain", 1)), "plain")
    [job] = rig.claim()
    plan = plan_for(job, reply(("refund", 2)))
    assert plan.failure.code == "token_budget"
    if past_its_limit == "a repair":
        plan = replace(plan_for(job, reply()), answer={}, failure=plan.failure)
    rig.run(submission.submit, submission_of("chat", if_busy="steer", budget=50))
    rig.run(steps.complete, job.id, job.claim, plan)
    assert checked(rig).jobs[job.id]["status"] == "in_progress" and not rig.snapshot().effects
    answer(rig, *rig.claim())
    assert checked(rig).jobs[job.id]["status"] == "completed"


def test_a_follow_up_has_no_tools_of_a_client_that_has_had_its_answer(rig):
    asked = submission_of(detach_after=500)
    spec = replace(asked.spec, protocol="tools", client_tools=[{"name": "ask"}])
    rig.run(submission.submit, replace(asked, spec=spec))
    rig.work(*detach_and_end(rig, ("plain", 1)), "plain")
    assert not spec_of(*rig.claim()).client_tools
