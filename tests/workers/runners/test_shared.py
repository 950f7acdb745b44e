import pytest

from tests.faults.deployment import attempt_errors
from tests.harness import alive, error_codes, told, unique, until
from toolq import tool
from toolq.testing import RESULTS, call


def hold(app, name, key, count):
    return app.submit([call(name, key=key, hold=True, text=str(n)) for n in range(count)], RESULTS)


def test_coroutines_and_threads_fill_one_process_and_the_rest_stay_in_the_queue(app):
    key = unique()
    jobs = [hold(app, "on_thread", key, 10)]
    app.started(key, times=10)
    jobs.append(hold(app, "on_loop", key, 15))
    app.started(key, times=20)
    until(lambda: app.redis.client.llen("tool.on_loop") == 5)
    assert len(app.ledger(key)) == 20 and len({start["pid"] for start in app.ledger(key)}) == 1
    assert told(app.run(call("has_loaded", module="sys"), RESULTS)) == ["true"]

    database_port = int(app.database_url.split(":")[-1].split("/")[0])
    family = [app.workers[0], *app.workers[0].children(recursive=True)]
    peers = [each.raddr.port for process in family for each in process.net_connections() if each.raddr]
    assert 1 <= peers.count(database_port) <= 4

    app.open_gate(key)
    assert [told(app.wait(job)) for job in jobs] == [[f"{key}:1"] * 10, [f"{key}:1"] * 15]


def test_full_isolated_slots_hold_up_no_shared_call(app):
    job = hold(app, "alone", key := unique(), 4)
    app.started(key, times=2)
    assert told(app.run(call("on_loop", key=(other := unique())), RESULTS)) == [f"{other}:1"]
    assert len(app.ledger(key)) == 2
    app.open_gate(key)
    assert told(app.wait(job)) == [f"{key}:1"] * 4


def test_a_timeout_cancels_a_coroutine_leaves_a_thread_and_spares_their_neighbour(app):
    neighbour = hold(app, "on_loop", key := unique(), 1)
    app.started(key)
    coroutine, thread = unique(), unique()
    calls = [call("hasty_loop", key=coroutine, hold=True), call("hasty_thread", key=thread, hold=True)]
    job = app.run(calls, RESULTS)
    assert error_codes(job) == ["timeout", "timeout"] and app.ledger(coroutine, "cancelled")

    app.open_gate(thread)
    until(lambda: app.ledger(thread, "end"))
    app.open_gate(key)
    assert attempt_errors(app.wait(neighbour)) == [None]
    assert app.job(job) == job


def test_a_jobs_cancel_reaches_its_coroutine(app):
    job = hold(app, "on_loop", key := unique(), 1)
    app.started(key)
    app.post(f"/v1/jobs/{job['id']}/cancel")
    assert until(lambda: app.ledger(key, "cancelled"))


def test_a_tool_that_blocks_the_loop_is_named_and_its_process_replaced(app):
    key = unique()
    neighbour, isolated = hold(app, "on_loop", key, 1), hold(app, "alone", key, 1)
    app.started(key, times=2)
    assert error_codes(app.run(call("block"), RESULTS)) == ["timeout"]
    assert "Tool block is blocking the event loop" in (app.folder / "app.log").read_text()

    app.started(key, times=3)
    app.open_gate(key)
    assert attempt_errors(app.wait(neighbour)) == ["worker_lost", None]
    assert attempt_errors(app.wait(isolated)) == [None]
    assert sorted(alive(start["pid"]) for start in app.ledger(key)) == [False, True, True]


def test_a_shared_tool_cannot_be_at_most_once():
    with pytest.raises(ValueError, match=r"at_most_once.*isolated=False"):
        tool(print, isolated=False, at_most_once=True)
