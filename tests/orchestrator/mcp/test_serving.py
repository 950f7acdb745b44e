"""toolq's tools, as MCP clients get them."""

import asyncio
import json
import os
import subprocess
import sys

import pytest
from mcp import Client

from tests.harness import unique, until
from tests.orchestrator.mcp.helpers import CURRENT, OLDER, message, result_of, text_of
from toolq.settings import Settings
from toolq.testing import RESULTS, call


def use(stack, name, meta=(), **arguments):
    return result_of(
        stack.api.post("/mcp", **message("tools/call", meta=meta, name=name, arguments=arguments))
    )


def error_of(result):
    assert result["isError"], result
    return json.loads(text_of(result))["error"]


@pytest.mark.parametrize(("mode", "version"), [("auto", CURRENT), ("legacy", OLDER)])
def test_the_sdks_client_lists_tools_calls_one_and_hears_its_progress(postgres_stack, mode, version):
    stack, key, heard = postgres_stack, unique(), []

    async def hear(progress, total, text):
        heard.append((progress, total, text))
        if progress == 50:
            stack.open_gate(key)

    async def session():
        async with Client(f"{stack.url}/mcp", mode=mode) as client:
            assert client.protocol_version == version
            listed = await client.list_tools()
            return listed.tools, await client.call_tool("count", {"key": key}, progress_callback=hear)

    tools, counted = asyncio.run(session())
    assert (counted.is_error, counted.content[0].text) == (False, "counted")
    figures = [progress for progress, _, _ in heard]
    assert (50, 100, "row 5000") in heard and figures == sorted(set(figures))

    schemas = {tool.name: tool.input_schema for tool in tools}
    assert schemas.pop("toolq_get_call")["required"] == ["call_id"]
    assert schemas == {tool["name"]: tool["parameters"] for tool in stack.get("/v1/tools")["data"]}
    hints = {
        t.name: t.annotations and (t.annotations.read_only_hint, t.annotations.idempotent_hint) for t in tools
    }
    assert [hints[name] for name in ("add", "cached", "charge", "ship", "remind", "toolq_get_call")] == [
        None,
        (True, None),
        (False, False),
        (False, True),
        (False, False),
        (True, None),
    ]


@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18"])
def test_an_old_client_is_answered_in_its_revision_with_no_session(sqlite_stack, version):
    hello = {"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "old", "version": "1"}}
    reply = sqlite_stack.api.post("/mcp", **message("initialize", version, **hello))
    assert result_of(reply)["protocolVersion"] == version and "mcp-session-id" not in reply.headers
    added = message("tools/call", version, name="add", arguments={"a": 1, "b": 2})
    assert text_of(result_of(sqlite_stack.api.post("/mcp", **added))) == "3"


def test_half_an_emoji_in_the_arguments_is_replaced(sqlite_stack):
    assert text_of(use(sqlite_stack, "echo", value="😀\ud83d")) == "😀\ufffd"


def test_a_result_is_what_a_model_would_be_told_and_a_failure_has_its_code(stack):
    value = {"city": "Tromsø", "rows": ["x" * 5000]}
    assert json.loads(text_of(use(stack, "echo", value=value))) == value
    cut = use(stack, "repeat", {"toolq/user": "ann"}, text="ab", times=5000)
    assert text_of(cut) == "ab" * 50 + "\n[Cut: the first 100 of 10,000 characters.]"
    stored = stack.get(f"/v1/tool-calls/{cut['_meta']['toolq/call_id']}")
    assert (len(stored["result"]), stored["user"]) == (10_000, "ann")
    failures = [
        ("not_found", use(stack, "work", key=unique(), then="refuse")),
        ("invalid_arguments", use(stack, "add", a="one")),
        ("unknown_tool", use(stack, "nothing")),
        ("unknown_tool", use(stack, "no such\0name")),
        ("invalid_request", use(stack, "add", {"toolq/idempotency_key": 7}, a=1, b=2)),
        ("invalid_request", use(stack, "add", {"toolq/user": ""}, a=1, b=2)),
        ("invalid_arguments", use(stack, "toolq_get_call", call_id="\0")),
        ("not_found", use(stack, "toolq_get_call", call_id="call_0")),
    ]
    assert [error_of(result) for _, result in failures] == [code for code, _ in failures]


def test_a_call_that_awaits_a_person_is_pending_and_so_is_its_duplicate(stack):
    key = unique()
    first, second = (json.loads(text_of(use(stack, "refund", key=key))) for _ in range(2))
    assert "approve" in first["message"] and "repeats" in second["message"]
    assert json.loads(text_of(use(stack, "toolq_get_call", call_id=first["call_id"]))) == first
    assert error_of(
        use(stack, "toolq_get_call", call_id=first["call_id"], approve=True)
    ) and not stack.ledger(key)
    stack.post(f"/v1/tool-calls/{first['call_id']}/approve")
    for pending in (first, second):
        until(lambda: stack.get(f"/v1/tool-calls/{pending['call_id']}")["finished_at"])  # noqa: B023
        ended = json.loads(text_of(use(stack, "toolq_get_call", call_id=pending["call_id"])))
        assert ended == {"status": "completed", "call_id": pending["call_id"], "outcome": f"{key}:1"}
    assert len(stack.ledger(key)) == 1


def test_an_unknown_outcome_reads_as_a_person_settled_it(postgres_stack):
    stack = postgres_stack
    lost = use(stack, "charge", key=unique(), then="raise")
    call_id = lost["_meta"]["toolq/call_id"]
    assert error_of(lost) == "outcome_unknown" and use(stack, "toolq_get_call", call_id=call_id)["isError"]
    stack.post(f"/v1/tool-calls/{call_id}/resolve", result="paid")
    assert json.loads(text_of(use(stack, "toolq_get_call", call_id=call_id)))["outcome"] == "paid"


@pytest.mark.parametrize("version", [OLDER, CURRENT])
def test_a_disconnect_leaves_the_call_running_and_its_key_gives_it_again(postgres_stack, version):
    stack, key = postgres_stack, unique()
    meta = {"toolq/idempotency_key": key, "progressToken": 1}
    asked = message("tools/call", version, meta, name="count", arguments={"key": key})
    with stack.api.stream("POST", "/mcp", **asked):
        stack.started(key)
    direct = stack.api.post(
        "/v1/tool-calls", json={"name": "count", "arguments": {"key": key}}, headers={"idempotency-key": key}
    )
    assert (direct.status_code, direct.json()["status"]) == (200, "in_progress")
    stack.open_gate(key)
    again = result_of(stack.api.post("/mcp", **asked))
    assert (text_of(again), again["_meta"]["toolq/call_id"]) == ("counted", direct.json()["id"])
    assert error_of(use(stack, "add", meta, a=1, b=2)) == "idempotency_conflict"
    assert len(stack.ledger(key)) == 1 and "Traceback" not in stack.orchestrators[0].log()


def test_a_slow_call_is_pending_before_its_client_gives_up_and_any_schema_is_listed(deploy, tmp_path):
    (tmp_path / "tools.py").write_text(
        "from tests.harness.tools import act, tool\n"
        "tool(act, name='work')\n"
        "tool(lambda **given: given, name='loose', description='Takes anything.',"
        " parameters={'type': 'object', 'properties': {'a': True, 'b': False}})\n"
    )
    settings = {"TOOLQ_MCP_WAIT_SECONDS": 0.2, "PYTHONPATH": os.pathsep.join(sys.path)}
    stack, key = deploy(redis=False, tools=tmp_path / "tools.py", **settings), unique()
    listed = {
        tool["name"]: tool for tool in result_of(stack.api.post("/mcp", **message("tools/list")))["tools"]
    }
    assert listed["loose"]["inputSchema"]["properties"] == {"a": {}, "b": {"not": {}}}
    pending = json.loads(text_of(use(stack, "work", key=key, hold=True)))
    assert pending["status"] == "pending"
    stack.open_gate(key)
    until(lambda: f"{key}:1" in text_of(use(stack, "toolq_get_call", call_id=pending["call_id"])))


def test_a_request_has_the_guards_and_limits_of_any_route(sqlite_stack):
    def send(**parts):
        reply = sqlite_stack.api.post("/mcp", **message("tools/list") | parts)
        return reply.status_code, reply.json()["error"]["code"]

    large = {"value": "x" * Settings.model_fields["max_settings_bytes"].default}
    assert send(headers={"host": "shop.example"}) == (403, "forbidden_host")
    assert send(headers={"origin": "https://shop.example"}) == (403, "forbidden_origin")
    assert send(content="{") == send(content='{"id": NaN}') == (400, "invalid_json")
    assert send(content="[" * 100 + "]" * 100) == (422, "too_deep")
    assert send(**message("tools/call", name="echo", arguments=large)) == (422, "invalid_request")
    assert [sqlite_stack.api.request(method, "/mcp").status_code for method in ("GET", "DELETE")] == [
        405,
        405,
    ]


def test_an_orchestrator_starts_without_the_sdk():
    code = "import sys, toolq.orchestrator.main, toolq.orchestrator.api.app; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_langgraph_agent_gets_the_tools_with_their_policy(postgres_stack, monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    monkeypatch.setenv("FASTMCP_TELEMETRY_MODE", "off")
    monkeypatch.setenv("FASTMCP_CHECK_FOR_UPDATES", "off")
    from langchain.agents import create_agent
    from langchain.mcp import MCPAdapter
    from langchain_openai import ChatOpenAI

    stack, key = postgres_stack, unique()
    calls = [call("work", key=key, then="raise,ok"), call("add", a="one", b=2), call("gated", key=unique())]
    model = ChatOpenAI(model="scripted", base_url=stack.model.url, api_key="none")

    async def run():
        async with MCPAdapter(f"{stack.url}/mcp") as adapter:
            agent = create_agent(model, await adapter.list_tools())
            return await agent.ainvoke({"messages": [stack.model.script(calls, RESULTS)]})

    retried, refused, pending = (each.text for each in asyncio.run(run())["messages"] if each.type == "tool")
    stack.post(f"/v1/tool-calls/{json.loads(pending)['call_id']}/reject")
    assert retried == f"{key}:2" and "invalid_arguments" in refused
