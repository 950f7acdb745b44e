"""The commands as a person at a terminal sees them."""

import subprocess

from tests.clients.terminal import Terminal
from tests.harness import unique, until
from toolq.cli.following import show_trace
from toolq.testing import RESULTS, HttpError, Turn, call

HOSTILE = "a\x1b]0;title\x07\x9b2J\u202e[bold]b[/nope] :smile:"
DEFUSED = r"a\u001b]0;title\u0007\u009b2J\u202e[bold]b[/nope] :smile:"


def test_calls_and_retries_show_as_they_happen_and_only_the_answer_goes_to_stdout(stack):
    key = unique()
    held = call("work", key=key, hold=True, then="raise,ok")
    prompt = stack.model.script([call("add", a=1, b=2), held], Turn(text="Done.", failures=[HttpError(500)]))
    with Terminal(stack, "run", prompt, stdout=subprocess.PIPE) as terminal:
        terminal.expect("✓ add(a=1, b=2)")
        stack.open_gate(key)
        for shown in ("↻ work  attempt 1 failed", "the upstream is down", f'"{key}:2"', "↻ model", "2 steps"):
            terminal.expect(shown)
        assert (terminal.status(), terminal.process.stdout.read()) == (0, b"Done.\n")


def test_the_answer_shows_while_it_is_written_and_ctrl_c_cancels_the_job(stack, client):
    conversation = unique()
    prompt = stack.model.script(Turn(text="Once upon a time " * 12, pace=0.3))
    with Terminal(stack, "run", prompt, "-c", conversation) as terminal:
        terminal.expect("Once upon")
        terminal.interrupt()
        assert terminal.status() == 130
    assert [job.status for job in client.jobs(conversation_id=conversation)] == ["cancelled"]


def test_ctrl_c_leaves_a_job_that_was_only_followed(stack, client):
    key = unique()
    job = stack.submit(call("work", key=key, hold=True), "Done.")
    with Terminal(stack, "jobs", job["id"], "--follow") as terminal:
        terminal.expect("running")
        terminal.interrupt()
        assert terminal.status() == 130
    stack.open_gate(key)
    assert client.wait(job["id"]).output == "Done."


def test_a_trace_says_what_a_stalled_job_waits_for(stack, client):
    first = stack.run(call("gated", key=unique()), "Done.")
    second = stack.submit("Next.", conversation_id=first["conversation_id"])
    with Terminal(stack, "jobs", second["id"], "--follow") as terminal:
        terminal.expect(first["id"])
        client.cancel(first["id"])
        terminal.expect("Next.")
        assert terminal.status() == 0


def test_each_approval_is_asked_about_until_it_has_a_valid_answer(stack, client):
    conversation, keys = unique(), [unique() for _ in range(4)]
    prompt = stack.model.script([call("gated", key=key) for key in keys[:3]], RESULTS)
    with Terminal(stack, "run", prompt, "-c", conversation) as terminal:
        for answer in ("", "y", "n"):
            terminal.answer("[l]ater:", f"{answer}\n")
        terminal.answer("Reason", "Too much.\n")
        for changes in ("{oops", '{"seconds": "many"}', f'{{"key": "{keys[3]}"}}'):
            terminal.answer("[l]ater:", "e\n")
            terminal.answer("as JSON:", f"{changes}\n")
        assert terminal.status() == 0
    [job] = client.jobs(conversation_id=conversation)
    assert [made.result for made in job.tool_calls] == [f"{keys[0]}:1", None, f"{keys[3]}:1"]
    assert job.tool_calls[1].decision.reason == "Too much."


def test_an_approval_left_for_later_says_how_to_give_it(stack):
    with Terminal(stack, "run", stack.model.script(call("gated", key=unique()), "Done.")) as terminal:
        terminal.answer("[l]ater:", "l\n")
        terminal.expect("toolq approve call_")
        assert terminal.status() == 3


def test_chat_keeps_its_conversation_through_a_cancelled_job(stack, client):
    key = unique()
    with Terminal(stack, "chat") as terminal:
        terminal.answer("›", stack.model.script(call("work", key=key, hold=True), "Never.") + "\n")
        terminal.expect("running")
        terminal.interrupt()
        terminal.expect("cancelled")
        terminal.answer("›", stack.model.script("Still here.") + "\n")
        terminal.expect("Still here.")
        terminal.answer("›", "\x04")
        assert terminal.status() == 0
        conversation = terminal.text().split()[-1]
    assert [job.status for job in client.jobs(conversation_id=conversation)] == ["completed", "cancelled"]


def test_chat_steers_asks_and_shows_progress_and_a_follow_up_beside_its_prompt(stack, client):
    key, deferred, where = unique(), unique(), unique()
    calls = [call("count", key=key), call("work", key=deferred, then="defer")]
    stack.run(calls, "Working.", conversation_id=where, detach_after=0)
    with Terminal(stack, "chat", "-c", where) as terminal:
        terminal.answer(
            "›",
            stack.model.script(
                call("gated", key=unique()),
                call("work", key=where, hold=True),
                "Blue it is.",
                "Counted.",
                "Filmed.",
            )
            + "\n",
        )
        terminal.answer("[l]ater:", "y\n")
        terminal.answer("→ work", "The blue one.\n")
        until(lambda: "input.steered" in [e.event for e in client.conversation_events(where, timeout=0)])
        stack.open_gate(where)
        terminal.expect("The model has the new message.")
        terminal.expect("Blue it is.")
        stack.open_gate(key)
        terminal.expect("Counted.")
        client.submit_result(
            next(client.tool_calls(job=next(client.jobs(conversation_id=where, order="asc")), name="work")),
            "film.mp4",
        )
        terminal.expect("Filmed.")
        terminal.answer("›", stack.model.script(call("count", key=deferred + "2"), "Never.") + "\n")
        terminal.expect("row 5000")
        terminal.interrupt()
        terminal.expect("cancelled")
        terminal.answer("›", "\x04")
        assert terminal.status() == 0 and "Working." not in terminal.text()


def test_control_codes_and_markup_do_nothing_to_the_terminal(stack, client):
    calls = [call("echo", value=HOSTILE), call(HOSTILE, **{HOSTILE: "\ud800"}), call("gated", key=HOSTILE)]
    prompt = stack.model.script(Turn(text=HOSTILE, calls=calls), HOSTILE, prompt=HOSTILE)
    with Terminal(stack, "run", prompt, "-c", conversation := unique(), "--user", HOSTILE) as terminal:
        terminal.answer("[l]ater:", "y\n")
        assert terminal.status() == 0
        screens = [terminal.raw()]
    [job] = client.jobs(conversation_id=conversation)
    for view in (["jobs", "-c", conversation], ["jobs", job.id], ["calls", job.tool_calls[1].id]):
        with Terminal(stack, *view) as terminal:
            assert terminal.status() == 0
            screens.append(terminal.raw())
    for screen in screens:
        assert DEFUSED in screen
        assert not any(active in screen for active in ("\x1b]", "\x07", "\x9b", "\u202e"))


def test_a_trace_without_a_terminal_is_plain_lines(stack, client, capsys, monkeypatch):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    job = show_trace(
        client, client.submit(stack.model.script(call("add", a=1, b=2), "It is 3."), stream=True)
    )
    lines = capsys.readouterr().out.splitlines()
    assert job.status == "completed" and lines[0] == "→ add(a=1, b=2)" and lines.count("It is 3.") == 1
