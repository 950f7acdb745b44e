"""Effects that must happen once, and limits over all workers."""

import json
from datetime import datetime

from tests.harness import error_codes, told, unique, until
from tests.jobs.test_decisions import decide
from toolq import Client
from toolq.testing import RESULTS, call


def waiting_duplicate(stack, asked):
    job = stack.submit(asked, RESULTS)
    until(lambda: any(each["duplicate_of"] for each in stack.job(job)["tool_calls"]))
    return job


def test_an_effect_happens_once_for_racing_jobs_and_a_model_that_asks_twice(stack):
    key = unique()
    jobs = [stack.submit([call("ship", key=key, seconds=0.2)] * 2, RESULTS) for _ in range(4)]
    jobs = [stack.wait(job) for job in jobs]
    assert [told(job) for job in jobs] == [[f"{key}:1"] * 2] * 4 and len(stack.ledger(key)) == 1
    calls = [each for job in jobs for each in job["tool_calls"]]
    [holder] = [each["id"] for each in calls if each["attempts"]]
    assert {each["duplicate_of"] for each in calls} == {None, holder}


def test_other_arguments_or_another_user_get_no_share_of_the_outcome(stack):
    key = unique()
    stack.run(call("ship", key=key), RESULTS)
    assert error_codes(stack.run(call("ship", key=key, text="twice"), RESULTS)) == ["duplicate_call"]
    assert error_codes(stack.run(call("ship", key=key), RESULTS, user="another")) == ["duplicate_call"]


def test_a_tool_error_frees_the_effect_and_an_exception_does_not(stack):
    refused, broken = unique(), unique()
    stack.run([call("ship", key=refused, then="refuse"), call("ship", key=broken, then="raise")], RESULTS)
    again, held = told(stack.run([call("ship", key=refused), call("ship", key=broken)], RESULTS))
    assert (again, json.loads(held)["error"]) == (f"{refused}:1", "duplicate_call")


def test_a_hold_outlives_its_conversation(stack):
    key = unique()
    job = stack.run(call("ship", key=key), RESULTS)
    stack.api.delete(f"/v1/conversations/{job['conversation_id']}")
    assert error_codes(stack.run(call("ship", key=key), RESULTS)) == ["duplicate_call"]


def test_a_hold_lapses_after_its_ttl(stack):
    key = unique()
    until(lambda: stack.run(call("remind", key=key), RESULTS) and len(stack.ledger(key)) == 2)
    first, second = stack.ledger(key)
    assert second["at"] - first["at"] >= 0.5


def test_a_rejection_reaches_those_who_wait_and_frees_the_effect(stack):
    key = unique()
    first = stack.run(call("refund", key=key), RESULTS)
    second = waiting_duplicate(stack, call("refund", key=key))
    decide(stack, first["tool_calls"][0], "reject")
    assert error_codes(stack.wait(second)) == ["rejected"]
    assert stack.run(call("refund", key=key), RESULTS)["status"] == "requires_action"


def test_a_duplicate_takes_over_from_a_holder_that_was_cancelled_before_it_ran(stack):
    key = unique()
    first = stack.run(call("refund", key=key), RESULTS)
    second = waiting_duplicate(stack, call("refund", key=key))
    stack.post(f"/v1/jobs/{first['id']}/cancel")
    decide(stack, stack.wait(second)["tool_calls"][0], "approve")
    assert told(stack.wait(second)) == [f"{key}:1"]


def test_an_at_most_once_tool_is_not_started_again_whatever_goes_wrong(stack):
    keys = [unique() for _ in range(4)]
    endings = [("charge", "raise"), ("charge", "exit"), ("hasty_charge", "hog"), ("charge", "refuse-retry")]
    job = stack.run(
        [call(name, key=key, then=then) for key, (name, then) in zip(keys, endings, strict=True)], RESULTS
    )
    assert error_codes(job) == ["outcome_unknown"] * 3 + ["busy"]
    assert [len(each["attempts"]) for each in job["tool_calls"]] == [1] * 4
    assert len(stack.get("/v1/tool-calls", resolvable=True, job_id=job["id"])["data"]) == 3


def test_a_person_settles_an_unknown_outcome(stack):
    paid, unpaid = unique(), unique()
    asked = [call("refund", key=key, then="raise") for key in (paid, unpaid)]
    job = stack.run(asked, RESULTS)
    for each in job["tool_calls"]:
        assert decide(stack, each, "resolve", result="early").status_code == 409
        decide(stack, each, "approve")
    first, second = stack.wait(job)["tool_calls"]
    settled = decide(stack, first, "resolve", result="It went out.", by="finance").json()
    assert (settled["status"], settled["resolvable"], settled["resolution"]["by"]) == (
        "completed",
        False,
        "finance",
    )
    assert decide(stack, first, "resolve", error="It did not.").status_code == 409
    decide(stack, second, "resolve", error="It did not.")

    kept, freed = stack.run(asked, RESULTS)["tool_calls"]
    assert (kept["result"], freed["status"]) == ("It went out.", "awaiting_approval")


def test_max_concurrency_holds_over_all_workers_and_holds_up_no_other_tool(stack):
    key = unique()
    job = stack.submit([call("narrow", key=key, hold=True, seconds=0.05)] * 8, RESULTS)
    stack.started(key, 2)
    assert told(stack.run(call("add", a=1, b=1), RESULTS)) == ["2"]
    assert stack.job(job)["waiting"]["reason"] == "limit" and len(stack.ledger(key)) == 2
    stack.open_gate(key)
    assert len(told(stack.wait(job))) == 8
    starts, ends = ([entry["at"] for entry in stack.ledger(key, what)] for what in ("start", "end"))
    assert max(sum(s <= at for s in starts) - sum(e <= at for e in ends) for at in starts) == 2


def test_a_rate_limit_holds_in_every_window(stack):
    job = stack.run([call("metered", key=unique())] * 12, RESULTS)
    starts = sorted(
        datetime.fromisoformat(c["attempts"][0]["started_at"]).timestamp() for c in job["tool_calls"]
    )
    assert min(sixth - first for first, sixth in zip(starts, starts[5:], strict=False)) >= 0.999


def test_no_door_waits_behind_a_duplicate_of_a_call_that_awaits_approval(stack):
    key = unique()
    [holder] = stack.run(call("refund", key=key), RESULTS)["tool_calls"]
    prompt = stack.model.script(call("refund", key=key), RESULTS)
    with Client(stack.url) as client:
        job, direct = client.run(prompt), client.call("refund", {"key": key})
        assert (job.status, job.waiting.reason) == ("requires_action", "approval")
        assert (direct.status, direct.duplicate_of) == ("queued", holder["id"])
        body = {"model": "any", "messages": [{"role": "user", "content": prompt}]}
        error = stack.api.post("/v1/chat/completions", json=body).json()["error"]
        assert error["code"] == "approval_required" and holder["id"] in error["message"]

        # An approved call that is paused needs nobody's decision, and neither does its duplicate.
        client.pause("refund")
        try:
            client.approve(holder["id"])
            assert client.get(job).status == "in_progress"
        finally:
            client.resume("refund")
        assert client.wait(job).tool_calls[0].result == f"{key}:1"
    assert len(stack.ledger(key)) == 1
