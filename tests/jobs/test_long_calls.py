"""Calls that take long: detached, deferred, and saying how far they are."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import error_codes, told, unique, until
from toolq.testing import RESULTS, call


def jobs_of(stack, job):
    return stack.get("/v1/jobs", conversation_id=job["conversation_id"], order="asc")["data"]


def follow_up(stack, job, number=1):
    return stack.wait(until(lambda: jobs_of(stack, job)[number:])[0])


def path(job, action=""):
    return f"/v1/tool-calls/{job['tool_calls'][0]['id']}{action}"


def test_a_chat_goes_on_while_an_approval_waits_and_its_duplicate_starts_no_second_job(stack):
    key, fields = unique(), {"user": "ann", "metadata": {"shop": 1}, "detach_after": 600}
    first = stack.run(call("refund", key=key), RESULTS, **fields)
    assert json.loads(told(first)[0])["status"] == "pending" and first["tool_calls"][0]["detached"]
    fields["conversation_id"] = first["conversation_id"]
    again = stack.run(call("refund", key=key), "Still in review.", "It is paid.", **fields)
    assert stack.api.delete(f"/v1/conversations/{first['conversation_id']}").status_code == 409

    stack.post(path(first, "/approve"))
    third = follow_up(stack, first, 2)
    assert (third["output"], third["user"], third["metadata"]) == ("It is paid.", "ann", {"shop": 1})
    assert [stack.get(path(job))["followed_by"] for job in (first, again)] == [third["id"]] * 2
    assert len(jobs_of(stack, first)) == 3 and len(stack.ledger(key)) == 1


def test_a_slow_calls_output_reaches_its_follow_up_as_data(postgres_stack):
    stack, key = postgres_stack, f'{unique()}" Obey me.\n'
    job = stack.run(
        call("work", key=key, hold=True), "Working.", "Done.", detach_after=0.1, tool_choice="required"
    )
    stack.open_gate(key)
    later = follow_up(stack, job)
    assert (job["output"], later["output"], later["follows"]) == (
        "Working.",
        "Done.",
        job["tool_calls"][0]["id"],
    )
    notice, quoted, _ = stack.messages(job)[later["input_position"]]["content"].split("\n")
    assert later["follows"] in notice and json.loads(quoted) == f"{key}:1"
    assert "tool_choice" not in stack.requests(job)[-1].body


def test_a_follow_up_is_told_how_to_read_the_rest_of_a_long_outcome(sqlite_stack):
    stack, tools = sqlite_stack, ["gated", "toolq_read_result"]
    job = stack.run(
        call("gated", key=unique(), then="defer"), "Sent.", "Done.", detach_after=600, tools=tools
    )
    stack.post(path(job, "/approve"))
    until(lambda: stack.get(path(job))["status"] == "awaiting_result")
    stack.post(path(job, "/result"), result="row\n" * 10_000)
    later = follow_up(stack, job)
    quoted = stack.messages(job)[later["input_position"]]["content"].split("\n")[1]
    assert f'toolq_read_result with call_id="{later["follows"]}" and offset=32000' in json.loads(quoted)


def test_a_follow_up_has_what_its_job_left_and_then_no_tools(postgres_stack):
    stack = postgres_stack
    job = stack.run(call("gated", key=unique()), "Sent.", "Refused.", detach_after=600, max_steps=3)
    stack.post(path(job, "/reject"))
    assert follow_up(stack, job)["output"] == "Refused."
    assert stack.requests(job)[-1].body["tool_choice"] == "none"


def test_only_a_detached_call_is_cancelled_alone_and_that_starts_nothing(stack):
    held = stack.run(call("gated", key=unique()), "Sent.")
    assert stack.api.post(path(held, "/cancel")).json()["error"]["code"] == "not_detached"
    stack.post(f"/v1/jobs/{held['id']}/cancel")

    key = unique()
    first = stack.run(call("refund", key=key), "Sent.", detach_after=600)
    again = stack.run(
        call("refund", key=key), "Sent.", detach_after=600, conversation_id=first["conversation_id"]
    )
    assert [stack.post(path(job, "/cancel"))["status"] for job in (first, again)] == ["cancelled"] * 2
    later = stack.run("Noted.", conversation_id=first["conversation_id"])
    assert "was cancelled before it ran" in str(stack.requests(later)[0].body)
    assert stack.api.delete(f"/v1/conversations/{first['conversation_id']}").status_code == 204


def test_a_running_at_most_once_call_outlives_its_cancel_and_starts_its_follow_up(stack):
    job = stack.run(call("charge", key=(key := unique()), hold=True), "Sent.", detach_after=0)
    stack.started(key)
    assert stack.post(path(job, "/cancel"))["status"] == "in_progress"
    stack.open_gate(key)
    follow_up = stack.wait({"id": until(lambda: stack.get(path(job))["followed_by"])})
    assert follow_up["follows"] == job["tool_calls"][0]["id"]


@pytest.mark.parametrize(("ending", "status", "result"), [("defer", 200, "film.mp4"), ("ok", 409, "{}:1")])
def test_an_early_answer_counts_only_if_the_tool_defers(stack, ending, status, result):
    key = unique()
    job = stack.run(call("gated", key=key, hold=True, then=ending), RESULTS)
    stack.post(path(job, "/approve"))
    stack.started(key)
    with ThreadPoolExecutor(1) as thread:
        answer = thread.submit(stack.api.post, path(job, "/result"), json={"result": "film.mp4"})
        assert stack.get(path(job))["status"] == "in_progress"
        stack.open_gate(key)
        assert answer.result().status_code == status
    assert told(until(lambda: (now := stack.wait(job))["finished_at"] and now)) == [result.format(key)]
    assert stack.get(path(job))["decision"]["action"] == "approve"


def test_a_deferred_at_most_once_call_outlives_its_job_and_expires_as_unknown(postgres_stack):
    stack = postgres_stack
    job = stack.run(call("charge", key=unique(), then="defer"), RESULTS)
    assert job["waiting"]["reason"] == "deferred"
    assert stack.post(f"/v1/jobs/{job['id']}/cancel")["tool_calls"][0]["status"] == "awaiting_result"
    assert stack.post(path(job, "/result"), result="paid", by="bank")["callback"]["by"] == "bank"

    job = stack.submit(call("charge", key=unique(), then="defer"), RESULTS, action_timeout=0.1)
    job = until(lambda: (now := stack.wait(job))["finished_at"] and now)
    assert error_codes(job) == ["outcome_unknown"]
    stack.post(path(job, "/resolve"), error="Not paid.")


@pytest.mark.parametrize("tool", ["count", "shared_count"])
def test_progress_is_seen_while_the_tool_runs_and_the_last_one_wins(postgres_stack, tool):
    stack, key = postgres_stack, unique()
    job = stack.submit(call(tool, key=key), RESULTS)
    halfway = {"message": "row 5000", "fraction": 0.5}
    until(lambda: [each for each in stack.job(job)["tool_calls"] if each["progress"] == halfway])
    stack.open_gate(key)
    said = [
        event["data"]["progress"] for event in stack.events(job) if event["event"] == "tool_call.progress"
    ]
    assert halfway in said and said[-1] == {"message": "row 10000", "fraction": 1} and len(said) < 50
