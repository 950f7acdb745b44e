"""One stream for all of a conversation's jobs."""

from itertools import takewhile

import pytest

from tests.harness import unique
from toolq import ApiError, Client
from toolq.testing import Turn, call


@pytest.fixture
def client(stack):
    with Client(stack.url, "") as client:
        yield client


def up_to(events, name):
    found = []
    for event in events:
        found.append(event)
        if event.event == name:
            return found
    raise AssertionError(f"no {name} in {[event.event for event in found]}")


def told(events):
    return [(event.id, event.event, event.data["job_id"]) for event in events if event.id]


def test_it_has_an_ended_jobs_call_and_future_jobs_and_resumes_anywhere(stack, client):
    key, where = unique(), unique()
    first = stack.run(call("count", key=key), "Working.", "Counted.", detach_after=0, conversation_id=where)
    live = client.conversation_events(where, timeout=60)
    seen = up_to(live, "job.completed")
    second = stack.submit("Meanwhile.", conversation_id=where)
    seen += up_to(live, "job.completed")
    stack.open_gate(key)
    seen += (late := up_to(live, "job.completed"))
    order = [(e.event, e.data["job_id"]) for e in late if e.event != "tool_call.in_progress"]
    assert order[0] == ("tool_call.progress", first["id"])
    assert order.index(("tool_call.completed", first["id"])) + 1 == order.index(
        ("job.queued", late[-1].data["id"])
    )
    for job_id in (first["id"], second["id"], late[-1].data["id"]):
        assert [e.event for e in seen if e.data["job_id"] == job_id] == [
            e["event"] for e in stack.events({"id": job_id})
        ]

    for at in range(0, len(seen), 3):
        assert told(client.conversation_events(where, after=seen[at].id, timeout=0)) == told(seen[at + 1 :])
    skipped = len(list(takewhile(lambda event: event.data["job_id"] != second["id"], seen)))
    assert told(client.conversation_events(where, from_job=second["id"], timeout=0)) == told(seen[skipped:])

    client.delete_conversation(where)
    assert list(live) == []
    stack.run("Anew.", conversation_id=where)
    assert next(client.conversation_events(where, after=seen[-1].id)).event == "job.queued"


def test_each_future_jobs_text_comes_whole_and_once(stack, client):
    where = stack.run("Hello.")["conversation_id"]
    live = client.conversation_events(where, timeout=60)
    up_to(live, "job.completed")
    for turn in (Turn(text="One word after another. " * 3, pace=0.01), Turn(text="At once.")):
        job = stack.submit(turn, conversation_id=where, stream=True)
        deltas = [e.data for e in up_to(live, "job.completed") if e.event == "text.delta"]
        assert "".join(each["text"] for each in deltas) == turn.text
        assert {each["job_id"] for each in deltas} == {job["id"]}


def test_what_names_nothing_in_the_conversation_is_refused(stack, client):
    where, other = stack.run("Here.")["conversation_id"], stack.run("There.")["id"]
    for conversation, asked, status in (
        (unique(), {}, 404),
        (where, {"from_job": other}, 404),
        (where, {"after": "3"}, 422),
    ):
        with pytest.raises(ApiError) as refused:
            next(client.conversation_events(conversation, **asked))
        assert refused.value.status == status
