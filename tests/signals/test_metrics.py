import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import psycopg
import pytest

from tests.harness import unique, until
from tests.harness.services import program
from tests.signals.conftest import OTHER_KEY
from toolq import models
from toolq.testing import HttpError, Turn, call

DEPLOY = Path(__file__).parents[2] / "deploy"
CLIENT_TOOL = {"type": "function", "function": {"name": "clients_own", "parameters": {"type": "object"}}}


def growth(before, after, endings=("_total", "_count")):
    """How the counters changed. Labels are in alphabetical order, so an outcome comes before its tool."""
    changes = {key: value - before.get(key, 0) for key, value in after.items() if key[0].endswith(endings)}
    return {key: change for key, change in changes.items() if change}


def test_both_orchestrators_count_a_known_run_exactly_even_after_it_is_deleted(watched):
    before, key = watched.scrape(), unique()
    first = [
        call("add", a=1, b=2),
        call("add", a="one"),
        call("made_up_by_the_model"),
        call("work", key=unique(), then="raise,ok"),
        call("work", key=unique(), then="refuse"),
    ]
    jobs = [
        watched.run(Turn(calls=first, failures=[HttpError(500)]), *[call("cached", key=key)] * 2, "Done."),
        watched.run(HttpError(400)),
        watched.run(call("clients_own"), "Done.", tools=[CLIENT_TOOL]),
    ]
    watched.post(f"/v1/tool-calls/{jobs[2]['tool_calls'][0]['id']}/result", result=1)
    assert [watched.wait(job)["status"] for job in jobs] == ["completed", "failed", "completed"]
    for job in jobs:
        assert watched.api.delete(f"/v1/conversations/{job['conversation_id']}").is_success

    after = watched.scrape()
    assert growth(before, after) == {
        ("jobs_total", "completed"): 2,
        ("jobs_total", "model_error"): 1,
        ("job_duration_seconds_count",): 3,
        ("model_requests_total", "completed"): 6,
        ("model_requests_total", "model_error"): 2,
        ("model_request_duration_seconds_count",): 8,
        ("provider_requests_total", "answered", "(default)"): 6,
        ("provider_requests_total", "failed", "(default)"): 1,  # a 400 is the request's fault
        ("tokens_total", "input"): 600,
        ("tokens_total", "output"): 60,
        ("calls_total", "completed", "add"): 1,
        ("calls_total", "invalid_arguments", "add"): 1,
        ("calls_total", "unknown_tool", "(other)"): 1,
        ("calls_total", "completed", "(other)"): 1,
        ("calls_total", "completed", "cached"): 2,
        ("calls_total", "completed", "work"): 1,
        ("calls_total", "tool_error", "work"): 1,
        ("cache_hits_total", "cached"): 1,
        ("attempts_total", "completed", "add"): 1,
        ("attempts_total", "completed", "cached"): 1,
        ("attempts_total", "completed", "work"): 1,
        ("attempts_total", "tool_failed", "work"): 1,
        ("attempts_total", "tool_error", "work"): 1,
        **{
            (f"attempt_{what}_seconds_count", tool): count
            for what in ("duration", "wait")
            for tool, count in (("add", 1), ("cached", 1), ("work", 3))
        },
    }
    assert after.keys() == before.keys()
    assert not growth(after, watched.scrape(watched.second_port), ("_total", "_bucket"))


def test_scrapes_that_race_with_each_other_and_with_jobs_never_count_back_or_twice(watched):
    before, series = watched.scrape(), ("attempts_total", "completed", "add")
    jobs = [watched.submit([call("add", a=n, b=b) for b in range(4)], "Done.") for n in range(10)]

    def follow(port):
        seen = [before[series]]
        until(lambda: seen.append(watched.scrape(port)[series]) or seen[-1] >= before[series] + 40)
        return seen

    with ThreadPoolExecutor() as threads:
        for seen in threads.map(follow, (watched.port, watched.second_port)):
            assert seen == sorted(seen)
    assert {watched.wait(job)["status"] for job in jobs} == {"completed"}
    counted = growth(before, watched.scrape())
    assert (counted[series], counted["jobs_total", "completed"]) == (40, 10)


def test_the_sweeper_adds_facts_up_and_a_scrape_counts_those_that_another_process_holds(traced):
    before, series = traced.scrape(), ("jobs_total", "completed")
    with psycopg.connect(traced.env["TOOLQ_DATABASE_URL"]) as database:

        def hold_a_jobs_fact():
            traced.run("Done.")
            done.append(True)
            return database.execute("SELECT id FROM toolq_facts FOR UPDATE").fetchall()

        done = []
        until(hold_a_jobs_fact)
        assert growth(before, traced.scrape())[series] == len(done)
        database.rollback()
        until(lambda: not database.execute("SELECT id FROM toolq_facts").fetchall())
    assert growth(before, traced.scrape())[series] == len(done)


def test_calls_that_a_worker_could_take_are_told_from_those_that_are_held(watched, request):
    before, key = watched.scrape(), unique()
    request.addfinalizer(lambda: watched.open_gate(key))
    waiting = watched.run([call("gated", key=unique()), call("patient", key=unique(), then="raise")], "Done.")
    until(lambda: watched.scrape()["held_calls", "backoff", "patient"])
    limited = watched.submit([call("narrow", key=key, hold=True, text=str(n)) for n in range(3)], "Done.")
    watched.started(key, 2)
    crowding = watched.submit([call("work", key=key, hold=True, text=str(n)) for n in range(5)], "Done.")
    watched.started(key, 4)

    now = watched.scrape()
    gauges = ("queue_depth", "held_calls", "running_attempts", "open_jobs", "ready_jobs", "processes")
    assert {key: value for key, value in now.items() if key[0] in gauges and value} == {
        ("queue_depth", "work"): 3,
        ("held_calls", "approval", "gated"): 1,
        ("held_calls", "backoff", "patient"): 1,
        ("held_calls", "limit", "narrow"): 1,
        ("running_attempts", "narrow"): 2,
        ("running_attempts", "work"): 2,
        ("open_jobs", "in_progress"): 2,
        ("open_jobs", "requires_action"): 1,
        ("processes", "loop"): 2,
        ("processes", "worker"): 2,
    }
    assert 0 < now["queue_oldest_wait_seconds", "work"] < 120
    assert now["queue_oldest_wait_seconds", "narrow"] == now["queue_depth", "add"] == 0
    assert now["workers", "work"] == 2

    watched.post(f"/v1/jobs/{waiting['id']}/cancel")
    watched.open_gate(key)
    assert watched.wait(limited)["status"] == watched.wait(crowding)["status"] == "completed"
    counted = growth(before, watched.scrape())
    assert counted["jobs_total", "cancelled"] == counted["calls_total", "cancelled", "gated"] == 1


def test_an_unknown_outcome_is_counted_once_and_shown_until_it_is_settled(watched):
    before = watched.scrape()
    [charge] = watched.run(call("charge", key=unique(), then="raise"), "Done.")["tool_calls"]
    assert growth(before, watched.scrape(), "unresolved_calls") == {("unresolved_calls", "charge"): 1}

    watched.post(f"/v1/tool-calls/{charge['id']}/resolve", result="paid")
    after = watched.scrape()
    assert after["unresolved_calls", "charge"] == before["unresolved_calls", "charge"]
    calls = {key: count for key, count in growth(before, after).items() if key[0] == "calls_total"}
    assert calls == {("calls_total", "outcome_unknown", "charge"): 1}


def test_a_tenant_sees_its_own_attempts_by_the_minute(watched):
    job = watched.run(call("persist", key=unique(), seconds=0.05, then="raise,raise,ok"), "Done.")
    attempts = models.Job(**job).tool_calls[0].attempts
    seconds = [(attempt.finished_at - attempt.started_at).total_seconds() for attempt in attempts]

    page = watched.get("/v1/tools/stats")
    [minutes] = [
        tool.minutes for tool in models.Page[models.ToolStats](**page).data if tool.name == "persist"
    ]
    assert [minute.at for minute in minutes] == sorted({start_of_minute(a.finished_at) for a in attempts})
    assert (sum(m.attempts for m in minutes), sum(m.errors for m in minutes)) == (3, 2)
    assert max(m.max_seconds for m in minutes) == pytest.approx(max(seconds), abs=0.01)
    assert sum(m.mean_seconds * m.attempts for m in minutes) == pytest.approx(sum(seconds), abs=0.01)
    assert watched.scrape()["attempt_duration_seconds_sum", "persist"] == pytest.approx(
        sum(seconds), abs=0.01
    )

    others = watched.api.get("/v1/tools/stats", headers={"authorization": f"Bearer {OTHER_KEY}"})
    assert others.json() == {"data": [], "next": None}
    for bad in ("0", "1441", "soon"):
        assert "minutes" in watched.api.get(f"/v1/tools/stats?minutes={bad}").json()["error"]["message"]


def start_of_minute(moment: datetime):
    return moment.replace(second=0, microsecond=0)


def test_with_several_tenants_a_scrape_needs_operate_and_names_no_tenant(traced):
    traced.run(call("add", a=1, b=2), "Done.")
    assert traced.api.get("/metrics", headers={"authorization": "Bearer wrong"}).status_code == 401
    assert traced.api.get("/metrics", headers={"authorization": f"Bearer {OTHER_KEY}"}).status_code == 403
    reply = traced.api.get("/metrics")
    assert reply.status_code == 200
    assert "acme" not in reply.text


def test_with_no_keys_a_scrape_is_for_this_machine_only(sqlite_stack):
    assert sqlite_stack.api.get("/metrics").status_code == 200
    assert sqlite_stack.api.get("/metrics", headers={"host": "shop.example"}).status_code == 403


def promtool(*arguments, given=""):
    command = [program("promtool"), *arguments]
    done = subprocess.run(command, cwd=DEPLOY, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_accepts_a_scrape(traced):
    promtool("check", "metrics", given=traced.api.get("/metrics").text)


def test_the_alerts_fire_when_they_should():
    promtool("check", "rules", "alerts.yml")
    promtool("test", "rules", "alerts.test.yml")


def test_the_alerts_and_the_manual_name_the_metrics_that_exist(traced):
    def named(text):
        return {re.sub("_(bucket|sum|count)$", "", name) for name in re.findall(r"\btoolq_[a-z_]+", text)}

    served = named(traced.api.get("/metrics").text)
    assert named((DEPLOY / "alerts.yml").read_text()) <= served
    assert named((DEPLOY.parent / "docs/monitoring.md").read_text()) == served
