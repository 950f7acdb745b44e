"""Workers that are stopped, replaced, or missing."""

import base64
import json
import signal
from contextlib import closing

import psycopg
import pytest
import redis

from tests.faults.deployment import TOOLS, attempt_errors, exit_status, history_is_whole
from tests.harness import alive, error_codes, told, unique, until
from toolq.testing import RESULTS, call

WORKERS = 0
SETTINGS = {"TOOLQ_UNAVAILABLE_SECONDS": 2}


@pytest.fixture
def site(site):
    """With an unknown outcome left over, a worker with other tools would be paused as a possible rename."""
    for unknown in site.get("/v1/tool-calls", resolvable=True)["data"]:
        site.post(f"/v1/tool-calls/{unknown['id']}/resolve", result="Done.")
    return site


def serving(site, *arguments, count=1, **env):
    worker = site.start_worker(*arguments, **env)
    until(lambda: site.assert_running(worker) and worker.pid in site.registered())
    site.await_workers(count)
    return worker


def stop(*workers):
    for worker in workers:
        worker.terminate()
    assert [exit_status(worker) for worker in workers] == [0] * len(workers)


@pytest.mark.parametrize("receivers", ["main process", "every process"])
def test_sigterm_lets_a_running_call_end_and_takes_no_new_one(site, receivers):
    leaving = serving(site)
    running, key, _ = site.hold("charge")
    # systemd and Heroku signal every process of a service.
    (leaving.send_signal if receivers == "main process" else leaving.signal_all)(signal.SIGTERM)
    site.await_workers(0)
    site.outlast_a_lease(1.5)
    later = site.submit(call("charge", key=(later_key := unique())), RESULTS)
    until(lambda: site.job(later)["tool_calls"])

    assert told(site.finish(running, key)) == [f"{key}:1"]
    assert exit_status(leaving) == 0
    assert leaving.pid not in site.registered()
    assert site.ledger(later_key) == []


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "frozen"])
def test_a_worker_drains_while_redis_is_away(site, number):
    leaving = serving(site)
    running, key, _ = site.hold("charge")
    site.redis.process.signal_all(number)
    leaving.terminate()
    site.await_workers(0)
    assert told(site.finish(running, key)) == [f"{key}:1"]
    assert exit_status(leaving) == 0


def test_a_worker_whose_time_to_stop_runs_out_kills_its_calls_and_hands_them_back(site):
    leaving = serving(site, TOOLQ_SHUTDOWN_SECONDS="0.5")
    (repeatable, key, process), (unrepeatable, _, _) = site.hold(), site.hold("charge")
    serving(site, count=2)
    stop(leaving)
    assert not alive(process.pid)
    assert attempt_errors(site.job(repeatable))[0] == "worker_lost"
    assert told(site.finish(repeatable, key)) == [f"{key}:2"]
    ended = site.wait(unrepeatable)
    assert error_codes(ended) == ["outcome_unknown"]
    # Later tests serve the same function under other names, which would be paused while this is unsettled.
    site.post(f"/v1/tool-calls/{ended['tool_calls'][0]['id']}/resolve", result="charged")


def test_with_two_versions_live_the_newer_is_offered_with_the_safeguards_of_both(site):
    old = serving(site, TOOLS, VERSION="old")
    new = serving(site, TOOLS, count=2, VERSION="new")

    def offered():
        [request] = site.requests(site.run("Done.", tools=["described"]))
        return request.body["tools"][0]["function"]["description"]

    assert offered() == "The new wording."
    for name in ("loosened", "tightened"):
        assert site.run(call(name), RESULTS)["status"] == "requires_action"
    for name in ("once_in_old", "once_in_new"):
        assert error_codes(site.run(call(name, key=(key := unique()), then="raise,ok"), RESULTS)) == [
            "outcome_unknown"
        ]
        assert len(site.ledger(key)) == 1

    stop(new)
    site.workers.remove(new)
    site.await_workers(1)
    assert offered() == "The old wording."
    assert told(site.run(call("tightened"), RESULTS)) == ["old"]
    stop(old)


def test_a_call_queued_before_a_deploy_gets_the_new_versions_safeguards(site):
    old = serving(site, TOOLS, VERSION="old")
    gate = unique()
    site.submit([call("rare", key=gate, hold=True, text=str(n)) for n in range(4)], RESULTS)
    site.started(gate, times=4)
    job = site.submit([call("tightened"), call("once_in_new", key=unique(), then="raise,ok")], RESULTS)
    until(lambda: site.job(job)["tool_calls"])
    serving(site, TOOLS, count=2, VERSION="new")

    job = site.wait(job)
    assert (job["tool_calls"][0]["status"], job["tool_calls"][0]["attempts"]) == ("awaiting_approval", [])
    site.post(f"/v1/tool-calls/{job['tool_calls'][0]['id']}/approve")
    approved, unrepeated = told(site.wait(job))
    assert (approved, json.loads(unrepeated)["error"]) == ("new", "outcome_unknown")
    site.open_gate(gate)
    stop(old)


def test_a_workers_first_claim_meets_the_holds_of_the_tools_that_share_its_effect(deploy, postgres):
    stack = deploy(url := postgres.new_database(), workers=0)
    old = stack.start_worker(TOOLS, PYTHONPATH=TOOLS.parents[2])
    stack.await_workers(1)
    stack.run(call("by_card", key=(key := unique())), RESULTS)
    stop(old)
    job = stack.submit(call("by_voucher", key=key), RESULTS)
    until(lambda: stack.job(job)["tool_calls"])
    with psycopg.connect(url) as connection:
        connection.execute(
            "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS "
            "'BEGIN PERFORM pg_sleep(1); RETURN NEW; END';"
            "CREATE TRIGGER slow_beat BEFORE UPDATE ON toolq_processes "
            "FOR EACH ROW WHEN (NEW.role = 'worker') EXECUTE FUNCTION dawdle()"
        )
    stack.start_worker(TOOLS, PYTHONPATH=TOOLS.parents[2], VERSION="joined")
    assert (error_codes(stack.wait(job)), len(stack.ledger(key))) == (["duplicate_call"], 1)


def test_a_worker_that_cannot_publish_its_tools_yet_waits_and_can_be_stopped(site):
    with psycopg.connect(site.direct_url) as long_recount:
        long_recount.execute("LOCK toolq_tools IN SHARE MODE")
        impatient = f"{site.direct_url}{'&' if '?' in site.direct_url else '?'}application_name=starting"
        workers = [site.start_worker(TOOLQ_DATABASE_URL=impatient) for _ in range(2)]

        def have_been_refused():
            site.sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE application_name = 'starting' AND wait_event_type = 'Lock'"
            )
            return site.assert_running(*workers) and all("cannot reach" in each.log() for each in workers)

        until(have_been_refused)
        workers[1].terminate()
    assert exit_status(site.workers.pop()) == 0
    site.await_workers(1, "add")
    assert site.works()


def test_an_old_worker_starts_no_queued_call_that_a_new_one_would_have_approved(site):
    old = serving(site, TOOLS, VERSION="old")
    site.post("/v1/tools/tightened/pause")
    job = site.submit(call("tightened"), RESULTS)
    until(lambda: site.job(job)["tool_calls"])
    new = serving(site, TOOLS, count=2, VERSION="new")
    # The new worker is kept busy, so that the old one is the first to get the call.
    old.signal_all(signal.SIGSTOP)
    gate = unique()
    site.submit([call("rare", key=gate, hold=True, text=str(n)) for n in range(4)], RESULTS)
    site.started(gate, times=4)
    old.signal_all(signal.SIGCONT)
    site.outlast_a_lease(1)
    site.post("/v1/tools/tightened/resume")
    site.outlast_a_lease(1)
    site.open_gate(gate)

    [made] = site.wait(job)["tool_calls"]
    assert (made["status"], made["attempts"]) == ("awaiting_approval", [])
    stop(old, new)


def test_a_call_that_no_worker_serves_is_unavailable_but_one_behind_busy_workers_is_not(site):
    gone, staying = site.start_worker(TOOLS, "--only", "rare"), serving(site)
    site.await_workers(1, "rare")
    site.await_workers(1, "work")
    held = [site.hold() for _ in range(4)]
    behind = site.submit(call("add", a=1, b=2), RESULTS)
    gone.destroy()
    assert error_codes(site.run(call("rare", key=unique()), RESULTS)) == ["unavailable"]

    for job, key, _ in held:
        site.finish(job, key)
    assert told(site.wait(behind)) == ["3"]
    stop(staying)


def test_a_job_that_times_out_kills_its_tool_and_can_be_retried_from_its_last_step(site):
    worker = serving(site)
    assert site.works()
    done, stuck = unique(), unique()
    job = site.run(call("charge", key=done), call("work", key=stuck, hold=True), RESULTS, timeout=8)
    assert (job["status"], (job["error"] or {}).get("code")) == ("failed", "timeout"), json.dumps(job)
    until(lambda: not alive(site.started(stuck)["pid"]))
    assert history_is_whole(site.messages(job))

    site.post(f"/v1/jobs/{job['id']}/retry")
    first, second = told(site.wait(job))
    assert (first, json.loads(second)["error"]) == (f"{done}:1", "cancelled")
    assert site.steps_asked(job) == [1, 1, 1]
    assert site.run("It goes on.", conversation_id=job["conversation_id"])["output"] == "It goes on."
    assert site.api.post(f"/v1/jobs/{job['id']}/retry").status_code == 409
    stop(worker)


def test_a_users_own_celery_app_keeps_its_broker_and_its_tasks(site):
    theirs = site.redis.url.removesuffix("0") + "1"
    worker = serving(site, TOOLS, CELERY_BROKER_URL=theirs)
    assert told(site.run(call("order", number=7), RESULTS)) == ["shop"]
    stop(worker)
    with closing(redis.Redis.from_url(theirs, protocol=2)) as broker:
        [message] = map(json.loads, broker.lrange("celery", 0, -1))
        assert not broker.keys("*tool*")
    assert message["headers"]["task"] == "shop.send_receipt"
    assert json.loads(base64.b64decode(message["body"]))[0] == [7]
