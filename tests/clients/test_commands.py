"""The commands as a script sees them: stdout, stderr and the exit status."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from tests.harness import unique, until
from toolq.cli import app
from toolq.testing import RESULTS, HttpError, Turn, call

COMMANDS = [
    "run",
    "chat",
    "jobs",
    "cancel",
    "retry",
    "fork",
    "tools",
    "calls",
    "approve",
    "reject",
    "result",
    "resolve",
]


@pytest.fixture
def toolq(stack):
    def invoke(*arguments, stdin=None, **env):
        env = {"TOOLQ_URL": stack.url, "TOOLQ_API_KEY": "", "FORCE_COLOR": None} | env
        return CliRunner().invoke(app, arguments, input=stdin, env=env, catch_exceptions=False)

    return invoke


def test_a_piped_run_prints_only_the_answer(stack):
    done = stack.command("run", stack.model.script(call("add", a=1, b=2), "It is\t3.\n" + "é" * 300))
    assert (done.returncode, done.stdout, done.stderr) == (0, "It is\t3.\n" + "é" * 300 + "\n", "")


def test_run_reads_a_prompt_and_a_schema_as_editors_save_them(stack, toolq, tmp_path):
    schema = tmp_path / "schema.json"
    schema.write_text('{"type": "object"}\r\n', encoding="utf-8-sig")
    prompt = stack.model.script('{"a": 1}').encode("utf-8-sig")
    done = toolq("run", "-", "--schema", str(schema), "--json", stdin=prompt)
    assert (done.exit_code, json.loads(done.stdout)["parsed"]) == (0, {"a": 1})


def test_json_holds_the_apis_own_objects(stack, toolq):
    job = stack.run(call("echo", value="\x1b\u202e\ud800"), "Done.")
    printed = toolq("jobs", job["id"], "--json").stdout
    shown = json.loads(printed)
    assert printed.isascii() and shown.keys() == job.keys()
    assert shown["tool_calls"][0]["arguments"] == job["tool_calls"][0]["arguments"]
    assert json.loads(toolq("jobs", "-c", job["conversation_id"], "--json").stdout) == [shown]


def test_a_failed_job_exits_with_1_and_can_be_retried(stack, toolq):
    failed = toolq("run", stack.model.script(Turn(text="Better.", failures=[HttpError(400)])))
    assert (failed.exit_code, failed.stdout) == (1, "") and "model_error" in failed.stderr
    retried = toolq("retry", failed.stderr.split()[-1], "--follow")
    assert (retried.exit_code, retried.stdout) == (0, "Better.\n")


def test_a_detached_job_can_be_cancelled(stack, toolq):
    job_id = toolq(
        "run", "--detach", stack.model.script(call("gated", key=unique()), "Never.")
    ).stdout.strip()
    assert toolq("cancel", job_id).stdout.split() == [job_id, "cancelled"]
    assert toolq("jobs", job_id, "--follow").exit_code == 1


def test_calls_that_wait_for_a_person_are_listed_and_settled(stack, toolq):
    key, locate = unique(), {"type": "function", "function": {"name": "locate"}}
    calls = [call("gated", key="a"), call("gated", key="b"), call("locate"), call("locate")]
    job = stack.run(call("charge", key=key, then="raise"), calls, RESULTS, tools=["charge", "gated", locate])
    ids = [made["id"] for made in job["tool_calls"]]
    waiting = toolq("jobs", job["id"], "--follow")
    assert (waiting.exit_code, waiting.stdout) == (3, "") and f"toolq approve {ids[1]}" in waiting.stderr
    listed = toolq("calls", "--job", job["id"]).stdout
    assert all(call_id in listed for call_id in ids)
    unresolved = ("jobs", "-c", job["conversation_id"], "--with-call", "resolvable")
    assert job["id"] in toolq(*unresolved).stdout

    assert toolq("result", ids[3], "--result", "{'city': 'Oslo'}").exit_code == 2
    for decision in (
        ("resolve", ids[0], "--error", "It never arrived."),
        ("approve", ids[1], "--arguments", json.dumps({"key": key}), "--by", "lead"),
        ("reject", ids[2], "--reason", "Too much."),
        ("result", ids[3], "--result", '{"city": "Oslo"}'),
        ("result", ids[4], "--result", "Oslo"),
    ):
        assert toolq(*decision).exit_code == 0
    settled = stack.wait(job)["tool_calls"]
    assert [made["result"] for made in settled] == [None, f"{key}:1", None, {"city": "Oslo"}, "Oslo"]
    assert "approve by lead" in toolq("calls", ids[1]).stdout
    assert json.loads(toolq("calls", "--job", job["id"], "--json").stdout) == []
    assert job["id"] not in toolq(*unresolved).stdout


def test_a_piped_chat_runs_each_line_in_one_conversation(stack, toolq):
    prompts = [stack.model.script("One."), "", stack.model.script("Two.")]
    jobs = [
        json.loads(row) for row in toolq("chat", "--json", stdin="\r\n".join(prompts)).stdout.splitlines()
    ]
    assert [job["output"] for job in jobs] == ["One.", "Two."]
    assert jobs[0]["conversation_id"] == jobs[1]["conversation_id"]


def test_tools_are_listed_with_their_workers(toolq):
    assert "add 2 0 Add two integers." in [
        " ".join(row.split()) for row in toolq("tools").stdout.splitlines()
    ]


def test_a_tool_with_no_worker_is_removed(deploy):
    stack = deploy(redis=False)
    stack.workers[0].terminate()
    stack.await_workers(0)
    assert json.loads(stack.command("tools", "--remove", "add", "--json").stdout) == {"removed": "add"}
    assert "add" not in [tool["name"] for tool in stack.get("/v1/tools")["data"]]


@pytest.mark.parametrize(
    ("arguments", "status", "code"),
    [
        (["run"], 2, "bad_usage"),
        (["jobs", "--nonsense"], 2, "bad_usage"),
        (["jobs", "--follow"], 2, "bad_usage"),
        (["run", "Hello", "--schema", "absent.json"], 2, "bad_usage"),
        (["approve", "call_1", "--arguments", "[1]"], 2, "bad_usage"),
        (["resolve", "call_1"], 2, "bad_usage"),
        (["cancel", "job_1"], 4, "not_found"),
        (["tools", "--remove", "add"], 4, "tool_in_use"),
    ],
)
def test_an_error_is_json_on_stdout_or_words_on_stderr(toolq, arguments, status, code):
    as_json, as_text = toolq(*arguments, "--json"), toolq(*arguments)
    assert (as_json.exit_code, json.loads(as_json.stdout)["error"]["code"]) == (status, code)
    assert (as_text.exit_code, as_text.stdout) == (status, "") and "Error" in as_text.stderr


def test_an_absent_server_exits_with_5(toolq):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        done = toolq("jobs", TOOLQ_URL=url)
    assert done.exit_code == 5 and url in done.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_the_exit_statuses(command):
    text = CliRunner().invoke(app, [command, "--help"]).stdout
    assert f"  toolq {command}" in text and "Exit status" in text and "--json" in text


def test_a_failed_job_is_retried_on_another_model_and_forked_away(stack, toolq, client):
    job = stack.run(Turn(text="Done.", failures=[HttpError(400)]))
    assert toolq("retry", job["id"], "--model", "larger", "--compact", "--follow").stdout == "Done.\n"
    assert stack.requests(job)[-1].body["model"] == "larger"
    whole = toolq("fork", job["conversation_id"]).stdout.strip()
    empty = toolq("fork", job["conversation_id"], "--before", job["id"], "--as", name := unique()).stdout
    assert (len(client.messages(whole)), empty.strip(), client.messages(name)) == (2, name, [])


def test_a_run_leaves_a_detached_call_to_be_cancelled_by_its_id(stack, toolq):
    prompt = stack.model.script(call("gated", key=unique()), "Under review.")
    [pending] = json.loads(toolq("run", prompt, "--detach-after", "5", "--json").stdout)["tool_calls"]
    assert toolq("cancel", pending["id"]).stdout.split() == [pending["id"], "cancelled"]


def test_a_run_waits_through_a_deferred_call(stack, toolq, client):
    def answer():
        waiting = until(lambda: list(client.tool_calls(user=key, status="awaiting_result")))
        client.submit_result(waiting[0], "film.mp4")

    prompt = stack.model.script(call("work", key=(key := unique()), then="defer"), RESULTS)
    with ThreadPoolExecutor(1) as elsewhere:
        elsewhere.submit(answer)
        done = toolq("run", prompt, "--user", key)
    assert (done.exit_code, done.stdout, done.stderr) == (0, '["film.mp4"]\n', "")


def test_the_command_that_is_shown_with_a_call_approves_what_was_shown(stack, toolq):
    [waiting] = stack.run(call("gated", key=unique()), RESULTS)["tool_calls"]
    assert "changed since" in toolq("approve", waiting["id"], "--approval-id", "0" * 16).stderr
    command = toolq("calls", waiting["id"]).stdout.rpartition("toolq ")[2].partition("#")[0].split()
    assert command[-1] == waiting["approval_id"] and toolq(*command).exit_code == 0


def test_a_run_behind_a_call_that_awaits_approval_names_that_call(stack, toolq):
    asked = call("refund", key=unique())
    [holder] = stack.run(asked, RESULTS)["tool_calls"]
    done = toolq("run", stack.model.script(asked, RESULTS))
    assert done.exit_code == 3 and f"toolq calls {holder['id']}" in done.stderr


def test_the_audit_log_names_who_paused_and_who_resumed(stack, toolq):
    for command, name in (("pause", "ada"), ("resume", "bob")):
        assert toolq(command, "gated", "--by", name).exit_code == 0
    entries = json.loads(toolq("audit", "--tool", "gated", "--json").stdout)
    switches = [(each["kind"], each["person"]) for each in entries if each["kind"].startswith("tool.")]
    assert switches == [("tool.resumed", "bob"), ("tool.paused", "ada")]


def test_a_pause_by_pattern_is_recorded_and_one_that_matches_nothing_changes_nothing(stack, toolq):
    assert "No tool matches 'gaetd*'" in toolq("pause", "gated", "gaetd*").stderr
    assert not any(tool["paused"] for tool in json.loads(toolq("tools", "--json").stdout))
    for command, is_paused in (("pause", True), ("resume", False)):
        [tool] = json.loads(toolq(command, "gate?", "--json").stdout)
        assert (tool["name"], tool["paused"]) == ("gated", is_paused)
    entries = json.loads(toolq("audit", "--tool", "gate?", "--json").stdout)
    assert [each["kind"] for each in entries] == ["tool.resumed", "tool.paused"]
