"""What the application's own monitoring hears of its tools."""

import json

import pytest
from celery.events import EventReceiver

from tests.harness import error_codes, unique, until
from toolq.broker.celery_app import create_app
from toolq.testing import RESULTS, call

KINDS = ["alone", "on_thread", "on_loop"]


def heard(app, name, call_id):
    file = app.folder / name
    return (
        [json.loads(line) for line in file.read_text().splitlines() if call_id in line]
        if file.exists()
        else []
    )


@pytest.mark.parametrize("name", KINDS)
def test_a_bug_reaches_sentry_celery_and_the_applications_log_as_itself(app, name):
    job = app.run(call(name, key=(key := unique()), then="raise,ok"), RESULTS)
    call_id, words = job["tool_calls"][0]["id"], f"the upstream is down for {key}"

    [event], [failure] = heard(app, "sentry", call_id), heard(app, "task_failure", call_id)
    assert event["error"] == f"ConnectionError: {words}"
    assert event["tags"] == {"tool": name, "job_id": job["id"], "call_id": call_id}
    assert (failure["task"], failure["error"]) == (f"tool.{name}", f"ConnectionError({words!r})")
    assert "raise ConnectionError" in failure["trace"]
    written = (app.folder / "app.log").read_text().partition(f"{call_id}, in job {job['id']}")[2]
    assert "Traceback" in written and words in written


@pytest.mark.parametrize("name", ["blab", "shared_blab"])
def test_what_a_tool_prints_and_what_sentry_gets_are_redacted(app, name):
    job = app.run(call(name, key=(key := unique())), RESULTS)
    printed, structured, pieces = (line for line in app.workers[0].log().splitlines() if key in line)
    assert (printed, pieces) == (f"{key} printed *** https://bank.example/***", f"{key} pieces ***")
    assert json.loads(structured) == {"key": key, "url": "https://bank.example/***", "more": 1}
    [event] = heard(app, "sentry", job["tool_calls"][0]["id"])
    assert event["error"] == "ConnectionError: *** was refused at https://bank.example/***"
    assert "made-up-bank-key" not in str(event) and "made-up-bank-key"[::-1] not in str(event)


def test_output_that_bypasses_python_is_redacted_and_outlasts_a_kill(app):
    job = app.run(call("blab_past_python", key=(key := unique())), RESULTS)
    assert error_codes(job) == ["worker_lost"]
    until(lambda: f"{key} pieces *** and last words" in app.workers[0].log())
    written = app.workers[0].log()
    assert f"{key} program *** https://bank.example/***\n" in written
    assert json.dumps({key: "https://a.example/***"}) in written


@pytest.mark.parametrize("name", KINDS)
def test_a_tool_error_is_no_bug(app, name):
    job = app.run(call(name, key=unique(), then="refuse"), RESULTS)
    call_id = job["tool_calls"][0]["id"]
    assert error_codes(job) == ["not_found"]
    assert heard(app, "sentry", call_id) == heard(app, "task_failure", call_id) == []


def test_each_call_is_one_task_in_celerys_events_and_in_what_the_worker_says_is_active(app):
    key, events = unique(), []
    with create_app(app.redis.url) as celery, celery.connection_for_read() as connection:
        receiver = EventReceiver(connection, {"*": events.append}, app=celery)
        with receiver.consumer_context(wakeup=False) as (listening, _, _):

            def types_of(call_id):
                listening.drain_events(timeout=10)
                return [event["type"] for event in events if event.get("uuid", "").startswith(call_id)]

            until(lambda: types_of("") or events)
            job = app.submit(
                [call("on_loop", key=key, hold=True), call("alone", key=key, then="refuse")], RESULTS
            )
            app.started(key, times=2)
            inspect = celery.control.inspect(limit=1, timeout=10)
            until(
                lambda: (
                    [task["name"] for [*tasks] in inspect.active().values() for task in tasks]
                    == ["tool.on_loop"]
                )
            )
            app.open_gate(key)
            for done, end in zip(app.wait(job)["tool_calls"], ("task-succeeded", "task-failed"), strict=True):
                until(
                    lambda done=done, end=end: types_of(done["id"]) == ["task-received", "task-started", end]
                )
    assert "AttemptFailed('not_found')" in [event.get("exception") for event in events]
    assert key not in json.dumps(events)
