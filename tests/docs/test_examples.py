"""The manual's Python runs as it is written, against a deployment of the manual's own tools."""

import json
import re
import runpy
import shlex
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

TUTORIAL = ROOT / "docs/tutorial.md"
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
EXAMPLES = {
    f"{page.stem}_{number}".replace("-", "_").lower(): code
    for page in PAGES
    for number, code in enumerate(blocks(page, "python"), start=1)
    # tests/django makes a project of the first two kinds, and the tutorial's test uses the others.
    if not code.startswith(("# config/", "# shop/", "# my_tools.py", "# test_refund.py"))
}
TESTS = {name: code for name, code in EXAMPLES.items() if "def test_" in code}


def example(page, containing):
    return next(code for code in blocks(ROOT / "docs" / page, "python", "sh") if containing in code)


def tutorial_file(name):
    return "\n\n".join(code for code in blocks(TUTORIAL, "python") if code.startswith(f"# {name}"))


def failures(stack):
    return [
        each["id"]
        for path in ("/v1/jobs", "/v1/tool-calls")
        for each in stack.get(path, status="failed")["data"]
    ]


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    (folder / "my_tools.py").write_text(tutorial_file("my_tools.py"))
    (folder / "support.py").write_text(example("chat.md", "@tool"))
    with closing(Stack(folder, redis=False)) as stack:
        for prompt, turns in SCRIPTS.items():
            stack.model.script(*turns, prompt=prompt)
        stack.start(workers=0).start_worker("my_tools.py", "support.py", "toolq.workers.examples")
        stack.await_workers(1)
        yield stack


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in TESTS])
def test_an_example_runs(manual, name, tmp_path, monkeypatch):
    code, file = EXAMPLES[name], tmp_path / f"example_{name}.py"
    file.write_text(code)
    monkeypatch.setenv("TOOLQ_URL", manual.url)
    monkeypatch.delenv("TOOLQ_API_KEY", raising=False)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    earlier_failures = failures(manual)
    if re.search(r"@tool|\btool\(", code):
        assert load_tools([str(file)])
    else:
        runpy.run_path(str(file))
    assert failures(manual) == earlier_failures


def test_the_examples_of_tests_pass(tmp_path):
    for name, code in TESTS.items():
        (tmp_path / f"test_{name}.py").write_text(code)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-rp"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
    assert set(re.findall(r"^PASSED test_(\w+)\.py", done.stdout, re.MULTILINE)) == TESTS.keys()


def test_the_tutorials_commands_pay_each_order_once(manual):
    lines = "".join(blocks(TUTORIAL, "sh")).splitlines()
    commands = iter(line for line in lines if line.startswith("toolq ") and "toolq dev" not in line)
    bank = manual.folder / "bank.txt"

    def next_command(status, call_id=""):
        done = manual.command(*shlex.split(next(commands).replace("CALL_ID", call_id))[1:])
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def only_refund(**filters):
        [found] = manual.get("/v1/tool-calls", name="refund", **filters)["data"]
        return found["id"]

    assert "shipped" in next_command(0)
    assert "This customer has no such order" in next_command(1)
    assert not bank.exists()

    assert "Refunded 40 euros" in next_command(0)
    assert "Refunded 40 euros" in next_command(0)
    assert "duplicate_call" in next_command(1)

    assert "over 50 euros" in next_command(3)
    large = only_refund(status="awaiting_approval")
    assert large in next_command(0)
    assert bank.read_text() == "A-1 40\n"
    next_command(0, large)
    assert manual.get(f"/v1/tool-calls/{large}", wait=60)["status"] == "completed"

    assert "outcome_unknown" in next_command(1)
    assert "outcome_unknown" in next_command(1)
    lost = only_refund(resolvable=True)
    next_command(0, lost)
    assert manual.get(f"/v1/tool-calls/{lost}")["result"] == "Refunded 30 euros."

    assert list(commands) == []
    assert bank.read_text() == "A-1 40\nA-2 120\nA-3 30\n"


def test_the_tutorials_tests_pass(tmp_path):
    for name in ("my_tools.py", "test_refund.py"):
        (tmp_path / name).write_text(tutorial_file(name))
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout


def test_the_references_request_gives_an_answer(manual):
    program("curl")
    script = example("reference/api.md", "curl").replace("http://127.0.0.1:8000", manual.url)
    done = subprocess.run(["sh", "-ec", script], env=manual.env, capture_output=True, text=True)
    assert "shipped" in json.loads(done.stdout)["output"]


def test_the_fastapi_route_answers(manual, monkeypatch):
    monkeypatch.setenv("TOOLQ_URL", manual.url)
    exec(example("frameworks.md", "FastAPI("), names := {})
    with TestClient(names["app"]) as client:
        reply = client.post("/tickets/7/messages", params={"text": "Where is order A-1?"})
        assert "shipped" in reply.json()["answer"]
