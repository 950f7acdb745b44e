"""Retries, timeouts, results and the cache."""

import json

from tests.harness import alive, error_codes, told, unique, until
from toolq.testing import RESULTS, call


def test_every_attempt_is_recorded_and_has_the_same_idempotency_key(stack):
    key = unique()
    job = stack.run(call("work", key=key, then="raise,refuse-retry,ok"), RESULTS)
    attempts = job["tool_calls"][0]["attempts"]
    assert told(job) == [f"{key}:3"]
    assert [(a["number"], a["error"] and a["error"]["code"]) for a in attempts] == [
        (1, "tool_failed"),
        (2, "busy"),
        (3, None),
    ]
    assert attempts[0]["finished_at"] < attempts[1]["queued_at"] <= attempts[1]["started_at"]
    assert len({entry["idempotency_key"] for entry in stack.ledger(key)}) == 1


def test_an_exception_reaches_the_model_as_its_type_and_the_attempt_with_its_text(stack):
    broken, refused = unique(), unique()
    job = stack.run(
        [call("work", key=broken, then="raise"), call("work", key=refused, then="refuse")], RESULTS
    )
    (failure, refusal), failed = told(job), job["tool_calls"][0]
    assert "ConnectionError" in failure and broken not in failure + str(failed["error"])
    assert failed["attempts"][-1]["error"]["message"] == f"ConnectionError: the upstream is down for {broken}"
    assert json.loads(refusal) == {"error": "not_found", "message": "there is no such order"}
    assert (len(stack.ledger(broken)), len(stack.ledger(refused))) == (3, 1)


def test_a_backoff_holds_no_slot(stack):
    waiting = stack.submit([call("patient", key=unique(), then="raise") for _ in range(10)], RESULTS)
    until(
        lambda: (
            [c["waiting"] and c["waiting"]["reason"] for c in stack.job(waiting)["tool_calls"]]
            == ["backoff"] * 10
        )
    )
    assert told(stack.run(call("add", a=1, b=1), RESULTS)) == ["2"]
    stack.post(f"/v1/jobs/{waiting['id']}/cancel")


def test_a_timeout_kills_the_tool_and_its_children_and_is_retried(stack):
    key = unique()
    job = stack.run(call("hasty", key=key, then="hog"), RESULTS)
    assert error_codes(job) == ["timeout"] and len(job["tool_calls"][0]["attempts"]) == 2
    pids = [entry["pid"] for entry in stack.ledger(key)] + [
        entry["child"] for entry in stack.ledger(key, "child")
    ]
    until(lambda: not any(map(alive, pids)))


def test_a_long_result_is_cut_for_the_model_and_stored_whole(stack):
    job = stack.run(call("repeat", text="é", times=5000), RESULTS)
    assert told(job) == ["é" * 100 + "\n[Cut: the first 100 of 5,000 characters.]"]
    assert job["tool_calls"][0]["result"] == "é" * 5000


def test_a_result_may_be_8_mib_and_no_more(stack):
    job = stack.run([call("repeat", text="x", times=8 * 2**20 + extra) for extra in (0, 1)], RESULTS)
    fits, too_large = job["tool_calls"]
    assert len(fits["result"]) == 8 * 2**20
    assert "TOOLQ_MAX_RESULT_BYTES" in too_large["error"]["message"] and len(too_large["attempts"]) == 1
    assert stack.api.delete(f"/v1/conversations/{job['conversation_id']}").status_code == 204


def test_the_cache_answers_the_same_user_and_arguments(stack):
    key = unique()
    asked = [("ann", {}), ("ann", {"hold": False, "seconds": 0.0}), ("bob", {}), ("ann", {"text": "other"})]
    jobs = [stack.run(call("cached", key=key, **more), RESULTS, user=user) for user, more in asked]
    assert [job["tool_calls"][0]["cached"] for job in jobs] == [False, True, False, False]
    assert told(jobs[1]) == [f"{key}:1"] and len(stack.ledger(key)) == 3


def test_a_failure_is_not_cached(stack):
    key = unique()
    for _ in range(2):
        stack.run(call("cached", key=key, then="refuse"), RESULTS)
    assert len(stack.ledger(key)) == 2


def test_a_cached_result_expires(stack):
    key = unique()
    until(lambda: stack.run(call("briefly_cached", key=key), RESULTS) and len(stack.ledger(key)) == 2)
    first, second = stack.ledger(key)
    assert second["at"] - first["at"] >= 0.5


def test_deleting_a_conversation_takes_its_results_out_of_the_cache(stack):
    key = unique()
    job = stack.run(call("cached", key=key), RESULTS)
    stack.api.delete(f"/v1/conversations/{job['conversation_id']}")
    assert not stack.run(call("cached", key=key), RESULTS)["tool_calls"][0]["cached"]
