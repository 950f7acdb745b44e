"""The rules of a tree, on the real loop and store in this process."""

import json
import time
from dataclasses import dataclass, replace

from toolq import Agent, ToolError, tool
from toolq.store.engine.work import Work
from toolq.store.work_handlers import WORK_HANDLERS
from toolq.testing import RESULTS, HttpError, call, delegate, run_inline

STEP_TOKENS = 110
notes = []


@tool(repeatable=True)
def note(text: str) -> str:
    notes.append(text)
    return text


@tool(approval=True)
def refund() -> str:
    return "paid"


@tool(backoff=600)
def stall() -> None:
    raise ToolError("Busy.", retry=True)


@dataclass
class Count:
    heads: int


counter = Agent("counter", output_type=Count)
frugal = Agent("frugal", tools=[note], max_total_tokens=2 * STEP_TOKENS)
clerk = Agent("clerk", tools=[note, refund, stall, "clerk"], timeout=100)
front = Agent("front", tools=[clerk, counter, frugal])


def outcomes(job):
    return [each.error.code if each.error else each.result for each in job.tool_calls]


def test_a_call_has_its_childs_answer_or_its_code_and_the_job_its_tokens():
    children = [
        delegate(clerk, call("note", text="a"), "Noted."),
        delegate(counter, '{"heads": 4}'),
        delegate(clerk, HttpError(400)),
        call("clerk", task="No input."),
    ]
    job = run_inline(front, children)
    assert outcomes(job) == ["Noted.", {"heads": 4}, "model_error", "invalid_arguments"]
    assert (job.status, job.steps, job.usage.total_tokens) == ("completed", 2, 5 * STEP_TOKENS)


def test_an_agents_answer_is_of_its_output_type():
    assert run_inline(counter, '{"heads": 4}').parsed == Count(4)


def test_the_fourth_level_is_too_deep():
    turn = delegate(clerk, "Never asked.")
    for _ in range(3):
        turn = delegate(clerk, turn, lambda results: results[0], "")
    [result] = outcomes(run_inline(front, turn))
    assert json.loads(result)["error"] == "too_deep"


def test_siblings_share_their_parents_budget():
    spenders = [delegate(clerk, *[call("note", text="spend")] * 20) for _ in range(4)]
    job = run_inline(front, spenders, max_total_tokens=10 * STEP_TOKENS)
    assert job.error.code == "token_budget" and all(each.finished_at for each in job.tool_calls)
    assert 10 <= job.usage.total_tokens / STEP_TOKENS <= 10 + len(spenders)


def test_a_child_runs_no_call_past_the_trees_budget():
    notes.clear()
    child = delegate(clerk, call("note", text="within"), call("note", text="past"))
    job = run_inline(front, child, max_total_tokens=3 * STEP_TOKENS)
    assert (job.error.code, notes) == ("token_budget", ["within"])


def test_a_childs_own_budget_fails_only_its_call():
    job = run_inline(front, delegate(frugal, *[call("note", text="spend")] * 5))
    assert (job.status, outcomes(job)) == ("completed", ["token_budget"])


def test_a_budget_ends_a_job_that_requires_action():
    children = [delegate(clerk, call("refund")), delegate(clerk, *[call("note", text="spend")] * 20)]
    job = run_inline(front, children, max_total_tokens=4 * STEP_TOKENS)
    assert job.error.code == "token_budget"


def test_an_approval_deep_down_comes_up():
    deep = delegate(clerk, delegate(clerk, call("refund"), RESULTS, ""), RESULTS, "")
    waiting = run_inline(front, deep)
    assert (waiting.status, waiting.waiting.reason) == ("requires_action", "approval")
    assert "paid" in outcomes(run_inline(front, deep, approve=True))[0]


def test_an_approval_deep_down_detaches_the_top_call_at_once():
    job = run_inline(front, delegate(clerk, delegate(clerk, call("refund"))), RESULTS, "", detach_after=600)
    assert job.status == "completed" and job.tool_calls[0].detached
    assert "sent for review" in job.output


def test_a_child_has_its_own_timeout():
    assert outcomes(run_inline(front, delegate(clerk, call("stall")))) == ["timeout"]


def test_an_inline_run_waits_for_a_failed_childs_slow_report_to_its_parent(monkeypatch):
    handler = WORK_HANDLERS[Work.HEAR_FROM_CHILD]

    def slowly(tx, call_id):
        time.sleep(0.3)  # the loop hears meanwhile that the child has ended
        return handler.transition(tx, call_id)

    monkeypatch.setitem(WORK_HANDLERS, Work.HEAR_FROM_CHILD, replace(handler, transition=slowly))
    job = run_inline(front, delegate(clerk, HttpError(400)))
    assert (job.status, job.tool_calls[0].status) == ("completed", "failed")
