"""`run_inline`, without Django. tests/django has it with."""

import asyncio
import os
import socket
import subprocess
import threading
from contextvars import ContextVar

import pytest

from toolq import ApiError, ToolContext, ToolError, tool
from toolq.testing import RESULTS, Disconnect, HttpError, Turn, call, run_inline

colour = ContextVar("colour", default="none")


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool
def where() -> list:
    """The thread and the context that it runs in."""
    return [threading.get_ident(), colour.get()]


@tool
async def where_async() -> list:
    """The same, with its event loop."""
    await asyncio.sleep(0)
    return [threading.get_ident(), colour.get(), id(asyncio.get_running_loop())]


def results(job):
    return [each.result for each in job.tool_calls]


def test_a_job_needs_no_process_port_or_setting_and_leaves_no_thread(monkeypatch):
    run_inline([add])  # libraries may do as they like while they are imported
    for owner, name in (
        (socket.socket, "bind"),
        (socket.socket, "connect"),
        (subprocess, "Popen"),
        (os, "fork"),
    ):
        monkeypatch.setattr(owner, name, lambda *_, name=name, **__: pytest.fail(f"{name} was called"))
    for name in ("TOOLQ_DATABASE_URL", "TOOLQ_API_KEYS", "TOOLQ_URL", "TOOLQ_MAX_TOOLS"):
        monkeypatch.setenv(name, "nonsense")
    threads = set(threading.enumerate())

    job = run_inline(
        [add], call("add", a="one", b=2), [call("add", a=1, b=2), call("add", a=3, b=4)], RESULTS, ""
    )

    assert job.tool_calls[0].error.code == "invalid_arguments" and results(job)[1:] == [3, 7]
    assert job.status == "completed" and job.output.endswith('"3", "7"]')
    assert set(threading.enumerate()) <= threads


def test_tools_run_in_the_callers_thread_and_context_on_a_loop_that_lasts():
    token = colour.set("red")
    jobs = [run_inline([where, where_async], [call("where"), call("where_async")]) for _ in range(2)]
    colour.reset(token)
    plain, coroutine = results(jobs[0])
    assert plain == coroutine[:2] == [threading.get_ident(), "red"]
    assert results(jobs[1]) == [plain, coroutine]


def test_it_works_inside_a_running_event_loop():
    async def test():
        colour.set("green")
        return run_inline([where, where_async], [call("where"), call("where_async")])

    plain, coroutine = results(asyncio.run(test()))
    assert plain == [threading.get_ident(), "green"] and coroutine[1] == "green"


def test_backoffs_rate_limits_and_a_slow_model_pass_on_the_stores_clock():
    @tool(backoff=3000, retries=1)
    def flaky(ctx: ToolContext) -> int:
        """Fails at first."""
        if ctx.attempt == 1:
            raise ConnectionError
        return ctx.attempt

    @tool(rate_limit="1/h")
    def metered(n: int) -> int:
        """Once an hour."""
        return n

    slow = Turn(text="Late.", delay=3600, failures=[HttpError(500), Disconnect(), Turn(text="La", cut=True)])
    asked = [call("flaky"), call("metered", n=1), call("metered", n=2), call("metered", n=3)]
    job = run_inline([flaky, metered], asked, lambda _: slow, "Unused.", timeout=86400)

    assert (job.output, results(job)) == ("Late.", [2, 1, 2, 3])
    starts = sorted(each.attempts[0].started_at for each in job.tool_calls[1:])
    assert (starts[2] - starts[0]).total_seconds() >= 7200


def test_a_failing_model_is_asked_seven_times():
    jobs = [run_inline([], Turn(text="Back.", failures=[HttpError(500)] * times)) for times in (6, 7)]
    assert [job.status for job in jobs] == ["completed", "failed"]


def test_a_job_still_times_out_by_that_clock():
    @tool(backoff=600)
    def down() -> None:
        """Always fails."""
        raise ConnectionError

    assert run_inline([down], call("down"), timeout=60).error.code == "timeout"


@pytest.mark.parametrize(
    ("approve", "status", "call_status"),
    [
        (None, "requires_action", "awaiting_approval"),
        (True, "completed", "completed"),
        (False, "completed", "failed"),
    ],
)
def test_approve_decides_every_approval(approve, status, call_status):
    ran = []

    @tool(approval=True)
    def note(n: int) -> None:
        """Note a number."""
        ran.append(n)

    job = run_inline([note], [call("note", n=1), call("note", n=2)], approve=approve)
    assert (job.status, {each.status for each in job.tool_calls}) == (status, {call_status})
    assert sorted(ran) == ([1, 2] if approve else [])


def test_a_hold_lasts_for_one_run():
    paid = []

    @tool(at_most_once=True, once_per=["order"])
    def pay(order: int, amount: int) -> None:
        """Pay for an order."""
        paid.append(amount)

    for _ in range(2):
        job = run_inline([pay], call("pay", order=1, amount=5), call("pay", order=1, amount=6))
        assert job.tool_calls[1].error.code == "duplicate_call"
    assert paid == [5, 5]


def test_the_jobs_fields_apply_and_a_wrong_one_is_refused_as_the_api_does():
    schema = {"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]}
    assert run_inline([], "Three.", '{"sum": 3}', output_schema=schema, stream=True).parsed == {"sum": 3}
    assert run_inline([add], HttpError(401)).error.code == "model_error"
    with pytest.raises(ApiError, match="max_steps"):
        run_inline([add], max_steps=0)


def test_a_tests_own_failure_is_raised_and_not_retried():
    @tool
    def unexpected() -> None:
        """Stands for a fake that must not be called."""
        pytest.fail("It was called.")

    @tool
    def refuse() -> None:
        """Always refuses."""
        raise ToolError("No.")

    def inspect_results(told):
        assert told == ["yes"], "Not what was expected."

    with pytest.raises(pytest.fail.Exception, match="It was called"):
        run_inline([unexpected], call("unexpected"))
    with pytest.raises(AssertionError, match="Not what was expected"):
        run_inline([refuse], call("refuse"), inspect_results)


@pytest.mark.parametrize(("tools", "advice"), [(add, "a list"), ("shop.tools", "a list"), ([len], "@tool")])
def test_it_asks_for_a_list_of_tools(tools, advice):
    with pytest.raises(TypeError, match=advice):
        run_inline(tools)
