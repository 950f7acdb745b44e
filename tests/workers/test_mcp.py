import asyncio
import contextlib
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
from mcp.types import ToolAnnotations

from toolq import ToolContext
from toolq.core.definition import Policy
from toolq.core.errors import SetupError
from toolq.core.outcome import Effect, Success
from toolq.threads import Threads
from toolq.tools.options import policy_from
from toolq.workers.sources.loading import load_tools
from toolq.workers.sources.mcp.listing import options_with_hints

SERVER = str(Path(__file__).with_name("mcp_server.py"))
STDIO = {"command": sys.executable, "args": [SERVER]}


def load(folder, *sources, **servers):
    path = folder / "mcp.json"
    path.write_text(json.dumps({"mcpServers": servers}))
    return load_tools(sources, mcp_file=path)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Child:
    """A forked process in its own group, which runs calls as a worker's child does."""

    def __init__(self, tools):
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(target=self.serve, args=(tools, theirs))
        self.process.start()

    def serve(self, tools, pipe):
        os.setpgid(0, 0)
        while True:
            name, arguments = pipe.recv()
            pipe.send(tools[name].run(arguments, ToolContext(idempotency_key="key-1")))

    def run(self, name, **arguments):
        self.pipe.send((name, arguments))
        assert self.pipe.poll(60)
        return self.pipe.recv()

    def close(self):
        self.process.kill()
        self.process.join()


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    entry = STDIO | {
        "cwd": str(Path(SERVER).parent),
        "env": {"SHOP_TOKEN": "t-${SHOP_TOKEN}", "PORT": 80},
        "timeout": 20,
        "toolq": {"retries": 5, "tools": {"echo": {"approval": True, "retries": 0, "once_per": ["text"]}}},
    }
    threads, children = set(threading.enumerate()), set(psutil.Process().children(recursive=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOP_TOKEN", "42")
        tools = load(
            tmp_path_factory.mktemp("mcp"), shop=entry, off={"command": "${UNSET}", "disabled": True}
        )
    assert set(threading.enumerate()) <= threads
    assert set(psutil.Process().children(recursive=True)) <= children
    return tools


@pytest.fixture
def child(tools, monkeypatch):
    monkeypatch.setenv("TOOLQ_DATABASE_URL", "postgresql://app:hunter2@db/toolq")
    with contextlib.closing(Child(tools)) as child:
        yield child


@contextlib.contextmanager
def http_server(era="sessionless", port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        port, descriptor = listener.getsockname()[1], listener.fileno()
        process = subprocess.Popen([sys.executable, SERVER, str(descriptor), era], pass_fds=[descriptor])
    try:
        yield {"url": f"http://127.0.0.1:{port}/mcp", "headers": {"Authorization": "Bearer s3cret"}}, port
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def remote():
    with http_server() as (entry, _):
        yield entry


def test_tools_are_listed_with_valid_names_and_their_own_options_over_the_servers(tools):
    assert set(tools) == {"echo", "shop_surroundings", "picture", "fail", "linger", "answer", "refund"}
    echo = tools["echo"].definition
    assert (echo.description, echo.parameters["required"]) == ("Say it back.", ["text"])
    assert echo.policy == Policy(timeout=20, retries=0, approval=True, once_per=["text"])
    assert tools["fail"].definition.policy == Policy(timeout=20, retries=5)


def test_calls_share_one_server_which_sees_only_the_environment_that_it_was_given(child):
    seen = child.run("shop_surroundings").value
    assert (seen["env"]["SHOP_TOKEN"], seen["env"]["PORT"], seen["key"]) == ("t-42", "80", "key-1")
    assert "hunter2" not in str(seen) and Path(seen["cwd"]).samefile(Path(SERVER).parent)

    assert child.run("echo", text="東京\0\ud800") == Success("東京\0\ufffd")
    caption, picture = child.run("picture").value
    assert (caption, picture["type"], picture["media_type"]) == ("A dot.", "file", "image/png")
    refusal, crash = child.run("fail", on_purpose=True), child.run("fail", on_purpose=False)
    assert "no such order" in refusal.message and (refusal.code, refusal.retry) == ("tool_failed", False)
    assert (crash.code, crash.retry, crash.effect) == ("tool_failed", True, Effect.UNKNOWN)
    assert child.run("shop_surroundings").value["pid"] == seen["pid"]


def test_text_reaches_the_model_beside_the_data_unless_it_repeats_the_data(child):
    data = {"body": "Dear Ann", "pages": 1}
    repeats = [json.dumps(data, indent=2, sort_keys=True), "Dear Ann", ""]
    assert child.run("answer", texts=repeats, data=data) == Success(data)
    told = 'Page 1 of 9.\n{"body": "Dear Ann", "pages": 1}'
    assert child.run("answer", texts=[*repeats, "Page 1 of 9."], data=data) == Success(data, told)


def test_invalid_params_does_not_prove_that_nothing_ran(child):
    failure = child.run("refund")
    assert (failure.code, failure.retry, failure.effect) == ("invalid_arguments", False, Effect.UNKNOWN)


def test_a_destructive_tool_runs_at_most_once_unless_the_file_says_otherwise(tools, tmp_path, remote):
    assert [name for name, tool in tools.items() if tool.definition.policy.at_most_once] == ["refund"]
    entry = remote | {"tools": ["refund"], "toolq": {"tools": {"refund": {"at_most_once": False}}}}
    assert [tool.definition.policy for tool in load(tmp_path, shop=entry).values()] == [
        Policy(idempotent=True)
    ]


def test_a_server_that_died_while_idle_is_started_again_at_no_cost_to_the_call(child):
    pid = child.run("shop_surroundings").value["pid"]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: gone(pid))
    assert child.run("echo", text="back") == Success("back")


def test_a_server_that_dies_in_a_call_takes_its_children_along_and_is_started_again(child, tmp_path):
    failure = child.run("linger", report=str(tmp_path / "pids"), then_die=True)
    assert (failure.code, failure.retry, failure.effect) == ("tool_failed", True, Effect.UNKNOWN)
    wait_until(lambda: all(map(gone, (tmp_path / "pids").read_text().split())))
    assert child.run("echo", text="back") == Success("back")


def test_killing_the_process_group_leaves_no_server_and_none_of_its_children(child, tmp_path):
    report = tmp_path / "pids"
    child.pipe.send(("linger", {"report": str(report), "then_die": False}))
    wait_until(lambda: report.exists() and report.read_text())
    family = [process.pid for process in psutil.Process(child.process.pid).children(recursive=True)]
    assert set(map(int, report.read_text().split())) < set(family)
    os.killpg(child.process.pid, signal.SIGKILL)
    wait_until(lambda: all(map(gone, family)))


@pytest.mark.parametrize("era", ["sessions", "sessionless"])
def test_an_http_server_is_reached_again_after_a_restart_and_after_an_outage(tmp_path, era):
    with contextlib.ExitStack() as stack:
        with http_server(era) as (entry, port):
            tools = load(tmp_path, shop=entry)
            idle, busy = (stack.enter_context(contextlib.closing(Child(tools))) for _ in range(2))
            assert idle.run("echo", text="up") == busy.run("echo", text="up") == Success("up")
            assert busy.run("echo", text="x" * 1_500_000) == Success("x" * 1_500_000)
        failure = busy.run("echo", text="down")
        assert (failure.code, failure.retry, failure.effect) == ("tool_failed", True, Effect.NONE)
        with http_server(era, port):
            assert idle.run("echo", text="back") == busy.run("echo", text="back") == Success("back")


def test_names_that_clash_are_refused_until_a_prefix_parts_them(tmp_path, remote, write):
    with pytest.raises(SetupError, match=r"Two tools are called 'echo'.*'a'.*'b'.*prefix"):
        load(tmp_path, a=remote, b=remote)
    with pytest.raises(SetupError, match=r"Two tools are called 'echo'.*shop_tools\.py.*'a'"):
        load(tmp_path, write("shop_tools.py", "@tool\ndef echo(): ..."), a=remote)
    own = {"echo": {"name": "say"}, "fail": {"disabled": True}}
    tools = load(tmp_path, a=remote | {"prefix": "a" * 60}, b=remote | {"prefix": "b_", "tools": own})
    assert len(tools) == 13 and {"say", "b_picture"} < set(tools) and max(map(len, tools)) == 64


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tools": {"eco": {"approval": True}}}, "no tool 'eco'.*Did you mean 'echo'"),
        ({"tools": ["eco"]}, "no tool 'eco'.*Did you mean 'echo'"),
        ({"tools": {"echo": {"once_per": ["txt"]}}}, "tool 'echo'.*Did you mean 'text'"),
        ({"tools": {"echo": {"timeout": "5s"}}}, "tool 'echo'.*seconds"),
        ({"headers": {"Authorization": "Bearer wrong"}}, "HTTP 401.*headers"),
    ],
)
def test_settings_that_do_not_fit_the_server_stop_the_start(tmp_path, remote, change, message):
    with pytest.raises(SetupError, match=message):
        load(tmp_path, shop=remote | change)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"command": "no-such-program -y"}, "no program.*args"),
        (STDIO | {"cwd": "no-such-folder"}, "no folder"),
        (STDIO | {"env": {"ENDLESS_LIST": 1}}, "same cursor again"),
        ({"command": "false"}, "did not start"),
        ({"command": "sleep", "args": [120], "startup_timeout": 0.2}, "startup_timeout"),
        (STDIO | {"disabled": True}, "gives no tools"),
    ],
)
def test_a_server_that_does_not_start_is_explained_and_leaves_nothing(tmp_path, entry, message):
    children = set(psutil.Process().children(recursive=True))
    with pytest.raises(SetupError, match=rf"mcp\.json.*{message}"):
        load(tmp_path, shop=entry)
    assert set(psutil.Process().children(recursive=True)) <= children


def test_calls_of_a_shared_http_server_run_side_by_side_on_one_connection(tmp_path, remote):
    tools = load(tmp_path, shop=remote | {"isolated": False})
    assert not tools["echo"].definition.policy.isolated
    assert tools["refund"].definition.policy.isolated  # the server says that it is unsafe to repeat

    async def echo_all():
        calls = (tools["echo"].run_async({"text": str(n)}, ToolContext(), Threads()) for n in range(20))
        return await asyncio.gather(*calls)

    assert asyncio.run(echo_all()) == [Success(str(n)) for n in range(20)]


def test_a_stdio_server_cannot_be_shared(tmp_path):
    with pytest.raises(SetupError, match='"isolated": false is for a server with a "url"'):
        load(tmp_path, shop=STDIO | {"isolated": False})


@pytest.mark.parametrize(
    ("hints", "options", "expected"),
    [
        ({}, {}, Policy()),
        ({"destructive_hint": False}, {}, Policy()),
        ({"read_only_hint": True, "idempotent_hint": False}, {}, Policy(read_only=True)),
        ({"read_only_hint": False, "idempotent_hint": True}, {}, Policy(idempotent=True)),
        ({"read_only_hint": False}, {}, Policy(at_most_once=True)),
        ({"idempotent_hint": False}, {}, Policy(at_most_once=True)),
        ({"read_only_hint": False}, {"read_only": True}, Policy(read_only=True)),
        ({"read_only_hint": True}, {"read_only": False}, Policy()),
    ],
)
def test_annotations_say_whether_a_repeat_is_safe_unless_the_file_does(hints, options, expected):
    assert policy_from(options_with_hints(ToolAnnotations(**hints), options)) == expected


def test_a_stdio_servers_own_output_is_redacted(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("WIKI_TOKEN", "made-up-wiki-token")
    script = (
        "import os, sys; sys.exit(f'Got {sys.argv[1]} and {os.environ[\"PEM_KEY\"]} at http://a.test/b.')"
    )
    entry = {"args": ["-c", script, "${WIKI_TOKEN}"], "env": {"PEM_KEY": "first-line\nsecond-line"}}
    with pytest.raises(SetupError, match="did not start"):
        load(tmp_path, shop=STDIO | entry)
    assert "Got *** and ***\n*** at http://a.test/***" in capfd.readouterr().err
