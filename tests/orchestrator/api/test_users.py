"""An end user's conversations: kept from others, found, and erased."""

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


@pytest.mark.parametrize("private", [None, True])
def test_a_conversation_takes_only_its_first_users_jobs(stack, client, private):
    where = unique()
    held = stack.run(call("gated", key=unique()), conversation_id=where, user="ada", private=private)
    for other in (
        {"user": "bob"},
        {},
        {"user": "bob", "private": False},
        {"user": "bob", "private": True, "if_busy": "interrupt"},
    ):
        assert refusal(client.submit, "Hi.", conversation_id=where, **other) == (409, "wrong_user")
    assert client.get(held["id"]).status == "requires_action"
    assert stack.run("Yes.", conversation_id=where, user="ada", if_busy="interrupt")["output"] == "Yes."
    assert refusal(client.submit, "Hi.", private=True) == (422, "invalid_request")


@pytest.mark.parametrize("first", ["bob", None])
def test_a_shared_conversation_stays_open_and_cannot_be_made_private(stack, client, first):
    where = stack.run("Hello.", user=first, private=False)["conversation_id"]
    assert refusal(client.submit, "Hi.", conversation_id=where, user="ada", private=True) == (
        409,
        "wrong_user",
    )
    for user in ("ada", "cy", None):
        assert stack.run("Shared.", conversation_id=where, user=user)["output"] == "Shared."


def test_the_first_user_owns_a_conversation_that_began_with_none(stack, client):
    first = stack.run("Hello.")
    where = first["conversation_id"]
    stack.run("Mine.", conversation_id=where, user="ada")
    for each in (where, client.fork(where).id):
        assert refusal(client.submit, "Hi.", conversation_id=each, user="bob") == (409, "wrong_user")
    assert stack.wait(stack.post(f"/v1/jobs/{first['id']}/replay"))["output"] == "Hello."


def test_another_user_cannot_go_on_from_a_response_or_a_call_by_its_id(stack):
    def respond(given, **fields):
        return stack.api.post("/v1/responses", json={"input": given, **fields})

    mine = {"tools": [{"type": "function", "name": "mine"}]}
    secret = unique()
    script = stack.model.script([call("echo", value=secret), call("mine")], "Done.")
    first = respond(script, user="ada", **mine).json()
    served, asked = first["output"]
    result = [{"type": "function_call_output", "call_id": asked["call_id"], "output": "1"}]
    for user in ("bob", None):
        by_response = respond(result, user=user, previous_response_id=first["id"], **mine)
        by_call = respond([{"role": "user", "content": script}, asked, *result], user=user, **mine)
        assert [each.json()["error"]["code"] for each in (by_response, by_call)] == ["wrong_user"] * 2

    for user in ("ada", "bob"):
        named = served | {"output": None, "arguments": "{}"}
        reply = respond([named, {"role": "user", "content": stack.model.script("Hi.")}], user=user)
        told = stack.messages(stack.job({"id": reply.headers["x-toolq-job-id"]}))
        assert (secret in str(told)) == (user == "ada")
    assert respond(result, user="ada", previous_response_id=first["id"], **mine).status_code == 200


def test_each_user_gets_a_branch_of_a_response_that_has_none(stack):
    def respond(**fields):
        return stack.api.post("/v1/responses", json={"input": stack.model.script("Hi."), **fields})

    start = respond().json()["id"]
    assert [respond(previous_response_id=start, user=each).status_code for each in ("ada", "bob")] == [
        200
    ] * 2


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
    shared, other = stack.run("Hello.", user="bob", private=False), stack.run("Hello.", user="bob")
    stack.run("Hello.", conversation_id=shared["conversation_id"], user=user)
    assert refusal(client.delete_user, user) == (409, "conversation_busy")
    assert [job.id for job in client.jobs(user=user)] == [waiting["id"]]
    client.cancel(waiting["id"])
    assert stack.command("erase", user).returncode == 0
    client.delete_user(user)
    assert refusal(client.get, waiting["id"]) == refusal(client.get, shared["id"]) == (404, "not_found")
    assert client.get(other["id"]).user == "bob"
