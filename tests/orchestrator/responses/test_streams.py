import json
import threading

import openai
import pytest

from tests.harness.processes import unique
from tests.orchestrator.responses.helpers import TOOLS, job_of, on_postgres, outputs, refused
from toolq.testing import RESULTS, HttpError, Turn, call


def test_the_sdks_helper_follows_text_and_both_kinds_of_call(stack, responses):
    turns = [call("add", a=1, b=2), call("locate")], Turn(text="one two three four", pace=0.05)
    with responses.stream(model="m", input=stack.model.script(*turns), tools=TOOLS) as stream:
        done = [event.item.type for event in stream if event.type == "response.output_item.done"]
        first = stream.get_final_response()
    assert done == ["mcp_call", "function_call"]

    with responses.stream(model="m", input=outputs(first, "Oslo"), previous_response_id=first.id) as stream:
        events = list(stream)
        second = stream.get_final_response()
    deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert "".join(deltas) == second.output_text == "one two three four"
    assert len(deltas) > 1 or not stack.redis
    assert [event.sequence_number for event in events] == list(range(len(events)))
    with pytest.raises(openai.BadRequestError, match="deltas were not stored"):
        responses.retrieve(second.id, stream=True)


def test_a_background_stream_is_the_same_each_time(stack, responses):
    key = unique()
    turns = Turn(calls=[call("work", key=key, hold=True), call("add", a=1, b=2)], text="Wait."), RESULTS
    seen = []
    with responses.create(
        model="m", input=stack.model.script(*turns), background=True, stream=True
    ) as stream:
        while not seen or seen[-1]["type"] != "response.mcp_call.completed":
            seen.append(next(stream).to_dict())
    response_id, after = seen[0]["response"]["id"], seen[-1]["sequence_number"]
    rest = responses.retrieve(response_id, stream=True, starting_after=after)
    stack.open_gate(key)
    seen += [event.to_dict() for event in rest]

    assert seen == [event.to_dict() for event in responses.retrieve(response_id, stream=True)]
    assert [event["sequence_number"] for event in seen] == list(range(len(seen)))
    with responses.stream(response_id=response_id, starting_after=after) as stream:
        assert json.loads(stream.get_final_response().output[-1].content[0].text) == [f"{key}:1", "3"]


@on_postgres
def test_an_early_error_has_its_status_and_a_late_one_is_an_event(stack, responses):
    with refused(openai.ConflictError, "approval_required") as raised:
        responses.create(model="m", input=stack.model.script(call("gated", key=unique())), stream=True)
    stack.post(f"/v1/jobs/{raised.value.body['job_id']}/cancel")

    prompt = stack.model.script(
        call("add", a=1, b=2), Turn(calls=call("gated", key=unique()), gate=(gate := threading.Event()))
    )
    stream = responses.create(model="m", input=prompt, stream=True)
    gate.set()
    with pytest.raises(openai.APIError) as raised:
        list(stream)
    assert raised.value.code == "approval_required"
    stack.post(f"/v1/jobs/{raised.value.body['job_id']}/cancel")

    *_, last = responses.create(
        model="m", input=stack.model.script(HttpError(400)), stream=True, background=True
    )
    assert (last.type, last.response.error.code) == ("response.failed", "model_error")


@on_postgres
def test_a_client_that_leaves_a_stream_cancels_its_job(stack, responses):
    prompt = stack.model.script(call("add", a=1, b=2), Turn(text="never", gate=threading.Event()))
    with responses.create(model="m", input=prompt, stream=True) as stream:
        response = next(stream).response
    assert stack.wait(job_of(stack, response))["status"] == "cancelled"
