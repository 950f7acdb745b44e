"""An end user's conversations: kept from others, found, and erased."""

import sqlite3
import time
from contextlib import closing

import pytest

from tests.harness import unique
from toolq import ApiError, Client
from toolq.testing import call


@pytest.fixture
def client(stack):
    with Client(stack.url, "") as client:
        yield client


def refusal(method, *arguments, **fields):
    with pytest.raises(ApiError) as raised:
        method(*arguments, **fields)
    return raised.value.status, raised.value.code


def test_a_private_conversation_takes_only_its_owners_jobs(stack, client):
    where = unique()
    held = stack.run(call("gated", key=unique()), conversation_id=where, user="ada", private=True)
    for other in ({"user": "bob"}, {}, {"user": "bob", "private": True, "if_busy": "interrupt"}):
        assert refusal(client.submit, "Hi.", conversation_id=where, **other) == (409, "wrong_user")
    assert client.get(held["id"]).status == "requires_action"
    assert stack.run("Yes.", conversation_id=where, user="ada", if_busy="interrupt")["output"] == "Yes."
    assert refusal(client.submit, "Hi.", private=True) == (422, "invalid_request")


@pytest.mark.parametrize("first", ["bob", None])
def test_a_conversation_with_anothers_job_cannot_be_claimed(stack, client, first):
    where = stack.run("Hello.", user=first)["conversation_id"]
    assert refusal(client.submit, "Hi.", conversation_id=where, user="ada", private=True) == (
        409,
        "wrong_user",
    )
    assert stack.run("Shared.", conversation_id=where, user="ada")["output"] == "Shared."


def test_lists_keep_to_one_user_however_long_the_id(stack, client):
    start = "".join(chr(0x4E00 + n * 37 % 9000) for n in range(900)) + unique()
    ada, bob = (stack.run(call("add", a=1, b=2), "3", user=start + name) for name in ("ada", "bob"))
    later = stack.run(call("echo", value=1), "1", user=ada["user"])

    def jobs(**filters):
        return [job.id for job in client.jobs(user=ada["user"], **filters)]

    assert jobs() == jobs(status="completed") == [later["id"], ada["id"]]
    assert jobs(tool="add") == jobs(conversation_id=ada["conversation_id"]) == [ada["id"]]
    assert jobs(conversation_id=bob["conversation_id"]) == []
    calls = list(client.tool_calls(user=ada["user"]))
    assert [(each.name, each.user) for each in calls] == [("echo", ada["user"]), ("add", ada["user"])]
    assert stack.get("/v1/tool-calls", user=ada["user"], after=calls[0].id)["data"] == ada["tool_calls"]
    assert list(client.tool_calls(user=ada["user"], job=bob["id"])) == []


@pytest.mark.parametrize("path", ["jobs", "tool-calls"])
def test_a_mistyped_or_empty_filter_lists_nobodys(sqlite_stack, path):
    for query in ("user=", "usr=a", "User=a", "user_id=a", "username=a", "state=failed", "result=false"):
        assert sqlite_stack.api.get(f"/v1/{path}?{query}").status_code == 422, query
    assert sqlite_stack.api.get(f"/v1/{path}?limit=1&_=1700000000").status_code == 200


def test_erasing_a_user_deletes_what_it_can_and_is_sent_again(stack, client):
    user = f"{unique()}/é@example.com"
    waiting = stack.run(call("gated", key=unique()), user=user)
    shared, other = stack.run("Hello.", user="bob"), stack.run("Hello.", user="bob")
    stack.run("Hello.", conversation_id=shared["conversation_id"], user=user)
    assert refusal(client.delete_user, user) == (409, "conversation_busy")
    assert [job.id for job in client.jobs(user=user)] == [waiting["id"]]
    client.cancel(waiting["id"])
    assert stack.command("erase", user).returncode == 0
    client.delete_user(user)
    assert refusal(client.get, waiting["id"]) == refusal(client.get, shared["id"]) == (404, "not_found")
    assert client.get(other["id"]).user == "bob"


def test_private_is_refused_while_an_orchestrator_that_would_ignore_it_lives(deploy):
    stack = deploy(workers=0, redis=False)

    def status():
        stack.get("/v1/tools")  # which reads the processes again
        return stack.api.post("/v1/jobs", json={"input": "Hi.", "user": "ada", "private": True}).status_code

    with closing(sqlite3.connect(stack.folder / "toolq.db", isolation_level=None, timeout=30)) as database:
        insert = "INSERT INTO toolq_processes (id, role, tools, lease, seen_at, steady_since)"
        database.execute(insert + " VALUES ('old', 'loop', '{}', 999, ?, 0)", [time.time()])
        assert status() == 409
        database.execute("DELETE FROM toolq_processes WHERE id = 'old'")
        assert status() == 201
