"""Workers that die, freeze or only seem to."""

import signal

import pytest

from tests.faults.deployment import LEASE, attempt_errors, exit_status, fork_server_of, frozen
from tests.harness import alive, error_codes, told, unique, until
from toolq.testing import RESULTS, call

WORKERS = 2
LATE = "had already been closed"


@pytest.mark.parametrize("part", ["whole", "main"])
def test_a_killed_workers_call_runs_elsewhere_and_nothing_of_the_worker_is_left(site, part):
    job, key, process = site.hold()
    victim = site.worker_of(process.pid)
    family = victim.children(recursive=True)
    {"whole": victim.destroy, "main": victim.kill}[part]()

    assert site.worker_of(site.started(key, times=2)["pid"]) is not victim
    assert exit_status(victim) != 0
    until(lambda: not any(alive(member.pid) for member in family))
    job = site.finish(job, key)
    assert told(job) == [f"{key}:2"]
    assert attempt_errors(job) == ["worker_lost", None]
    assert len({start["idempotency_key"] for start in site.ledger(key)}) == 1


def test_a_worker_whose_fork_server_is_killed_finishes_its_calls_and_exits(site):
    job, key, process = site.hold("charge")
    victim = site.worker_of(process.pid)
    family = victim.children(recursive=True)
    fork_server_of(victim).kill()
    site.await_workers(1)
    assert told(site.finish(job, key)) == [f"{key}:1"]
    assert exit_status(victim) == 1
    until(lambda: not any(alive(member.pid) for member in family))


def test_a_dead_worker_gives_back_its_share_of_max_concurrency(site):
    (first, first_key, one), (second, second_key, other) = site.hold("narrow"), site.hold("narrow")
    third = site.submit(call("narrow", key=unique()), RESULTS)
    until(lambda: (site.job(third)["waiting"] or {}).get("reason") == "limit")
    for worker in {site.worker_of(one.pid), site.worker_of(other.pid)}:
        worker.destroy()
    site.start_worker()

    site.started(first_key, times=2)
    site.started(second_key, times=2)
    assert site.job(third)["tool_calls"][0]["attempts"] == []
    assert told(site.finish(first, first_key)) == [f"{first_key}:2"]
    assert site.wait(third)["status"] == site.finish(second, second_key)["status"] == "completed"


def test_a_frozen_workers_call_runs_elsewhere_and_the_worker_serves_again_when_it_wakes(site):
    job, key, process = site.hold()
    sleeper = site.worker_of(process.pid)
    sleeper.signal_all(signal.SIGSTOP)
    site.started(key, times=2)
    job = site.finish(job, key)
    assert told(job) == [f"{key}:2"]

    sleeper.signal_all(signal.SIGCONT)
    site.await_workers(2)
    [other] = set(site.workers) - {sleeper}
    other.terminate()
    exit_status(other)
    assert site.works()
    assert site.job(job) == job


def test_a_frozen_at_most_once_call_is_unknown_until_its_late_result_settles_it(site):
    job, key, process = site.hold("charge")
    sleeper = site.worker_of(process.pid)
    sleeper.signal_all(signal.SIGSTOP)
    job = site.wait(job)
    assert error_codes(job) == ["outcome_unknown"]
    history = site.messages(job)

    site.open_gate(key)
    sleeper.signal_all(signal.SIGCONT)
    until(lambda: site.job(job)["tool_calls"][0]["result"] == f"{key}:1")
    assert (site.job(job)["output"], site.messages(job)) == (job["output"], history)
    assert len(site.ledger(key)) == len(site.ledger(key, "end")) == 1


def test_a_late_result_does_not_close_the_attempt_that_took_over(site):
    job, key, process = site.hold(then="ok,hog")
    sleeper = site.worker_of(process.pid)
    late_before = sleeper.log().count(LATE)
    # The main process is frozen until the old attempt has ended, as it would otherwise kill it.
    with frozen(sleeper):
        site.started(key, times=2)
        site.open_gate(key)
        until(lambda: site.ledger(key, "end"))
    until(lambda: sleeper.log().count(LATE) > late_before)
    [taken_over] = site.job(job)["tool_calls"]
    assert (taken_over["status"], taken_over["result"]) == ("in_progress", None)


def test_a_worker_whose_main_process_is_frozen_starts_no_call_that_it_could_not_keep(site):
    sleeper, healthy = site.workers
    keys = [unique() for _ in range(4)]
    with frozen(sleeper):
        until(lambda: sleeper.pid not in site.registered())
        job = site.submit([call("charge", key=key, hold=True) for key in keys], RESULTS)
        assert {site.worker_of(site.started(key)["pid"]) for key in keys} == {healthy}
    for key in keys:
        site.open_gate(key)
    assert told(site.wait(job)) == [f"{key}:1" for key in keys]


def test_a_worker_whose_fork_server_is_frozen_goes_on_with_the_processes_that_it_has(site):
    job, key, process = site.hold("charge")
    with frozen(*map(fork_server_of, site.workers)):
        assert site.works()
        assert told(site.finish(job, key)) == [f"{key}:1"]
    assert alive(process.pid)


def test_a_frozen_tool_process_loses_its_call_after_a_lease_and_not_after_its_timeout(site):
    job, key, process = site.hold()
    process.suspend()
    site.started(key, times=2)
    assert attempt_errors(site.finish(job, key)) == ["worker_lost", None]
    assert not alive(process.pid)


def test_a_killed_at_most_once_call_is_not_started_again_and_keeps_its_effect(site):
    key = unique()
    job = site.run(call("refund", key=key, hold=True), RESULTS)
    site.post(f"/v1/tool-calls/{job['tool_calls'][0]['id']}/approve")
    site.worker_of(site.started(key)["pid"]).destroy()
    assert error_codes(site.wait(job)) == ["outcome_unknown"]
    assert error_codes(site.run(call("refund", key=key, hold=True), RESULTS)) == ["outcome_unknown"]
    assert len(site.ledger(key)) == 1


def test_slow_work_and_a_tool_that_holds_the_gil_are_not_taken_for_dead(site):
    slow, greedy, seconds = unique(), unique(), 2 * LEASE + 1
    calls = [call("work", key=slow, seconds=seconds), call("hold_the_gil", key=greedy, seconds=seconds)]
    assert told(site.run(calls, RESULTS)) == [f"{slow}:1", f"{greedy}:1"]


def test_a_tool_that_kills_its_process_uses_up_its_attempts_and_harms_no_neighbour(site):
    neighbour, key, process = site.hold("charge")
    [other] = set(site.workers) - {site.worker_of(process.pid)}
    other.terminate()
    exit_status(other)
    job = site.run(call("work", key=unique(), then="exit"), RESULTS)
    assert error_codes(job) == ["worker_lost"]
    assert attempt_errors(job) == ["worker_lost"] * 3
    assert told(site.finish(neighbour, key)) == [f"{key}:1"]
