"""Access is the same at every door: jobs, direct calls, Chat Completions, Responses and MCP."""

from contextlib import closing

import pytest

from tests.harness import Stack, unique, until
from tests.harness.stack import TOOLS
from tests.orchestrator.api.test_stored_keys import make_key, succeed, using
from tests.orchestrator.mcp.helpers import message, result_of
from toolq.testing import RESULTS, call

KEYS = "acme:all,acme:submit:submit,acme:approve:approve,acme:read:read,bolt:bolt,slim:slim"
USER = "ann"


# Each door asks for one call of a tool, for USER.


def jobs(site, headers, name, key):
    body = {"input": site.model.script(call(name, key=key), RESULTS), "user": USER}
    return site.api.post("/v1/jobs?wait=60", json=body, headers=headers)


def direct(site, headers, name, key):
    body = {"name": name, "arguments": {"key": key}, "user": USER}
    return site.api.post("/v1/tool-calls?wait=60", json=body, headers=headers)


def chat(site, headers, name, key, model="scripted"):
    messages = [{"role": "user", "content": site.model.script(call(name, key=key), RESULTS)}]
    body = {"model": model, "messages": messages, "user": USER}
    return site.api.post("/v1/chat/completions", json=body, headers=headers)


def responses(site, headers, name, key, model="scripted", **more):
    body = {"model": model, "input": site.model.script(call(name, key=key), RESULTS), "user": USER}
    return site.api.post("/v1/responses", json=body | more, headers=headers)


def mcp(site, headers, name, key):
    meta = {"toolq/user": USER, "toolq/idempotency_key": headers.get("idempotency-key")}
    asked = message("tools/call", meta=meta, headers=headers, name=name, arguments={"key": key})
    return site.api.post("/mcp", **asked)


DOORS = [jobs, direct, chat, responses, mcp]
at_every_door = pytest.mark.parametrize("door", DOORS)


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("doors")
    (folder / "desk.py").write_text("from toolq import Agent\n\ndesk = Agent('desk', tools=['work'])\n")
    with closing(Stack(folder, postgres.new_database(), TOOLQ_API_KEYS=KEYS)) as stack:
        stack.start(workers=0).start_worker(TOOLS, "desk.py")
        stack.revoked = make_key(stack, "former", "acme")
        succeed(stack, "keys", "revoke", "former")
        succeed(stack, "tenants", "set", "slim", "--tools", "poll")
        until(lambda: stack.get("/v1/agents")["data"])
        until(lambda: len(stack.api.get("/v1/tools", headers=using("slim")).json()["data"]) == 1)
        stack.token = using(stack.post("/v1/tokens", user=USER, agent="desk")["token"])
        yield stack


def call_with(site, key):
    [made] = [each for each in site.get("/v1/tool-calls")["data"] if each["arguments"] == {"key": key}]
    return made


@at_every_door
def test_only_a_key_that_may_submit_gets_in(site, door):
    key = unique()
    refused = [
        (401, {"authorization": ""}),
        (401, using("wrong")),
        (401, site.revoked),
        (403, using("read")),
        (403, using("approve")),
        (403, site.token),  # at /v1/jobs, because the body names a user
    ]
    assert [door(site, who, "work", key).status_code for _, who in refused] == [code for code, _ in refused]
    assert not site.ledger(key)
    assert f"{key}:1" in door(site, using("submit"), "work", key).text


@at_every_door
def test_only_its_tenants_approver_lets_a_call_run(site, door):
    key = unique()
    door(site, using("all"), "gated", key)
    made = call_with(site, key)
    assert (made["status"], made["user"]) == ("awaiting_approval", USER) and not site.ledger(key)
    deciders = using("submit"), site.token, using("bolt"), using("approve")
    path = f"/v1/tool-calls/{made['id']}/approve"
    assert [site.api.post(path, headers=who).status_code for who in deciders] == [403, 403, 404, 200]
    assert site.wait({"id": made["job_id"]})["status"] == "completed" and len(site.ledger(key)) == 1


@at_every_door
def test_a_tool_outside_a_tenants_patterns_does_not_exist(site, door):
    key = unique()
    refusal = door(site, using("slim"), "work", key).text
    assert "unknown_tool" in refusal and "hasty_charge" not in refusal and not site.ledger(key)
    assert f"{key}:1" in door(site, using("slim"), "poll", key).text


def test_no_door_lists_or_runs_what_is_outside_the_patterns(site):
    slim, key = using("slim"), unique()
    listed = result_of(site.api.post("/mcp", **message("tools/list", headers=slim)))["tools"]
    assert [tool["name"] for tool in listed] == ["poll", "toolq_get_call"]
    assert "desk" not in site.api.get("/v1/models", headers=slim).text
    for door in (chat, responses):
        assert "unknown_agent" in door(site, slim, "work", key, model="agent/desk").text
    assert (
        "unknown_agent" in site.api.post("/v1/jobs", json={"input": "Hi", "agent": "desk"}, headers=slim).text
    )
    assert not site.ledger(key)


def test_the_doors_share_an_effect_and_tenants_do_not(site):
    key = unique()
    for runs, tenant in enumerate(("all", "bolt"), start=1):
        assert all(f"{key}:1" in door(site, using(tenant), "ship", key).text for door in DOORS)
        assert len(site.ledger(key)) == runs


@at_every_door
def test_what_came_in_by_one_door_is_hidden_from_others_at_all_of_them(site, door):
    key, theirs = unique(), unique()
    answer = door(site, using("all") | {"idempotency-key": key}, "work", key)
    assert f"{theirs}:1" in door(site, using("bolt") | {"idempotency-key": key}, "work", theirs).text
    made = call_with(site, key)
    job = site.job({"id": made["job_id"]})
    paths = [
        f"/v1/jobs/{job['id']}",
        f"/v1/jobs/{job['id']}/events",
        f"/v1/tool-calls/{made['id']}",
        f"/v1/conversations/{job['conversation_id']}/messages",
    ]
    if door is responses:
        own = answer.json()["id"]
        paths += [f"/v1/responses/{own}{rest}" for rest in ("", "?stream=true", "/input_items")]
        assert site.api.post(f"/v1/responses/{own}/cancel", headers=using("bolt")).status_code == 404
        assert responses(site, using("bolt"), "work", key, previous_response_id=own).is_client_error
    for path in paths:
        assert site.api.get(path, headers=using("read")).status_code == 200, path
        assert site.api.get(path, headers=using("bolt")).status_code == 404, path
        assert site.api.get(path, headers=site.token).status_code in (403, 404), path

    def ask(headers, user=USER):
        named = {"name": "toolq_get_call", "arguments": {"call_id": made["id"]}, "meta": {"toolq/user": user}}
        asked = message("tools/call", headers=headers, **named)
        return site.api.post("/mcp", **asked).text

    assert f"{key}:1" in ask(using("submit")) and "not_found" in ask(using("bolt"))
    assert "not_found" in ask(using("submit"), user="bob")
    for who in (using("bolt"), site.token):
        assert job["id"] not in site.api.get("/v1/jobs", headers=who).text


def test_a_token_reaches_its_agent_at_its_own_door_alone(site):
    key = unique()
    for door in (chat, responses):
        assert door(site, site.token, "work", key, model="agent/desk").status_code == 403
    body = {"input": site.model.script(call("work", key=key), "Done.")}
    job = site.api.post("/v1/jobs?wait=60", json=body, headers=site.token).json()
    assert job["output"] == "Done." and len(site.ledger(key)) == 1
    # Its conversation is private to its user, whichever door another user's message comes by.
    theirs = {"input": "Hi", "user": "bob"}
    native = site.api.post("/v1/jobs", json=theirs | {"conversation_id": job["conversation_id"]})
    openai = site.api.post(
        "/v1/responses", json=theirs | {"model": "scripted", "conversation": job["conversation_id"]}
    )
    assert native.is_client_error and openai.status_code == native.status_code
    own = responses(site, using("all"), "work", unique(), conversation=job["conversation_id"]).json()
    branch = responses(site, using("all"), "work", unique(), previous_response_id=own["id"], user="bob")
    assert "wrong_user" in branch.text
