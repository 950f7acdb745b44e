"""An MCP server's tools, through `toolq worker --mcp`."""

import json
import sys
from pathlib import Path

import psutil
import pytest

from tests.faults.deployment import attempt_errors
from tests.harness import alive, error_codes, told, until
from toolq.testing import RESULTS, call

WORKERS = 0
SERVER = Path(__file__).parents[1] / "workers" / "mcp_server.py"


@pytest.fixture(scope="module")
def site(shared):
    """One tool process, so that each call meets the server that the last one left."""
    tools = {
        "echo": {"approval": True},
        "linger": {"timeout": 3, "retries": 0},
        "shop.surroundings": {"at_most_once": True},
    }
    config = {"mcpServers": {"shop": {"command": sys.executable, "args": [str(SERVER)], "tools": tools}}}
    (shared.folder / "mcp.json").write_text(json.dumps(config))
    shared.start_worker("--mcp", "mcp.json", concurrency=1)
    shared.await_workers(1)
    return shared


def server_pid(site):
    job = site.run(call("shop_surroundings"), RESULTS)
    [done] = job["tool_calls"]
    assert (attempt_errors(job), done["result"]["key"]) == ([None], done["id"])
    return done["result"]["pid"]


def none_is_left(report):
    pids = [int(pid) for pid in report.read_text().split()]
    return len(pids) > 1 and not any(map(alive, pids))


def test_a_call_waits_for_its_approval_and_then_reaches_the_server(site):
    job = site.run(call("echo", text="asked"), RESULTS)
    assert job["status"] == "requires_action"
    site.post(f"/v1/tool-calls/{job['tool_calls'][0]['id']}/approve", arguments={"text": "edited"})
    assert site.wait(job)["tool_calls"][0]["result"] == "edited"


def test_a_server_that_dies_while_idle_is_started_again_at_no_cost_to_the_next_call(site):
    first = server_pid(site)
    assert server_pid(site) == first
    psutil.Process(first).kill()
    until(lambda: not alive(first))
    assert server_pid(site) != first


@pytest.mark.parametrize(("dies", "code"), [(True, "tool_failed"), (False, "timeout")])
def test_a_server_that_dies_in_a_call_or_outlasts_its_timeout_leaves_no_orphan(site, tmp_path, dies, code):
    report = tmp_path / "pids"
    assert error_codes(site.run(call("linger", report=str(report), then_die=dies), RESULTS)) == [code]
    until(lambda: none_is_left(report))
    assert "A dot." in told(site.run(call("picture"), RESULTS))[0]


def test_a_worker_whose_main_process_is_killed_leaves_no_server(site):
    server = server_pid(site)
    site.workers[0].kill()
    until(lambda: not alive(server))
