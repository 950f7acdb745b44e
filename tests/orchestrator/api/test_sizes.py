"""Large requests are refused before the work is done, and large replies are sent a piece at a time."""

import json
import socket
from contextlib import ExitStack

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from tests.harness import unique
from toolq import Client
from toolq.orchestrator.admission.bodies import JobRequest
from toolq.orchestrator.admission.limits import count_values, has_more_values
from toolq.orchestrator.api.protocols.chat.request import ChatCompletionRequest
from toolq.settings import MIB, Settings
from toolq.testing import call

TEXT = st.text('a,"\\[]{}:')
VALUES = st.recursive(st.none() | st.integers() | TEXT, lambda v: st.lists(v) | st.dictionaries(TEXT, v))
USER = {"role": "user", "content": "x"}


def values_in(value):
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(values_in, children))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(VALUES)
def test_values_are_counted_whatever_their_strings_hold(value):
    text, count = json.dumps(value, indent=1), values_in(value)
    assert count_values(text) == count
    assert has_more_values(text, count - 1) and not has_more_values(text, count)


@pytest.mark.parametrize(
    ("model", "body"),
    [
        (JobRequest, {"input": [1] * 100}),
        (JobRequest, {"input": [{"role": "assistant", "tool_calls": [1] * 100}]}),
        (JobRequest, {"input": "x", "tools": [1] * 100}),
        (JobRequest, {"input": "x"} | {f"f{n}": 1 for n in range(100)}),
        (JobRequest, {"input": "x", "tools": [{"name": "f"} | {f"f{n}": 1 for n in range(100)}]}),
        (ChatCompletionRequest, {"messages": [{"role": "assistant", "tool_calls": [1] * 100}] * 100}),
        *(
            (ChatCompletionRequest, {"messages": [USER], name: [1] * 100})
            for name in ("tools", "toolq_tools", "functions", "modalities")
        ),
    ],
)
def test_validation_stops_at_the_first_errors(model, body):
    with pytest.raises(ValidationError) as raised:
        model.model_validate(body, context=Settings())
    assert raised.value.error_count() <= 10


@pytest.mark.parametrize("path", ["jobs", "chat/completions", "tool-calls/x/result"])
def test_a_body_with_too_many_values_is_refused_unparsed(sqlite_stack, path):
    reply = sqlite_stack.api.post(f"/v1/{path}", content=b"[" + b"1," * 1_000_001 + b"not JSON")
    assert reply.status_code == 413 and "TOOLQ_MAX_BODY_VALUES" in reply.text


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("jobs", {"input": "x", "metadata": {"a": [0] * 50_000}}, "metadata"),
        ("jobs", {"input": "x", "model_params": {"a": [0] * 50_000}}, "model_params"),
        ("jobs", {"input": "x", "output_schema": {"enum": [0] * 50_000}}, "output_schema"),
        ("jobs", {"input": "x", "instructions": "x" * 4 * MIB}, "instructions"),
        ("jobs", {"input": "x", "tools": [{"name": "f", "description": "x" * 4 * MIB}]}, "tools"),
        ("chat/completions", {"messages": [USER], "logit_bias": [0] * 50_000}, "model_params"),
        ("tool-calls/x/approve", {"arguments": {"a": [0] * 50_000}}, "arguments"),
    ],
    ids=range(7),
)
def test_a_field_that_each_step_reads_is_bounded(sqlite_stack, path, body, named):
    message = sqlite_stack.api.post(f"/v1/{path}", json=body).json()["error"]["message"]
    assert message.startswith(named) and "TOOLQ_MAX_SETTINGS_" in message


def test_large_values_come_back_whole_wherever_they_are_shown(stack):
    text, notes = 'é"\\\0🙂', {"notes": ["ü" * 3000]}
    turns = [call("repeat", text=text, times=100_000), call("echo", value="y" * 5000)], "z" * 5000
    job = stack.run(*turns, metadata=notes)
    first, second = job["tool_calls"]
    assert (job["output"], job["metadata"], first["result"]) == ("z" * 5000, notes, text * 100_000)
    assert second["arguments"] == {"value": second["result"]} == {"value": "y" * 5000}
    assert stack.get("/v1/jobs", conversation_id=job["conversation_id"])["data"] == [job]
    assert stack.get("/v1/tool-calls", job_id=job["id"], order="asc")["data"] == [first, second]
    assert stack.messages(job)[-1]["content"] == job["output"]
    events = list(stack.events(job))
    assert [int(event["id"]) for event in events] == list(range(1, len(events) + 1))
    assert events[-2]["data"]["text"] == job["output"] and events[-1]["data"]["tool_calls"] == [first, second]


def test_results_can_be_left_out(sqlite_stack):
    job = sqlite_stack.run([call("add", a=1, b=2), call("echo", value=None)], "Done.")
    with Client(sqlite_stack.url, "") as client:
        [listed] = client.jobs(conversation_id=job["conversation_id"], results=False)
        calls = list(client.tool_calls(job=job["id"], results=False))[::-1]
        events = list(client.events(job["id"], results=False))
    assert listed.tool_calls == calls
    assert [(each.result, each.result_omitted) for each in calls] == [(None, True), (None, False)]
    assert {event.data.get("result") for event in events} == {None}
    assert events[-1].data["tool_calls"][0]["result_omitted"]


def test_pages_stop_early_and_stalled_readers_hold_little(deploy):
    stack = deploy(redis=False, TOOLQ_MAX_PAGE_BYTES=5000)
    where, size = unique(), 6 * MIB
    big = stack.submit(
        [call("repeat", text=str(n), times=size) for n in range(4)], "x" * 6000, conversation_id=where
    )
    last = stack.run("Done.", conversation_id=where)
    with Client(stack.url, "") as client:
        assert [job.id for job in client.jobs(order="asc")] == [big["id"], last["id"]]
        assert [each.result[-1] for each in client.tool_calls()] == list("3210")
        assert len(client.messages(where)) == 9
    for path in ("/v1/jobs?order=asc", "/v1/tool-calls", f"/v1/conversations/{where}/messages"):
        assert stack.api.get(path).json()["next"], path

    orchestrator = psutil.Process(stack.orchestrators[0].pid)
    before = orchestrator.memory_info().rss
    with ExitStack() as readers:
        for path in [f"jobs/{big['id']}/events", f"jobs/{big['id']}?wait=9", "jobs?order=asc"] * 4:
            reader = readers.enter_context(socket.create_connection(("127.0.0.1", stack.port)))
            reader.sendall(f"GET /v1/{path} HTTP/1.1\r\nhost: localhost\r\n\r\n".encode())
            assert len(reader.recv(10_000, socket.MSG_WAITALL)) == 10_000
        assert orchestrator.memory_info().rss - before < 12 * 4 * size / 2
