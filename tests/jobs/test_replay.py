"""A replay asks the model again, and never causes an effect."""

import json

from tests.harness import told, unique, until
from toolq.testing import RESULTS, call


def replayed(stack, job, **changes):
    reply = stack.api.post(f"/v1/jobs/{job['id']}/replay", json=changes)
    assert reply.status_code == 201, reply.text
    return stack.wait(reply.json())


def test_a_replay_gets_the_recorded_outcomes_in_a_fork_and_runs_nothing(stack):
    earlier, key, other = stack.run("Hello."), unique(), unique()
    asked = [call("refund", key=key), call("work", key=key, then="refuse")]
    second_steps = iter([call("add", a=1, b=2), call("charge", key=other)])
    job = stack.run(
        asked, lambda _: next(second_steps), RESULTS, conversation_id=earlier["conversation_id"], user="ann"
    )
    assert stack.api.post(f"/v1/jobs/{job['id']}/replay").json()["error"]["code"] == "not_ended"
    stack.post(f"/v1/tool-calls/{job['tool_calls'][0]['id']}/approve", arguments={"key": key, "text": "less"})
    job = stack.wait(job)

    again = replayed(stack, job, instructions="Be brief.")
    assert (again["replay_of"], again["user"]) == (job["id"], "ann")
    assert told(again)[:2] == told(job)[:2] and json.loads(told(again)[2])["error"] == "not_recorded"
    assert len(stack.ledger(key)) == 2 and not stack.ledger(other)
    assert not any(each["attempts"] or each["duplicate_of"] for each in again["tool_calls"])
    assert (
        again["conversation_id"] != job["conversation_id"]
        and stack.messages(again)[:3] == stack.messages(job)[:3]
    )
    assert "Be brief." in json.dumps(stack.requests(job)[-1].body)


def test_a_call_that_was_made_twice_gets_its_outcomes_in_order(postgres_stack):
    stack, locate = postgres_stack, {"type": "function", "function": {"name": "locate"}}
    job = stack.run(call("locate"), call("locate"), RESULTS, tools=[locate])
    for number, place in enumerate(["Oslo", "Rome"]):
        job = until(lambda number=number, job=job: (now := stack.wait(job))["tool_calls"][number:] and now)
        stack.post(f"/v1/tool-calls/{job['tool_calls'][number]['id']}/result", result=place)
    assert told(replayed(stack, stack.wait(job))) == ["Oslo", "Rome"]


def test_the_command_says_what_changed_and_its_status_suits_ci(postgres_stack):
    stack, amounts, answers = postgres_stack, iter([1, 2]), iter(["Yes.", "No."])
    other_call = stack.run(lambda _: call("add", a=next(amounts), b=0), "Done.")
    other_answer = stack.run(lambda _: next(answers))

    shown = stack.command("replay", other_answer["id"])
    assert shown.returncode == 0 and "+ No." in shown.stdout and "1 gave other answers" in shown.stdout
    listed = stack.command("replay", other_call["id"], "--json")
    [compared] = json.loads(listed.stdout)
    assert (listed.returncode, compared["changes"]) == (1, ["calls"])
    assert compared["added_calls"] == [{"name": "add", "arguments": {"a": 2, "b": 0}}]
