"""Keys and tenants that the commands put in the database."""

import json
from contextlib import closing

import pytest

from tests.harness import Stack, told, unique, until
from toolq.testing import RESULTS, call


def using(key):
    return {"authorization": f"Bearer {key}"}


def succeed(stack, *arguments):
    done = stack.command(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def make_key(stack, name, tenant, *options):
    return using(succeed(stack, "keys", "create", name, "--tenant", tenant, *options).strip())


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    with closing(Stack(tmp_path_factory.mktemp("keys"), postgres.new_database())) as stack:
        stack.start()
        assert stack.get("/v1/me")["keys_required"] is False
        stack.api.headers.update(make_key(stack, "backend", "acme", "--scope", "submit,approve,admin"))
        yield stack


def limit_tools(site, patterns, expected):
    succeed(site, "tenants", "set", "acme", "--tools", patterns)
    until(lambda: expected({tool["name"] for tool in site.get("/v1/tools")["data"]}))


def test_a_key_works_at_once_has_its_scopes_and_signs_decisions(site):
    lead = make_key(site, "Ada Lovelace", "acme", "--scope", "Approve")
    assert site.api.post("/v1/jobs", json={"input": "x"}, headers=lead).status_code == 403
    [waiting] = site.run(call("gated", key=unique()), RESULTS)["tool_calls"]
    decided = site.api.post(f"/v1/tool-calls/{waiting['id']}/reject", headers=lead).json()
    assert decided["decision"]["by"] == "Ada Lovelace"
    assert site.api.get("/v1/jobs", headers={"authorization": ""}).status_code == 401
    listed = succeed(site, "keys", "list") + succeed(site, "keys", "list", "--json")
    assert "Ada Lovelace" in listed and lead["authorization"][-20:] not in listed


def test_a_new_key_only_submits_and_each_change_of_access_is_in_the_audit_log(site):
    plain = make_key(site, "plain", "acme")
    make_key(site, "cfo", "acme", "--scope", "approve", "--role", "finance")
    assert site.api.get("/v1/me", headers=plain).json()["scopes"] == ["submit"]
    assert site.command("keys", "create", "idle", "--tenant", "acme", "--role", "finance").returncode == 2
    for _ in range(2):
        succeed(site, "keys", "revoke", "cfo")
    assert [(entry["kind"], entry["arguments"]) for entry in site.get("/v1/audit", limit=2)["data"]] == [
        ("key.revoked", {"name": "cfo"}),
        ("key.created", {"name": "cfo", "scopes": ["approve"], "roles": ["finance"]}),
    ]
    removed = json.loads(succeed(site, "prune", "--audit-older-than", "0s", "--json"))["removed"]
    assert removed["audit_entries"] >= 4 and site.get("/v1/audit")["data"] == []


def test_a_revoked_key_ends_with_its_streams_and_frees_its_name(site):
    key, job = make_key(site, "brief", "acme"), site.run("Hello.")
    with site.api.stream("GET", f"/v1/conversations/{job['conversation_id']}/events", headers=key) as stream:
        succeed(site, "keys", "revoke", "brief")
        until(lambda: site.api.get("/v1/me", headers=key).status_code == 401)
        later = site.run("Secret.", conversation_id=job["conversation_id"])
        assert later["id"] not in stream.read().decode()
    assert site.api.get("/v1/me", headers=make_key(site, "brief", "bolt")).json()["tenant"] == "bolt"


def test_a_stored_key_is_enough_to_listen_beyond_loopback(site):
    taken = site.command("orchestrator", "--host", "0.0.0.0", "--port", site.port)
    assert "is in use" in taken.stderr


def test_a_tool_outside_the_patterns_does_not_exist_even_for_a_running_job(site):
    held, late = unique(), unique()
    running = site.submit(call("work", key=held, hold=True), call("ship", key=late), RESULTS)
    [waiting] = site.run(call("gated", key=unique()), RESULTS)["tool_calls"]
    site.started(held)
    limit_tools(site, "add, wor?", lambda names: names == {"add", "work"})
    site.open_gate(held)
    assert json.loads(told(site.wait(running))[-1])["error"] == "unknown_tool" and not site.ledger(late)

    refused = site.api.post("/v1/jobs", json={"input": "x", "tools": ["ship"]})
    assert refused.status_code == 422 and "gated" not in refused.text
    offered = site.requests(site.run("Hello."))[0].body["tools"]
    assert {tool["function"]["name"] for tool in offered} == {"add", "work"}
    assert site.api.post(f"/v1/tool-calls/{waiting['id']}/approve").status_code == 409
    operator = make_key(site, "operator", "acme", "--scope", "operate")
    assert site.api.delete("/v1/tools/ship", headers=operator).status_code == 404
    assert site.api.get("/metrics").status_code == 403
    limit_tools(site, "*", lambda names: "ship" in names)


def test_a_budget_is_exact_and_outlasts_a_change_of_tools(site):
    succeed(site, "tenants", "set", "cent", "--monthly-budget", "$123456789.000000001")
    assert "matches 'ad'" in site.command("tenants", "set", "cent", "--tools", "ad").stderr
    expected = {"name": "cent", "tools": ["ad"], "monthly_budget": "123456789.000000001", "spent": "0"}
    assert expected in json.loads(succeed(site, "tenants", "list", "--json"))


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        (["keys", "create", "backend", "--tenant", "bolt"], "pick another name"),
        (["keys", "create", "x", "--tenant", "acme", "--scope", "root"], "submit, approve"),
        (["keys", "revoke", "nobody"], "toolq keys list"),
        (["tenants", "set", "acme", "--monthly-budget", "1,5"], "1250.50"),
    ],
)
def test_a_wrong_command_names_the_fix(site, arguments, fix):
    done = site.command(*arguments)
    assert (done.returncode, done.stdout) == (2, "") and fix in done.stderr
