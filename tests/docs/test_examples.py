"""The manual's Python runs as it is written, against a deployment of the manual's own tools."""

import json
import re
import runpy
import subprocess
import sys
from contextlib import closing

import pytest
from fastapi.testclient import TestClient

from tests.docs.pages import PAGES, ROOT, blocks
from tests.harness import Stack
from tests.harness.services import program
from toolq.testing import RESULTS, call
from toolq.workers.sources.loading import load_tools

SCRIPTS = {
    "Where is order A-1?": (call("order_status", order_id="A-1"), RESULTS),
    "And what did it cost?": ("42.50.",),
    "What is 17% of 2,340?": (call("calculate", expression="2340 * 0.17"), RESULTS),
    "What is 2 ** 20?": (call("calculate", expression="2 ** 20"), RESULTS),
    "What is 3 ** 12?": (call("calculate", expression="3 ** 12"), RESULTS),
    "What does AAPL cost?": (call("get_stock_price", symbol="AAPL"), '{"symbol": "AAPL", "price": 190.5}'),
    "Refund order A-1.": (call("refund_order", order_id="A-1"), "It is under review.", "It is paid."),
    "When is this invoice due?": ("On 1 May.",),
    "Where am I?": (call("locate"), RESULTS),
    "Tell me about Oslo.": ("It lies at the head of a fjord.",),
}
EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, code in enumerate(blocks(page, "python"), start=1)
    if not code.startswith(("# config/", "# shop/"))  # tests/django makes a project of these
]


def example(page, containing):
    return next(code for code in blocks(ROOT / "docs" / page, "python", "sh") if containing in code)


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    (folder / "my_tools.py").write_text(example("quickstart.md", "@tool"))
    (folder / "support.py").write_text(example("chat.md", "@tool"))
    with closing(Stack(folder, redis=False)) as stack:
        for prompt, turns in SCRIPTS.items():
            stack.model.script(*turns, prompt=prompt)
        stack.start(workers=0).start_worker("my_tools.py", "support.py", "toolq.workers.examples")
        stack.await_workers(1)
        yield stack


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs(manual, code, tmp_path, monkeypatch, request):
    file = tmp_path / f"test_{request.node.callspec.id.replace('-', '_').lower()}.py"
    file.write_text(code)
    monkeypatch.setenv("TOOLQ_URL", manual.url)
    monkeypatch.delenv("TOOLQ_API_KEY", raising=False)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    if "def test_" in code:
        done = subprocess.run(
            [sys.executable, "-m", "pytest", file], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout
    elif re.search(r"@tool|\btool\(", code):
        assert load_tools([str(file)])
    else:
        runpy.run_path(str(file))
    assert manual.get("/v1/jobs", status="failed")["data"] == []
    assert manual.get("/v1/tool-calls", status="failed")["data"] == []


def test_the_quickstarts_commands_give_the_tools_answer(manual):
    program("curl")
    script = example("quickstart.md", "toolq run").replace("http://127.0.0.1:8000", manual.url)
    script = script.replace("toolq run", f"{sys.executable} -m toolq run")
    done = subprocess.run(
        ["sh", "-ec", script], env=manual.env, cwd=manual.folder, capture_output=True, text=True
    )
    printed, job = done.stdout.splitlines()
    assert "shipped" in printed and json.loads(job)["output"] == printed


def test_the_fastapi_route_answers(manual, monkeypatch):
    monkeypatch.setenv("TOOLQ_URL", manual.url)
    exec(example("frameworks.md", "FastAPI("), names := {})
    with TestClient(names["app"]) as client:
        assert (
            "shipped"
            in client.post("/tickets/7/messages", params={"text": "Where is order A-1?"}).json()["answer"]
        )
