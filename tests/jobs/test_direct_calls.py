"""Calls that no model asked for."""

import json

from tests.harness import unique
from toolq import Client
from toolq.testing import RESULTS, call


def test_a_direct_call_has_its_tools_retries_and_is_a_job_that_completes(stack):
    key = unique()
    with Client(stack.url) as client:
        made = client.call("work", {"key": key, "then": "raise,ok"}, user="ann")
        job = client.wait(made.job_id)
    assert (made.result, len(made.attempts), made.user) == (f"{key}:2", 2, "ann")
    assert (job.status, job.steps, job.output) == ("completed", 0, made.result)
    assert stack.run("Hello.", conversation_id=job.conversation_id, user="ann")["output"] == "Hello."


def test_a_key_gives_the_same_call_and_a_bad_request_stores_nothing(stack):
    key, user = unique(), unique()

    def send(name, **arguments):
        body = {"name": name, "arguments": arguments, "user": user}
        return stack.api.post("/v1/tool-calls?wait=30", json=body, headers={"idempotency-key": key})

    assert [send("add", a="one").json()["error"]["code"], send("nothing").json()["error"]["code"]] == [
        "invalid_arguments",
        "unknown_tool",
    ]
    first, again, other = send("charge", key=key), send("charge", key=key), send("add", a=1, b=2)
    assert [reply.status_code for reply in (first, again, other)] == [201, 200, 409]
    assert first.json() == again.json() and len(stack.ledger(key)) == 1
    assert len(stack.get("/v1/jobs", user=user)["data"]) == 1


def test_an_approval_and_an_effect_hold_between_a_direct_call_and_a_models(postgres_stack):
    stack, key = postgres_stack, unique()
    asked = stack.command("call", "refund", json.dumps({"key": key}), "--json")
    waiting = json.loads(asked.stdout)
    assert (asked.returncode, waiting["status"]) == (3, "awaiting_approval")
    job = stack.submit(call("refund", key=key), RESULTS)
    stack.post(f"/v1/tool-calls/{waiting['id']}/approve")
    assert stack.get(f"/v1/tool-calls/{waiting['id']}", wait=30)["result"] == f"{key}:1"
    assert stack.wait(job)["tool_calls"][0]["duplicate_of"] == waiting["id"] and len(stack.ledger(key)) == 1
