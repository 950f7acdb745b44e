"""A tool's `run_at`, with the time passing at once."""

from datetime import UTC, date, datetime, timedelta

import pytest

from toolq import ToolError, tool
from toolq.core.errors import SetupError
from toolq.testing import call, run_inline
from toolq.testing.inline.model import InlineModel


def in_days(days):
    return datetime.now(UTC) + timedelta(days=days)


@tool(run_at="at", read_only=True)
def remind(note: str, at: datetime | None = None) -> str:
    return note


def test_a_call_is_approved_now_and_checked_again_when_it_is_due():
    checks = []

    def may_pay():
        checks.append(1)
        if len(checks) == 3:
            raise ToolError("The invoice was withdrawn.", code="withdrawn")

    @tool(run_at="due", check=may_pay, approval=True, once_per=["invoice"])
    def pay(invoice: str, due: date) -> str:
        return "paid"

    due = in_days(30).date()
    job = run_inline([pay], call("pay", invoice="A", due=str(due)), approve=True, timeout=60)
    [made] = job.tool_calls
    assert (job.status, made.error.code, made.attempts) == ("completed", "withdrawn", [])
    assert made.decision.at < in_days(1) and made.finished_at.date() == due


@pytest.mark.parametrize("at", ["2031-01-01T09:00:00", in_days(400).isoformat(), "tomorrow"], ids=range(3))
def test_a_time_that_cannot_be_kept_is_refused_before_anyone_is_asked(at):
    [made] = run_inline(
        [tool(remind, run_at="at", approval=True)], call("remind", note="x", at=at)
    ).tool_calls
    assert made.error.code == "invalid_arguments" and "at: must be" in made.error.message


@pytest.mark.parametrize("at", [None, "2020-01-01T00:00:00+02:00"])
def test_with_no_time_or_a_past_one_it_runs_now(at):
    [made] = run_inline([remind], call("remind", note="x", at=at)).tool_calls
    assert made.result == "x" and "scheduled" not in [wait.reason for wait in made.waits]


def test_a_reminder_detaches_at_once_and_starts_a_job_at_its_time():
    at = in_days(7)
    job = run_inline([remind], call("remind", note="Chase it.", at=at.isoformat()), detach_after=3600)
    [made] = job.tool_calls
    assert job.finished_at < in_days(0.01) and made.finished_at >= at and made.followed_by


def test_a_jobs_own_time_passes_too():
    at = in_days(90)
    job = run_inline([], "Hello.", run_at=at, timeout=5)
    assert (job.output, job.run_at) == ("Hello.", at) and job.finished_at >= at


@pytest.mark.parametrize(("name", "fix"), [("when", "not one of its parameters"), ("note", "Annotate it")])
def test_run_at_must_name_a_time(name, fix):
    with pytest.raises(SetupError, match=fix):
        run_inline([tool(remind, run_at=name)])


def test_the_model_is_told_the_date_in_words_that_stay_the_same_from_step_to_step(monkeypatch):
    offered, ask = [], InlineModel.ask

    async def noting(self, request, on_text):
        offered.append({each["name"]: each["description"] for each in request.tools})
        return await ask(self, request, on_text)

    monkeypatch.setattr(InlineModel, "ask", noting)
    look = tool(lambda: "seen", name="look", description="Look.", read_only=True)
    to_noon = 86400 - in_days(0).timestamp() % 86400 + 43200
    job = run_inline([remind, look], call("look"), call("remind", note="x"), later_by=to_noon)
    today = f"Today is {job.created_at.astimezone(UTC):%A, %Y-%m-%d} (UTC)."
    assert [(each["remind"], each["look"]) for each in offered] == [(today, "Look.")] * 3
