"""Messages that join a running job, retries with other settings, and forks, over HTTP."""

import json
import threading

from tests.harness import unique, until
from toolq.testing import RESULTS, HttpError, Turn, call


def steer(stack, job, text, key=None, **fields):
    body = {"input": text, "conversation_id": job["conversation_id"], "if_busy": "steer", **fields}
    return stack.api.post("/v1/jobs", json=body, headers={"idempotency-key": key} if key else {})


def said(stack, job):
    return [m["content"] if m["role"] != "tool" else "(result)" for m in stack.messages(job)][1:]


def test_a_message_joins_once_after_the_results_in_flight(stack):
    key = unique()
    job = stack.submit(call("work", key=key, hold=True), "Blue, then.")
    stack.started(key)
    replies = [steer(stack, job, "The blue one.", key) for _ in range(2)]
    assert steer(stack, job, "The red one.", key).json()["error"]["code"] == "idempotency_conflict"
    steer(stack, job, [{"role": "user", "content": "Soon."}, {"role": "user", "content": "Please."}])
    stack.open_gate(key)
    assert stack.wait(job)["steps"] == 2
    replies.append(steer(stack, job, "The blue one.", key))
    assert {(reply.status_code, reply.json()["id"]) for reply in replies} == {(200, job["id"])}
    assert said(stack, job) == [None, "(result)", "The blue one.", "Soon.", "Please.", "Blue, then."]
    assert json.dumps(stack.requests(job)[-1].body).count("The blue one.") == 1
    first, _, joined = (e["data"] for e in stack.events(job) if e["event"].startswith("input."))
    assert (first["preview"], joined["input_position"], joined["end_position"]) == ("The blue one.", 3, 6)


def test_an_answer_that_missed_a_message_is_followed_by_another_within_the_budget(stack):
    for max_steps, ending, last in ((2, ("completed", "Blue."), ["Blue."]), (1, ("failed", None), [])):
        gate = threading.Event()
        job = stack.submit(Turn(text="Red.", gate=gate), "Blue.", max_steps=max_steps)
        until(lambda: stack.requests(job))  # noqa: B023
        steer(stack, job, "No, blue.")
        gate.set()
        job = stack.wait(job)
        assert (job["status"], job["output"]) == ending
        assert said(stack, job) == ["Red.", "No, blue.", *last]


def test_another_users_message_waits_and_a_cancelled_jobs_is_kept(sqlite_stack):
    stack = sqlite_stack
    job = stack.run(call("gated", key=unique()), RESULTS, user="ada", private=False)
    other = steer(stack, job, stack.model.script("For Bo.", prompt=f"Bo {unique()}"), user="bo")
    assert (other.status_code, other.json()["blocked_by"]) == (201, job["id"])
    assert steer(stack, job, "Leave it.", user="ada").json()["id"] == job["id"]
    stack.post(f"/v1/jobs/{job['id']}/cancel")
    stack.wait(other.json())
    assert said(stack, job) == [None, "(result)", "Leave it.", other.json()["preview"], "For Bo."]
    assert steer(stack, job, stack.model.script("Idle."), user="ada").status_code == 201


def test_a_retry_changes_the_settings_given_and_keeps_the_rest(sqlite_stack):
    stack, locate = sqlite_stack, {"name": "locate", "description": "Where the user is."}
    turn = Turn(text="Done.", failures=[HttpError(400)] * 2)
    job = stack.run(turn, instructions="Be brief.", tools=["add", locate], model_params={"top_p": 0.5})
    path = f"/v1/jobs/{job['id']}/retry"
    for bad in (
        {"user": "bo"},
        {"tools": ["invented"]},
        {"max_steps": 0},
        {"tool_choice": "required", "tools": []},
    ):
        assert stack.api.post(path, json=bad).status_code == 422
    assert stack.post(path, model="larger", instructions=None, compact=True)["model"] == "larger"
    assert stack.wait(job)["status"] == "failed"
    assert stack.api.post(path).is_success and stack.wait(job)["output"] == "Done."
    first, *retried = (request.body for request in stack.requests(job))
    for body in retried:
        assert (body["model"], body["tools"], body["top_p"]) == ("larger", first["tools"], 0.5)
        assert "Be brief." in json.dumps(first) and "Be brief." not in json.dumps(body)


def test_a_fork_leaves_a_turn_behind_and_outlives_its_source(stack):
    source, name = f"a/{unique()}", f"b/{unique()}"
    stack.run(call("add", a=1, b=2), "Three.", conversation_id=source)
    wrong = stack.run("A wrong turn.", conversation_id=source)
    path, body = f"/v1/conversations/{source}/fork", {"before_job": wrong["id"], "conversation_id": name}
    made, again = (stack.api.post(path, json=body) for _ in range(2))
    assert (made.status_code, made.json(), again.status_code) == (201, {"id": name}, 409)
    assert stack.api.post(path, json={"before_job": stack.run("Elsewhere.")["id"]}).status_code == 404
    assert stack.api.delete(f"/v1/conversations/{source}").status_code == 204
    assert stack.api.post(path).status_code == 404
    sent = json.dumps(stack.requests(stack.run("On.", conversation_id=name))[0].body)
    assert "Three." in sent and "wrong turn" not in sent
