"""Redis dies, freezes, forgets, and holds what toolq did not put there."""

import base64
import json
import pickle
import signal
import time
from contextlib import closing
from pathlib import Path

from tests.faults.deployment import attempt_errors
from tests.harness import free_port, told, unique, until
from tests.harness.services import Redis
from toolq.broker.celery_app import create_app
from toolq.broker.messages import Delivery
from toolq.testing import RESULTS, call

QUEUE = "tool.work"
SLOTS = 4


def envelope(call_id, **changes):
    return Delivery(QUEUE, "work", call_id, time.time()).envelope() | changes


def encoded(body):
    return base64.b64encode(body).decode()


def backlog(site, count):
    """Calls that wait in Redis behind busy slots. Gives their jobs and keys, and the busy calls' gate."""
    gate, keys = unique(), [unique() for _ in range(count)]
    site.submit([call("charge", key=gate, hold=True, text=str(n)) for n in range(SLOTS)], RESULTS)
    site.started(gate, times=SLOTS)
    job = site.submit([call("work", key=key) for key in keys], RESULTS)
    # The worker may have asked for one more message before its last slot filled.
    until(lambda: site.redis.client.llen(QUEUE) >= count - 1)
    return job, keys, gate


def test_a_busy_worker_outlives_redis_and_jobs_are_accepted_while_it_is_dead(site):
    held = [site.hold("charge") for _ in range(SLOTS - 1)]
    keys = [unique() for _ in range(40)]
    flowing = site.submit([call("work", key=key, seconds=0.02) for key in keys], RESULTS)
    site.started(keys[0])
    site.redis.process.destroy()

    assert told(site.finish(*held[0][:2])) == [f"{held[0][1]}:1"]
    accepted = site.submit(call("add", a=1, b=2), RESULTS)
    until(lambda: site.get("/readyz")["broker"] == "away")
    site.redis.start()

    assert told(site.wait(accepted)) == ["3"]
    assert told(site.wait(flowing)) == [f"{key}:1" for key in keys]
    for job, key, _ in held[1:]:
        assert told(site.finish(job, key)) == [f"{key}:1"]
    site.assert_running(*site.workers)
    until(lambda: site.get("/readyz")["broker"] == "ok")


def test_a_frozen_redis_holds_up_no_request_and_costs_no_attempt(site):
    running, key, _ = site.hold("charge")
    site.redis.process.signal_all(signal.SIGSTOP)
    waiting = site.submit(call("charge", key=(later := unique())), RESULTS)
    assert site.run("No tool is needed.")["output"] == "No tool is needed."
    until(lambda: site.get("/readyz")["broker"] == "away")
    assert told(site.finish(running, key)) == [f"{key}:1"]

    site.redis.process.signal_all(signal.SIGCONT)
    assert told(site.wait(waiting)) == [f"{later}:1"]
    site.assert_running(*site.workers)


def test_a_worker_on_another_redis_server_does_not_count_until_it_reaches_this_one(site, tmp_path):
    def workers():
        return {tool["name"]: tool["workers"] for tool in site.get("/v1/tools")["data"]}.get("astray")

    (tmp_path / "astray.py").write_text("from toolq import tool\n@tool\ndef astray() -> None:\n    'Wait.'")
    with closing(Redis(tmp_path)) as other:
        stray = site.spawn("worker", tmp_path / "astray.py", "--concurrency", 1, TOOLQ_BROKER_URL=other.url)
        until(lambda: workers() == 0)
        job = site.submit(call("astray"), RESULTS)
        waiting = until(lambda: [each["waiting"] for each in site.job(job)["tool_calls"]])[0]
        assert waiting["reason"] == "no_worker" and "TOOLQ_BROKER_URL" in waiting["message"]
        assert "listen on another broker" in site.command("doctor").stdout
        assert site.orchestrators[-1].log().count(f"-{stray.pid}-") == 1
        site.works()

        [mark] = other.client.keys("tool.toolq.process.*")
        site.redis.client.set(mark, 1)
        until(lambda: workers() == 1)
        stray.destroy()
    site.post(f"/v1/jobs/{job['id']}/cancel")


def test_a_worker_outlives_a_failover(site):
    running, key, _ = site.hold("charge")
    site.redis.client.replicaof("127.0.0.1", free_port())
    try:
        until(lambda: "Connecting to the broker again" in site.workers[0].log().rpartition(" serves ")[2])
        site.redis.client.client_kill_filter(_type="normal", skipme=True)
        assert told(site.finish(running, key)) == [f"{key}:1"]
    finally:
        site.redis.client.replicaof("no", "one")
    assert site.works()
    site.assert_running(*site.workers)


def test_a_worker_that_connects_again_to_a_full_redis_works_off_its_queue(site):
    job, keys, gate = backlog(site, 20)
    site.redis.client.config_set("maxmemory", 1)
    try:
        site.redis.client.client_kill_filter(_type="pubsub")
        site.redis.client.client_kill_filter(_type="normal", skipme=True)
        site.open_gate(gate)
        until(lambda: not site.redis.client.llen(QUEUE))
    finally:
        site.redis.client.config_set("maxmemory", 0)
    assert told(site.wait(job)) == [f"{key}:1" for key in keys]
    with create_app(site.redis.url) as celery:
        assert until(lambda: celery.control.ping(limit=1))


def test_messages_lost_in_a_flush_are_sent_again_and_run_once(site):
    job, keys, gate = backlog(site, 20)
    site.redis.client.flushall()
    until(lambda: site.redis.client.llen(QUEUE))
    site.open_gate(gate)
    assert told(site.wait(job)) == [f"{key}:1" for key in keys]


def test_a_long_backlog_does_not_multiply(site):
    job, keys, gate = backlog(site, 50)
    site.outlast_a_lease(3)
    assert site.redis.client.llen(QUEUE) <= len(keys)
    site.open_gate(gate)
    assert told(site.wait(job)) == [f"{key}:1" for key in keys]


def test_unknown_finished_running_and_repeated_ids_are_dropped(site):
    finished = site.run(call("work", key=(done := unique())), RESULTS)
    running, key, _ = site.hold()
    unapproved = site.run(call("gated", key=(gated := unique())), RESULTS)
    ids = [site.job(job)["tool_calls"][0]["id"] for job in (finished, running, unapproved)]
    for call_id in [*ids, *ids, "call_unknown", "", "call_\0", "café"]:
        site.redis.client.lpush(QUEUE, json.dumps(envelope(call_id)))
    site.redis.client.lpush("tool.gated", json.dumps(Delivery("tool.gated", "gated", ids[2], 0).envelope()))

    assert attempt_errors(site.run(call("work", key=unique()), RESULTS)) == [None]
    assert told(site.finish(running, key)) == [f"{key}:1"]
    assert site.job(finished) == finished
    assert [len(site.ledger(each)) for each in (done, key, gated)] == [1, 1, 0]


class TouchesAFile:
    def __init__(self, path):
        self._path = path

    def __reduce__(self):
        return Path.touch, (self._path,)


def test_garbage_and_pickles_in_a_queue_are_dropped_and_stop_no_worker(site):
    running, key, _ = site.hold("charge")
    unpickled = site.folder / "unpickled"
    as_pickle = {"content-type": "application/x-python-serialize", "content-encoding": "binary"}
    headers = envelope("x")["headers"]
    messages = [
        envelope("x", body=encoded(pickle.dumps(TouchesAFile(unpickled))), **as_pickle),
        envelope("x", body=encoded(b"{not json")),
        envelope("x", body=encoded(b"[[1, 2, 3], {}, null]")),
        envelope("x", body=encoded(b"7")),
        envelope("x", headers=headers | {"task": "no.such.task"}),
        envelope("x", headers=headers | {"eta": "tomorrow"}),
        envelope("x", headers={}),
        {},
        [],
    ]
    site.redis.client.lpush(QUEUE, b"\xff\xfe", b"not json", *map(json.dumps, messages))

    assert attempt_errors(site.run(call("work", key=unique()), RESULTS)) == [None]
    assert told(site.finish(running, key)) == [f"{key}:1"]
    assert not unpickled.exists()
    site.assert_running(*site.workers)


def test_garbage_on_the_channel_of_notices_stops_no_orchestrator(site):
    [channel] = until(lambda: site.redis.client.pubsub_channels("toolq.notices.*"))
    notices = [[["ready", "soon"]], [["job"]], [["forget", []]], [["due", -(10**400)]], [[]], 7, [["new", 1]]]
    for message in (b"\xff", b"[" * 100_000, *(json.dumps(["other", each]) for each in notices)):
        assert site.redis.client.publish(channel, message)
    assert site.works()
    site.assert_running(*site.orchestrators)
