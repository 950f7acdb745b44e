import asyncio
import datetime
import re
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from django.utils.functional import lazystr
from pydantic import BaseModel, ConfigDict, field_validator

from tests.clients.gateway import LOSE_REPLY
from tests.harness import unique, until
from toolq import ApiError, AsyncClient, Client
from toolq.client.connection import PAGE_SIZE
from toolq.testing import RESULTS, HttpError, Turn, call

LOCATE = {"type": "function", "function": {"name": "locate"}}


class Delivery(BaseModel):
    model_config = ConfigDict(strict=True)
    day: datetime.date

    @field_validator("day")
    @classmethod
    def _on_a_weekday(cls, day):
        assert day.weekday() < 5, "no deliveries at weekends"
        return day


def test_run_gives_the_finished_job_and_its_history_can_be_read(stack, client):
    job = client.run(
        stack.model.script(call("add", a=1, b=2), "It is 3."), metadata={"on": datetime.date.min}
    )
    assert (job.status, job.output, job.tool_calls[0].result) == ("completed", "It is 3.", 3)
    assert job.metadata == {"on": "0001-01-01"}
    assert client.get(job.id) == job
    assert [step.number for step in client.steps(job)] == [1, 2]
    assert [message["role"] for message in client.messages(job)] == ["user", "assistant", "tool", "assistant"]
    assert list(client.tool_calls(job=job)) == [client.get_tool_call(job.tool_calls[0])] == job.tool_calls
    assert "add" in [tool.name for tool in client.tools()]


@pytest.mark.parametrize("key", [uuid.uuid4(), uuid.uuid4().int >> 80], ids=["uuid", "int"])
def test_a_rows_key_names_a_conversation_and_a_lazy_string_is_text(stack, client, key):
    client.run(lazystr(stack.model.script("Hello.")), conversation_id=key)
    assert client.messages(key)[-1]["content"] == "Hello."
    client.delete_conversation(key)
    assert list(client.jobs(conversation_id=key)) == []


def test_the_async_client_waits_for_jobs_side_by_side(stack):
    gate = threading.Event()

    async def main():
        async with AsyncClient(stack.url) as client:
            held = asyncio.create_task(client.run(stack.model.script(Turn(text="Late.", gate=gate))))
            quick = await client.run(stack.model.script("7"), output_type=int)
            names = [event.event async for event in client.events(quick)]
            gate.set()
            return quick.parsed, names[-1], (await held).output

    assert asyncio.run(main()) == (7, "job.completed", "Late.")


def test_a_reader_may_leave_an_open_jobs_events(stack, client):
    job = client.run(stack.model.script(call("gated", key=unique()), "Done."))

    async def main():
        async with AsyncClient(stack.url) as other:
            async for event in other.events(job):
                if event.event == "job.requires_action":
                    break
            return await other.cancel(job)

    assert next(client.events(job)).event == "job.queued"
    assert asyncio.run(main()).status == "cancelled"


def test_events_end_at_their_timeout_and_go_on_from_there(stack, client):
    job = client.run(stack.model.script(call("gated", key=unique()), "Done."))
    first = list(client.events(job, timeout=0.2))
    assert first[-1].event == "job.requires_action"
    client.cancel(job)
    assert list(client.events(job, after=first[-1].id, timeout=60))[-1].event == "job.cancelled"


def test_one_async_client_serves_many_event_loops_and_leaves_no_connection_open(stack):
    def connections():
        found = psutil.Process().net_connections()
        return {each.laddr for each in found if each.raddr and each.raddr.port == stack.port}

    shared, before = AsyncClient(stack.url), connections()
    with ThreadPoolExecutor(2) as threads:
        assert all(threads.map(lambda _: asyncio.run(shared.tools()), range(6)))
    assert connections() <= before


def test_the_blocking_client_works_inside_a_running_loop(stack, client):
    async def notebook():
        return [event.event for event in client.events(client.submit(stack.model.script("Hello.")))]

    assert asyncio.run(notebook())[-1] == "job.completed"


@pytest.mark.parametrize(
    ("output_type", "answer", "expected"),
    [
        (Delivery, '{"day": "2027-01-04"}', Delivery(day=datetime.date(2027, 1, 4))),
        (list[int], "[1, 2]", [1, 2]),
        (int | None, "null", None),
    ],
)
def test_the_answer_arrives_as_its_output_type(stack, client, output_type, answer, expected):
    assert client.run(stack.model.script('"wrong"', answer), output_type=output_type).parsed == expected


def test_an_answer_that_only_the_clients_validator_refuses_names_its_job(stack, client):
    with pytest.raises(ApiError, match="weekends") as raised:
        client.run(stack.model.script('{"day": "2027-01-03"}'), output_type=Delivery)
    assert raised.value.code == "invalid_output"
    assert client.get(raised.value.job_id).parsed == {"day": "2027-01-03"}


def test_max_wait_ends_the_wait_and_not_the_job(stack, client):
    job = client.run(stack.model.script(Turn(text="Never.", gate=threading.Event())), max_wait=0.1)
    assert not job.final and not client.wait(job, max_wait=0).final
    assert client.cancel(job).status == "cancelled"


def test_calls_are_approved_rejected_and_answered(stack, client):
    key = unique()
    calls = [call("gated", key="a"), call("gated", key="b"), call("locate"), call("locate")]
    job = client.run(stack.model.script(calls, RESULTS), tools=["gated", LOCATE])
    assert job.status == "requires_action"
    first, second, third, fourth = job.tool_calls
    assert client.approve(first, {"key": key}, by="lead").decision.by == "lead"
    client.reject(second.id, "Too much.")
    client.submit_result(third, None)
    client.submit_result(fourth, error={"code": "no_signal", "message": "Indoors."})
    first, second, third, fourth = client.wait(job).tool_calls
    assert first.result == f"{key}:1" and "Too much." in second.error.message
    assert (third.status, third.result, fourth.error.code) == ("completed", None, "no_signal")
    with pytest.raises(ApiError) as raised:
        client.reject(first)
    assert (raised.value.status, raised.value.code) == (409, "already_decided")


def test_an_unknown_outcome_is_found_and_resolved(stack, client):
    job = client.run(stack.model.script(call("charge", key=unique(), then="raise"), "Unsure."))
    [unknown] = client.tool_calls(job=job, resolvable=True)
    assert client.resolve(unknown, {"charged": True}).result == {"charged": True}
    assert list(client.tool_calls(job=job, resolvable=True)) == []


def test_lists_go_on_past_a_page(stack, client):
    history = [{"role": "user", "content": f"Note {number}"} for number in range(PAGE_SIZE * 2)]
    first = client.run([*history, {"role": "user", "content": stack.model.script("Noted.")}])
    second = client.run(stack.model.script("Again."), conversation_id=first.conversation_id)
    assert (
        client.messages(first)[: len(history)] == history and len(client.messages(first)) == len(history) + 4
    )
    assert list(client.jobs(conversation_id=first.conversation_id, order="asc")) == [first, second]
    assert list(client.jobs(conversation_id=first.conversation_id, limit=1)) == [second]


@pytest.mark.parametrize("conversation", ["..", "a/../b/messages", "ü ?x=1#%2F+", "/", "a\nb"])
def test_a_conversations_id_may_hold_any_character(stack, client, conversation):
    job = client.run(stack.model.script("Hello."), conversation_id=conversation)
    assert len(client.messages(conversation)) == 2
    client.delete_conversation(conversation)
    with pytest.raises(ApiError) as raised:
        client.get(job)
    assert raised.value.status == 404


def test_an_idempotency_key_may_be_a_number_and_a_tool_must_be_a_name(stack, client):
    prompt, order = stack.model.script("Once."), int(unique(), 16)
    assert client.run(prompt, idempotency_key=order).id == client.run(prompt, idempotency_key=str(order)).id
    with pytest.raises(TypeError, match="names"):
        client.run(prompt, tools=[print])


def test_a_submission_whose_reply_is_lost_makes_one_job(stack, gateway):
    conversation = unique()
    gateway.faults += [LOSE_REPLY, (502, ""), LOSE_REPLY]
    with Client(gateway.url) as client:
        job = client.run(stack.model.script("Once."), conversation_id=conversation)
        assert list(client.jobs(conversation_id=conversation)) == [job]


def test_the_callers_idempotency_key_gives_the_same_job(stack, client):
    prompt, key = stack.model.script("Once."), unique()
    assert client.submit(prompt, idempotency_key=key).id == client.run(prompt, idempotency_key=key).id


def test_a_stream_that_closes_early_is_resumed_with_each_event_once(stack, client, gateway):
    job = client.run(stack.model.script(call("add", a=1, b=2), "3"))
    whole = list(client.events(job))
    gateway.cuts += ["job.queued", "tool_call.completed", "step.completed"]
    with Client(gateway.url) as flaky:
        assert list(flaky.events(job)) == whole
    assert not gateway.cuts
    assert list(client.events(job, after=whole[2].id)) == whole[3:]
    assert list(client.events(job, after=whole[-1].id)) == []


def test_a_stream_that_closes_at_an_earlier_failure_goes_on_to_the_last(stack, client, gateway):
    job = client.run(stack.model.script(HttpError(400)))
    assert client.wait(client.retry(job)).status == "failed"
    gateway.cuts.append("job.failed")
    with Client(gateway.url) as flaky:
        assert [event.event for event in flaky.events(job)].count("job.failed") == 2


def test_text_is_reset_when_its_stream_breaks_in_mid_step(stack, gateway):
    gateway.cuts.append("text.delta")
    with Client(gateway.url) as client:
        gate = threading.Event()
        job = client.submit(stack.model.script(Turn(text="word " * 9, gate=gate, pace=0.05)), stream=True)
        texts = []
        for event in client.events(job):
            if event.event == "job.in_progress":
                gate.set()
            elif event.event.startswith("text."):
                texts.append(event)
    assert [event.event for event in texts[:2]] == ["text.delta", "text.reset"]
    assert "".join(event.data["text"] for event in texts[2:]) in ("word " * 9, "")
    assert {event.id for event in texts} == {None}


def test_an_event_may_hold_a_result_of_megabytes(stack, client):
    job = client.submit(stack.model.script(call("repeat", text="ab", times=10**6), "Long."))
    [done] = [event for event in client.events(job) if event.event == "tool_call.completed"]
    assert len(done.data["result"]) == 2 * 10**6


def test_waits_and_streams_outlast_a_restart_of_a_server_with_a_short_wait_limit(deploy):
    stack = deploy(workers=0, redis=False, TOOLQ_MAX_WAIT_SECONDS=1, TOOLQ_API_KEYS="shop:sk-shop")
    job = stack.submit(call("locate"), "Found.", tools=[LOCATE])
    with Client(stack.url, "wrong") as stranger, pytest.raises(ApiError, match="TOOLQ_API_KEY"):
        stranger.get(job["id"])
    with Client(stack.url, "sk-shop") as client, ThreadPoolExecutor() as threads:
        [waiting] = client.wait(job["id"]).tool_calls
        behind = client.submit(stack.model.script("Next."), conversation_id=job["conversation_id"])
        seen = []
        reader = threads.submit(lambda: [seen.append(event.event) for event in client.events(job["id"])])
        waiter = threads.submit(client.wait, behind)
        until(lambda: "job.requires_action" in seen)
        stack.orchestrators[0].destroy()
        answer = threads.submit(client.submit_result, waiting, "Oslo")
        stack.start_orchestrator()
        assert (answer.result().result, waiter.result().output) == ("Oslo", "Next.")
        reader.result()
        assert seen == [event.event for event in client.events(job["id"])]


def test_the_manuals_examples_run(stack, monkeypatch, capsys):
    monkeypatch.setenv("TOOLQ_URL", stack.url)
    for prompt in ("What is 17% of 2,340?", "What is 2 ** 20?", "What is 3 ** 12?", "Tell me about Oslo."):
        stack.model.script("An answer.", prompt=prompt)
    stack.model.script('{"symbol": "AAPL", "price": 2.5}', prompt="What does AAPL cost?")
    stack.model.script(call("locate"), RESULTS, prompt="Where am I?")
    manual = (Path(__file__).parents[2] / "docs/python-client.md").read_text()
    for example in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(example, {"__name__": __name__})
    printed = capsys.readouterr().out
    assert printed.count("An answer.") == 4 and "2.5" in printed and "Oslo" in printed
