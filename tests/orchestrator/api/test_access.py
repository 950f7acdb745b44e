"""Keys, scopes, tenants, and pages in a browser."""

import re
from contextlib import closing

import httpx2
import pytest

from tests.harness import Stack, free_port, told, unique
from toolq.testing import RESULTS, call

KEYS = ",".join(
    [f"{tenant}:{tenant}-all-0123456789" for tenant in ("acme", "bolt", "full")]
    + [f"acme:acme-{scope}:{scope}" for scope in ("submit", "approve", "read")]
)


def using(key):
    return {"authorization": f"Bearer {key}"}


BOLT = using("bolt-all-0123456789")


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    settings = {
        "TOOLQ_API_KEYS": KEYS,
        "TOOLQ_MAX_OPEN_JOBS": 20,
        "TOOLQ_DEFAULT_TOOLS": "add, *cached, ship, gated",
    }
    with closing(Stack(tmp_path_factory.mktemp("keyed"), redis=False, **settings)) as stack:
        yield stack.start()


def routes(stack):
    paths = stack.get("/openapi.json")["paths"]
    return [
        (method, path, spec)
        for path, item in paths.items()
        for method, spec in item.items()
        if path.startswith("/v1")
    ]


@pytest.mark.parametrize(
    "header", ["", "Bearer", "Bearer wrong", "Bearer acme", "Basic acme-read", "Bearer é".encode()]
)
def test_every_route_needs_a_key(keyed, header):
    for method, path, _ in routes(keyed):
        reply = keyed.api.request(
            method, re.sub(r"{.*?}", "x", path), content=b"{", headers={"authorization": header}
        )
        assert reply.status_code == 401, path


def test_the_probes_need_no_key(keyed):
    assert [
        httpx2.get(keyed.url + path, trust_env=False).status_code for path in ("/healthz", "/readyz")
    ] == [200, 200]


def test_every_route_that_changes_something_needs_its_scope(keyed):
    for method, path, spec in routes(keyed):
        if path.startswith("/v1/ui/"):  # these take a browser token, and no key at all
            reply = keyed.api.request(method, re.sub(r"{.*?}", "x", path), headers=using("acme-submit"))
            assert reply.status_code in (401, 403) and "token" in reply.text, path
            continue
        assert (method == "get") == ("x-scope" not in spec), path
        for scope in ("read", "submit", "approve") if method != "get" else ():
            reply = keyed.api.request(method, re.sub(r"{.*?}", "x", path), headers=using(f"acme-{scope}"))
            assert (reply.status_code == 403) == (scope != spec["x-scope"]), path


def test_another_tenants_objects_do_not_exist(keyed):
    job = keyed.run(call("gated", key=unique()), RESULTS)
    ids = {
        "job_id": job["id"],
        "call_id": job["tool_calls"][0]["id"],
        "conversation_id": job["conversation_id"],
    }
    for method, path, _ in routes(keyed):
        if any(name in path for name in ids):
            body = {"result": 1} if path.endswith(("result", "resolve")) else {}
            assert (
                keyed.api.request(method, path.format(**ids), json=body, headers=BOLT).status_code == 404
            ), path
    for query in (
        "jobs",
        "jobs?tool=gated",
        f"jobs?after={job['id']}0",
        f"jobs?conversation_id={job['conversation_id']}",
        "tool-calls",
        f"tool-calls?job_id={job['id']}",
    ):
        assert job["id"] not in keyed.api.get(f"/v1/{query}", headers=BOLT).text
        assert job["id"] in keyed.api.get(f"/v1/{query}").text
    assert keyed.job(job) == job


def test_tenants_share_no_conversation_key_cache_entry_or_effect(keyed):
    cached, shipped, shared = unique(), unique(), unique()
    body = {
        "input": keyed.model.script([call("cached", key=cached), call("ship", key=shipped)], RESULTS),
        "conversation_id": shared,
    }
    jobs = [
        keyed.api.post("/v1/jobs?wait=60", json=body, headers=who | {"idempotency-key": shared}).json()
        for who in ({}, BOLT)
    ]
    assert [told(job) for job in jobs] == [[f"{cached}:1", f"{shipped}:1"]] * 2
    assert (len(keyed.ledger(cached)), len(keyed.ledger(shipped)), len(keyed.messages(jobs[0]))) == (2, 2, 5)


def test_a_decision_records_the_key_that_made_it_but_not_its_secret(keyed):
    [waiting] = keyed.run(call("gated", key=unique()), RESULTS)["tool_calls"]
    decided = keyed.api.post(f"/v1/tool-calls/{waiting['id']}/reject", headers=using("acme-approve")).json()
    assert decided["decision"]["by"] == "acme (key 5)"


def test_a_tenant_at_its_limit_of_open_jobs_is_told_to_wait_and_others_are_not(keyed):
    full, body = (
        using("full-all-0123456789"),
        {"input": keyed.model.script(call("gated", key="held"), RESULTS)},
    )
    replies = [
        keyed.api.post("/v1/jobs", json=body, headers=full | {"idempotency-key": str(n)})
        for n in (*range(21), 0)
    ]
    assert [reply.status_code for reply in replies] == [201] * 20 + [429, 200]
    assert replies[20].headers["retry-after"] and "TOOLQ_MAX_OPEN_JOBS" in replies[20].text
    assert keyed.run("Fine.")["output"] == "Fine."


def test_the_default_tools_are_those_that_match_the_setting(keyed):
    offered = keyed.requests(keyed.run("Hello."))[0].body["tools"]
    assert sorted(tool["function"]["name"] for tool in offered) == [
        "add",
        "briefly_cached",
        "cached",
        "gated",
        "ship",
    ]


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "shop.example"},
        {"host": "localhost.shop.example:8000"},
        {"host": "["},
        {"origin": "https://shop.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
    ],
)
def test_with_no_keys_another_sites_page_cannot_drive_the_api(sqlite_stack, headers):
    assert (
        sqlite_stack.api.post("/v1/jobs", json={"input": "Refund it all."}, headers=headers).status_code
        == 403
    )
    assert sqlite_stack.api.get("/v1/jobs", headers=headers).status_code == 403


def test_with_no_keys_toolqs_own_pages_can_and_a_key_is_ignored(sqlite_stack):
    headers = {"host": "localhost:8000", "origin": "http://localhost:8000"} | using("anything")
    assert sqlite_stack.api.get("/v1/jobs", headers=headers).status_code == 200


def test_with_no_keys_only_loopback_is_served(sqlite_stack):
    done = sqlite_stack.command("orchestrator", "--host", "0.0.0.0", "--port", free_port())
    assert done.returncode == 2 and "TOOLQ_API_KEYS" in done.stderr


def test_a_port_in_use_is_named(sqlite_stack):
    done = sqlite_stack.command("orchestrator", "--port", sqlite_stack.port)
    assert (done.returncode, done.stderr) == (
        2,
        f"toolq: Port {sqlite_stack.port} is in use. Stop what has it, or pick another with --port.\n",
    )
