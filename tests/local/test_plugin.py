"""The pytest fixture, as another project meets it: through its entry point."""

import subprocess
import sys

import pytest

from tests.harness import unique
from tests.harness.processes import clean_environment
from tests.local.commands import processes_marked
from toolq.testing import Stack

SHOP = '''
import os
from toolq import ToolContext, tool

@tool(approval=True, once_per=["order_id"])
def refund(order_id: str, ctx: ToolContext) -> str:
    """Refund an order."""
    return f"{os.environ['SHOP']} refunded {order_id} for {ctx.user}"
'''
TESTS = """
import threading
import pytest
from shop import tools
from toolq.testing import Turn, call

@pytest.mark.parametrize("again", [False, True])
def test_refund(toolq_stack, again):
    stack = toolq_stack("shop.tools", env={"SHOP": "Acme"})
    job = stack.run(call("refund", order_id="A1"), user="u7")
    stack.client.approve(job.tool_calls[0])
    job = stack.client.wait(job)
    assert (job.output, job.tool_calls[0].result) == ("Done.", "Acme refunded A1 for u7")
    assert toolq_stack("shop.tools", env={"SHOP": "Acme"}) is stack

def test_a_job_that_hangs_raises(toolq_stack):
    stack = toolq_stack("shop.tools", env={"SHOP": "Acme"})
    with pytest.raises(TimeoutError):
        stack.run(Turn(text="Never.", gate=threading.Event()), max_wait=0.1)
"""
UNRELATED = """
import sys

def test_little_is_loaded():
    assert "toolq.testing.plugin" in sys.modules
    assert not {"aiohttp", "celery", "httpx2", "pydantic", "sqlalchemy"} & set(sys.modules)
"""


def run_pytest(folder, **env):
    command = [sys.executable, "-P", "-m", "pytest", "-q", "-p", "toolq", "-o", "pythonpath=src"]
    env = clean_environment() | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | env
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=180)


def test_a_project_tests_its_tools_with_the_fixture_and_not_with_its_real_settings(tmp_path, trap):
    (tmp_path / "src" / "shop").mkdir(parents=True)
    (tmp_path / "src" / "shop" / "tools.py").write_text(SHOP)
    (tmp_path / "test_shop.py").write_text(TESTS)
    (tmp_path / ".env").write_text("TOOLQ_API_KEYS=acme:secret\n")
    mark = unique()
    ran = run_pytest(tmp_path, **trap.env(), OPENAI_BASE_URL=f"http://{trap.address}", TEST_MARK=mark)
    assert "3 passed" in ran.stdout, ran.stdout + ran.stderr
    assert not trap.was_contacted() and not processes_marked(mark)


def test_a_project_that_does_not_use_the_fixture_loads_nothing_heavy(tmp_path):
    (tmp_path / "test_other.py").write_text(UNRELATED)
    ran = run_pytest(tmp_path)
    assert "1 passed in" in ran.stdout, ran.stdout + ran.stderr


@pytest.mark.parametrize("tools", [(), (print,)])
def test_a_stack_asks_for_a_file_or_a_module(tools):
    with pytest.raises(TypeError, match="module"):
        Stack(*tools)
