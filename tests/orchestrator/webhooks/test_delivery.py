from contextlib import closing

import pytest
from sqlalchemy import text

from tests.harness import Stack
from tests.harness.processes import free_port, until
from tests.orchestrator.webhooks.receiver import OLD_SECRET, PATH, SECRET, Receiver
from toolq.database.pool import open_engine
from toolq.testing import HttpError, call

LOCATE = {"type": "function", "function": {"name": "locate"}}


@pytest.fixture(scope="module")
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver


@pytest.fixture(scope="module", params=["postgres", "sqlite"])
def stack(request, receiver, tmp_path_factory):
    shared = request.param == "postgres"
    stack = Stack(
        tmp_path_factory.mktemp("stack"),
        request.getfixturevalue("postgres").new_database() if shared else None,
        redis=shared,
        TOOLQ_API_KEYS="acme:key-of-acme",
        TOOLQ_WEBHOOK_URL=receiver.url,
        TOOLQ_WEBHOOK_SECRET=f"{SECRET}, {OLD_SECRET}",
        TOOLQ_WEBHOOK_RETRY_SECONDS=6,
        TOOLQ_LEASE_SECONDS=3,
        TOOLQ_LOG_LEVEL="debug",
    )
    with closing(stack):
        yield stack.start(workers=0)


def await_outbox(stack, size=0):
    engine = open_engine(stack.database_url)

    def count():
        with engine.connect() as connection:
            return connection.scalar(text("SELECT count(*) FROM toolq_webhooks"))

    until(lambda: count() == size)
    engine.dispose()


def test_a_need_for_action_and_each_kind_of_end_is_sent_once_as_its_event(stack, receiver):
    done, failed = stack.run("Grüße \0"), stack.run(HttpError(400))
    waiting = stack.run(call("locate"), tools=[LOCATE])
    until(lambda: receiver.of(waiting))
    stack.post(f"/v1/jobs/{waiting['id']}/cancel")
    await_outbox(stack)
    assert [[hook["type"] for hook in receiver.of(job)] for job in (done, failed, waiting)] == [
        ["job.completed"],
        ["job.failed"],
        ["job.requires_action", "job.cancelled"],
    ]
    [hook], event = receiver.of(done), list(stack.events(done))[-1]
    assert (hook["data"], hook["timestamp"]) == (event["data"] | {"tenant": "acme"}, done["finished_at"])
    assert receiver.of(waiting)[0]["data"]["tool_calls"][0]["status"] == "awaiting_result"


def test_a_webhook_is_retried_under_one_id_until_a_2xx_or_until_it_is_too_old(stack, receiver):
    lucky = stack.run("ok", metadata={"replies": ["drop", 307, 200]})
    hopeless = stack.run("ok", metadata={"replies": [500]})
    gone = stack.run("ok", metadata={"replies": [410, 200]})
    busy = stack.run("ok", metadata={"replies": [429, 200]})
    await_outbox(stack)
    tries = receiver.of(lucky)
    assert tries == [tries[0]] * 3 and tries[0]["path"] == PATH
    log = stack.orchestrators[-1].log()
    assert f"Gave up on the webhook {receiver.of(hopeless)[0]['id']}" in log
    assert 2 <= len(receiver.of(hopeless)) <= 6
    assert PATH not in log and SECRET not in log
    [hook], (first, second) = receiver.of(gone), receiver.times[busy["id"]]
    assert f"Gave up on the webhook {hook['id']}" in log and second - first >= 2


@pytest.mark.parametrize(
    ("size", "status", "omitted"), [(10**6, 400, True), (10**6, 413, True), (9, 400, False)]
)
def test_results_are_left_out_once_a_large_body_is_refused(stack, receiver, size, status, omitted):
    job = stack.run(call("locate"), "Found.", tools=[LOCATE], metadata={"replies": [200, status, 200]})
    until(lambda: receiver.of(job))
    stack.post(f"/v1/tool-calls/{job['tool_calls'][0]['id']}/result", result="x" * size)
    until(lambda: len(receiver.of(job)) == 3)
    _, refused, taken = (hook["data"]["tool_calls"][0] for hook in receiver.of(job))
    assert refused["result"] == "x" * size and taken["result"] == (None if omitted else refused["result"])
    assert bool(taken.get("result_omitted")) == omitted and receiver.of(job)[2]["data"]["output"] == "Found."


@pytest.mark.parametrize("stack", ["postgres"], indirect=True)
def test_orchestrators_share_the_work_and_take_over_a_killed_ones(stack, receiver):
    stuck = stack.run("ok", metadata={"replies": ["hang", 200]})
    until(lambda: receiver.of(stuck))
    stack.start_orchestrator("--only", "api", port=free_port())
    jobs = [stack.submit("ok") for _ in range(30)]
    until(lambda: all(map(receiver.of, jobs)))
    await_outbox(stack, size=1)
    assert {len(receiver.of(job)) for job in [stuck, *jobs]} == {1}

    stack.orchestrators[0].destroy()
    await_outbox(stack)
    first, second = receiver.of(stuck)
    assert first == second
    stack.orchestrators[1].destroy()
    stack.start_orchestrator()
