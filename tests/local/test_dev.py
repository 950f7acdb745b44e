import json
import signal
import socket
import sys
from pathlib import Path

import httpx2
import psutil
import pytest

from tests.harness import alive, free_port, until
from tests.harness.services import program
from tests.local.commands import NO_REDIS, processes_marked, running_dev, toolq
from toolq.testing import ScriptedModel, call

TOOLS = '''
import os, pathlib, subprocess, sys, time
from lib import words
from toolq import tool

@tool
def greet() -> str:
    """Greet."""
    return words.GREETING

@tool(at_most_once=True)
def hold(name: str) -> str:
    """Start a process in a session of its own, and wait for a file."""
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
    pathlib.Path(f"{name}.started").touch()
    while not os.path.exists(f"{name}.gate"):
        time.sleep(0.02)
    child.kill()
    return words.GREETING
'''
EXTRA = '\n@tool\ndef extra() -> int:\n    """One."""\n    return 1\n'


def write_project(folder):
    (folder / "lib").mkdir()
    (folder / "lib" / "words.py").write_text('GREETING = "hello"')
    (folder / "queue.py").write_text("raise RuntimeError('this took the place of the standard module')")
    (folder / "my_tools.py").write_text(TOOLS)
    return folder


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def dev(tmp_path_factory, model, trap):
    """On the filesystem broker, in a folder whose name a URL would misread."""
    folder = tmp_path_factory.mktemp("dev") / "my 100%25 café?"
    folder.mkdir()
    env = NO_REDIS | trap.env() | {"OPENAI_BASE_URL": model.url, "TOOLQ_SHUTDOWN_SECONDS": "90"}
    with running_dev(write_project(folder), "my_tools.py", **env) as dev:
        dev.says("Ready.")
        yield dev


def result(dev, model, name):
    return dev.client.run(model.script(call(name), "Done."), max_wait=60).tool_calls[0].result


def command_of(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def start_holding(dev, model, name):
    job = dev.client.submit(model.script(call("hold", name=name), "Done."))
    until((dev.folder / f"{name}.started").exists)
    return job


def test_dev_runs_a_job_on_its_own_database_and_broker(dev, model, trap):
    assert result(dev, model, "greet")
    assert (dev.folder / ".toolq" / "toolq.db").exists()
    assert not trap.was_contacted()
    log = dev.process.log()
    assert "Not using TOOLQ_DATABASE_URL or TOOLQ_BROKER_URL" in log and "hunter2" not in log
    assert dev.url in log and dev.flower_url in log and "Traceback" not in log


def test_flower_shows_calls_that_went_through_files(dev, model):
    def shown():
        result(dev, model, "greet")
        query = {"draw": 1, "start": 0, "length": 50, "order[0][column]": 0, "columns[0][data]": "name"}
        query |= {"search[value]": "", "order[0][dir]": "asc"}
        return "tool.greet" in httpx2.get(f"{dev.flower_url}/tasks/datatable", params=query).text

    assert until(shown)


def test_a_second_dev_in_the_folder_is_told_where_the_first_is(dev):
    second = toolq(dev.folder, "dev", "my_tools.py", "--port", free_port(), "--flower-port", free_port())
    assert second.returncode == 2
    assert f"already running in this folder, at {dev.url}" in second.stderr


def test_a_reload_that_renames_a_tool_with_holds_pauses_it_and_names_the_fix(dev, model):
    def source(name, options=""):
        return f'{TOOLS}\n@tool(once_per=["order"]{options})\ndef {name}(order: int) -> str:\n    "Pay."\n'

    dev.save("my_tools.py", source("refund"))
    dev.client.run(model.script(call("refund", order=1), "Done."), max_wait=60)
    dev.save("my_tools.py", source("repay"))
    dev.says('give it `effect="refund"`')
    job = dev.client.submit(model.script(call("repay", order=1), "Done."))
    until(lambda: (waiting := dev.client.get(job).waiting) and waiting.reason == "paused")
    dev.save("my_tools.py", source("repay", ', effect="refund"'))
    assert dev.client.wait(job, max_wait=60).tool_calls[0].error.code == "duplicate_call"


def test_a_syntax_error_is_shown_and_only_the_saved_tools_are_offered(dev, model):
    dev.save("my_tools.py", TOOLS + EXTRA)
    assert dev.tools() == {"greet", "hold", "extra"}

    said = dev.save("my_tools.py", "def broken(:\n", expect="Save a fix")
    assert "my_tools.py, line 1: SyntaxError" in said
    assert result(dev, model, "extra") == 1

    dev.save("my_tools.py", TOOLS)
    assert dev.tools() == {"greet", "hold"}


def test_a_tool_may_import_a_library_whose_modules_are_no_real_modules(dev):
    dev.save("my_tools.py", "import cryptography.fernet\n" + TOOLS)
    assert dev.tools() == {"greet", "hold"} and "Traceback" not in dev.process.log()


def test_an_edit_to_an_imported_module_reloads_and_lets_a_running_call_finish(dev, model):
    job = start_holding(dev, model, "during_reload")
    dev.save("lib/words.py", 'GREETING = "howdy"')
    assert result(dev, model, "greet") == "howdy"
    (dev.folder / "during_reload.gate").touch()
    assert dev.client.wait(job, max_wait=60).tool_calls[0].result == "hello"


def test_a_worker_that_dies_is_replaced(dev, model):
    def workers():
        return [child for child in dev.process.children() if "toolq.local.worker" in command_of(child)]

    until(lambda: len(workers()) == 1)  # those from before the reloads have ended
    before = len(dev.process.log())
    workers()[0].children()[0].kill()
    dev.says("Reloaded", after=before)
    assert "The worker stopped" in dev.process.log()[before:]
    assert result(dev, model, "greet")


def test_ctrl_c_during_a_call_leaves_no_process(dev, model):
    start_holding(dev, model, "at_ctrl_c")
    processes = dev.processes()
    dev.process.send_signal(signal.SIGINT)
    assert dev.process.wait(60) == 0
    assert not [process for process in processes if alive(process.pid)]
    assert "Traceback" not in dev.process.log() and "Warm shutdown" not in dev.process.log()


def test_with_no_model_and_broken_tools_dev_starts_sends_nothing_and_dies_whole(tmp_path, trap):
    program("redis-server", "valkey-server")
    (write_project(tmp_path) / "lib" / "words.py").write_text("GREETING = ")
    with running_dev(tmp_path, "my_tools", **trap.env()) as dev:
        dev.says("Ready.")
        for words in ("words.py, line 1: SyntaxError", "No model is set", "Ollama", "llama.cpp", "vLLM"):
            assert words in dev.process.log()
        dev.save("lib/words.py", "GREETING = 'mended'")
        assert dev.tools() == {"greet", "hold"}

        job = dev.client.run("Hello?", max_wait=60)
        assert job.status == "failed" and "OPENAI_API_KEY" in job.error.message
        assert not trap.was_contacted()

        processes = dev.processes()
        assert any("-server" in process.name() for process in processes)
        dev.process.kill()
        assert until(lambda: not any(alive(process.pid) for process in processes))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP], ids=["SIGTERM", "SIGHUP"])
def test_a_signal_during_the_start_leaves_no_process(tmp_path, number):
    with running_dev(tmp_path, **NO_REDIS) as dev:
        until(lambda: len(psutil.Process(dev.process.pid).children(recursive=True)) >= 2)
        dev.process.send_signal(number)
        assert dev.process.wait(60) == 0
        assert not processes_marked(dev.mark)


@pytest.mark.parametrize("option", ["--port", "--flower-port"])
def test_a_port_in_use_names_its_option(tmp_path, option):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = {"--port": free_port(), "--flower-port": free_port(), option: taken.getsockname()[1]}
        refused = toolq(tmp_path, "dev", *(word for pair in ports.items() for word in pair))
    assert refused.returncode == 2
    assert f"Port {ports[option]} is in use" in refused.stderr and f"with {option}." in refused.stderr


def test_dev_serves_an_mcp_servers_tools_and_leaves_no_process(tmp_path, model):
    server = {
        "command": sys.executable,
        "args": [str(Path(__file__).parents[1] / "workers" / "mcp_server.py")],
    }
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"shop": server}}))
    with running_dev(tmp_path, "--mcp", "mcp.json", OPENAI_BASE_URL=model.url, **NO_REDIS) as dev:
        dev.says("Ready.")
        job = dev.client.run(model.script(call("echo", text="back"), "Done."), max_wait=60)
        assert "back" in str(job.tool_calls[0].result)
        dev.process.terminate()
        assert dev.process.wait(60) == 0
        assert until(lambda: not processes_marked(dev.mark))


def test_a_missing_file_of_tools_ends_dev_with_its_name(tmp_path):
    with running_dev(tmp_path, "my_tols.py", **NO_REDIS) as dev:
        assert dev.process.wait(90) == 2
        assert "There is no Python file" in dev.process.log() and "my_tols.py" in dev.process.log()
        assert not processes_marked(dev.mark)
