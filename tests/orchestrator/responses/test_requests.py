"""Responses that are not streamed, through the `openai` SDK."""

import json
import re
import threading

import openai
import pytest
from openai.types.responses import Response
from pydantic import BaseModel
from sqlalchemy import update

from tests.harness.processes import unique, until
from tests.orchestrator.responses.helpers import (
    TOOLS,
    ended,
    execute,
    items,
    job_of,
    last_sent,
    on_postgres,
    outputs,
    refused,
)
from toolq.store.engine import tables
from toolq.store.openai import unstored
from toolq.testing import RESULTS, HttpError, Turn, call


def test_automatic_truncation_is_accepted(stack, responses):
    response = responses.create(model="m", input=stack.model.script("Done."), truncation="auto")
    assert (response.output_text, response.truncation) == ("Done.", "auto")


def test_workers_calls_are_items_in_a_response_that_stays_as_it_was(stack, responses):
    long = "é" * 5000
    calls = [call("add", a=1, b=2), call("work", key=unique(), then="refuse"), call("echo", value=long)]
    prompt = stack.model.script(Turn(calls=calls, text="Let me see."), "Done.")
    response = responses.create(model="m", input=prompt, metadata={"ticket": "7"}, instructions="Be brief.")

    Response.model_validate(response.to_dict())
    remark, added, failed, echoed, answer = response.output
    assert (remark.phase, answer.phase, answer.content[0].text) == ("commentary", "final_answer", "Done.")
    assert (added.type, json.loads(added.arguments), added.output) == ("mcp_call", {"a": 1, "b": 2}, "3")
    assert (failed.status, json.loads(failed.error.content)["error"]) == ("failed", "not_found")
    job = job_of(stack, response)
    assert echoed.output == long and response.usage.total_tokens == job["usage"]["total_tokens"]
    assert (response.instructions, job["metadata"]) == ("Be brief.", {"ticket": "7"})
    assert responses.retrieve(response.id).to_dict() == response.to_dict()

    assert stack.api.delete(f"/v1/conversations/{job['conversation_id']}").status_code == 204
    with pytest.raises(openai.NotFoundError):
        responses.retrieve(response.id)


def test_a_chain_shares_one_history_and_a_branch_has_its_own(stack, responses):
    first = responses.create(model="m", input=stack.model.script("one"), instructions="Only at first.")
    left, right = stack.model.script("left"), stack.model.script("right")
    key = {"idempotency-key": unique()}
    second, branch, again = (
        responses.create(model="m", input=prompt, previous_response_id=first.id, extra_headers=headers)
        for prompt, headers in ((left, None), (right, key), (right, key))
    )
    first_job, second_job, branch_job = (job_of(stack, each) for each in (first, second, branch))
    assert first_job["conversation_id"] == second_job["conversation_id"] != branch_job["conversation_id"]
    assert [m["content"] for m in stack.messages(branch_job)][1:] == ["one", right, "right"]
    assert (again.id, branch.previous_response_id) == (branch.id, first.id)
    assert "Only at first." not in last_sent(stack, left)


@pytest.mark.parametrize("way", ["previous_response_id", "conversation", "history"])
def test_the_clients_results_resume_the_job(stack, responses, way):
    key = unique()
    prompt = stack.model.script([call("locate"), call("work", key=key, seconds=0.1)], RESULTS)
    fields = {"model": "m", "tools": TOOLS} | ({"conversation": key} if way == "conversation" else {})
    first = responses.create(input=prompt, **fields)
    assert [(i.type, i.status) for i in first.output] == [
        ("mcp_call", "completed"),
        ("function_call", "completed"),
    ]

    given = outputs(first, "Oslo")
    if way == "history":
        given = [{"role": "user", "content": prompt}, *first.output, *given]
    elif way == "previous_response_id":
        fields[way] = first.id
    second, again = (responses.create(input=given, **fields) for _ in range(2))
    assert json.loads(second.output_text) == ["Oslo", f"{key}:1"] and len(second.output) == 1
    assert second.id == again.id != first.id and job_of(stack, second)["id"] == job_of(stack, first)["id"]
    assert responses.retrieve(first.id).to_dict() == first.to_dict() and len(stack.ledger(key)) == 1


@on_postgres
def test_a_round_of_a_clients_loop_reads_no_event_of_the_rounds_before_the_last(stack, responses):
    def after(previous):
        given = outputs(previous, "Oslo")
        return responses.create(model="m", tools=TOOLS, input=given, previous_response_id=previous.id)

    prompt = stack.model.script(call("locate"), call("locate"), "Done.")
    second = after(responses.create(model="m", input=prompt, tools=TOOLS))
    first_event = (tables.events.c.job_id == job_of(stack, second)["id"], tables.events.c.last == 1)
    execute(stack, update(tables.events).where(*first_event).values(items="unreadable"))
    assert after(second).output_text == "Done."
    stack.api.delete(f"/v1/conversations/{job_of(stack, second)['conversation_id']}")


def test_other_results_for_the_same_calls_are_a_branch(stack, responses):
    key = unique()
    prompt = stack.model.script([call("work", key=key), call("locate")], RESULTS)
    first = responses.create(model="m", input=prompt, tools=TOOLS)
    fields = {"model": "m", "tools": TOOLS, "previous_response_id": first.id}
    with pytest.raises(openai.BadRequestError, match="one function_call_output for each"):
        responses.create(input="Never mind.", **fields)
    for city in ("Oslo", "Bergen"):
        response = responses.create(input=outputs(first, city), **fields)
        assert json.loads(response.output_text) == [f"{key}:1", city]
    assert len(stack.ledger(key)) == 1


@on_postgres
def test_a_conversation_takes_one_response_at_a_time_and_no_branch(stack, responses):
    name, later = unique(), stack.model.script("later")
    first = responses.create(
        model="m", input=stack.model.script(call("locate")), tools=TOOLS, conversation=name
    )
    with refused(openai.ConflictError, "conversation_busy"):
        responses.create(model="m", input=later, conversation=name)
    with pytest.raises(openai.BadRequestError, match="answers no tool call"):
        responses.create(model="m", input=outputs(first, "Oslo"), conversation=unique())
    assert responses.cancel(first.id).status == "completed"
    second = responses.create(model="m", input=later, conversation={"id": name})
    branch = responses.create(model="m", input=stack.model.script("aside"), previous_response_id=second.id)
    assert (second.conversation.id, job_of(stack, second)["conversation_id"]) == (name, name)
    assert job_of(stack, branch)["conversation_id"] != name


@on_postgres
def test_a_history_is_translated_and_listed(stack, responses):
    earlier = responses.create(model="m", input=stack.model.script(call("add", a=20, b=22), "Done."))
    prompt, image = stack.model.script("I see."), "data:image/png;base64,AAAA"
    history = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "input_image", "image_url": image, "detail": "low"}]},
        earlier.output[0].to_dict() | {"output": None},
        {"type": "function_call", "call_id": "theirs", "name": "locate", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "theirs", "output": "Oslo"},
        earlier.output[1],
        {"role": "user", "content": prompt},
    ]
    response = responses.create(model="m", input=history, temperature=0.5, max_output_tokens=99)
    sent = stack.model.requests(prompt)[0].body
    assert [m["content"] for m in sent["messages"]][3:] == ["42", "Oslo", "Done.", prompt]
    assert sent["messages"][1]["content"][-1] == {
        "type": "image_url",
        "image_url": {"url": image, "detail": "low"},
    }
    assert (sent["temperature"], sent["max_completion_tokens"]) == (0.5, 99)

    listed = list(responses.input_items.list(response.id, limit=3, order="asc"))
    assert [item.type for item in listed][2:5] == ["mcp_call", "function_call", "function_call_output"]
    assert len(listed) == 7 and responses.input_items.list(response.id).data[0].content[0].text == prompt


class Price(BaseModel):
    amount: int


def test_only_the_valid_answer_is_the_text_of_a_format(stack, responses):
    turns = Turn(calls=call("add", a=1, b=2), text="Hm."), '{"amount": "x"}', '```json\n{"amount": 3}\n```'
    response = responses.parse(model="m", input=stack.model.script(*turns), text_format=Price)
    assert response.output_parsed == Price(amount=3) and len(items(response, "message")) == 1


@on_postgres
def test_the_ways_that_a_response_can_end(stack, responses):
    cut = responses.create(model="m", input=stack.model.script(Turn(text="Once", finish_reason="length")))
    assert (cut.status, cut.incomplete_details.reason, cut.output_text) == (
        "incomplete",
        "max_output_tokens",
        "Once",
    )
    refusal = Turn(message={"role": "assistant", "content": None, "refusal": "No."})
    [message] = responses.create(model="m", input=stack.model.script(refusal)).output
    assert message.content[0].refusal == "No."

    with refused(openai.BadRequestError, "model_error"):
        responses.create(model="m", input=stack.model.script(HttpError(400)))
    prompt = stack.model.script(Turn(text="At last.", failures=[HttpError(400)]))
    failed = ended(responses, responses.create(model="m", input=prompt, background=True).id)
    assert (failed.status, failed.error.code) == ("failed", "model_error")
    stack.post(f"/v1/jobs/{job_of(stack, failed)['id']}/retry")
    assert ended(responses, failed.id).output_text == "At last."

    key = unique()
    running = responses.create(
        model="m", input=stack.model.script(call("work", key=key, hold=True)), background=True
    )
    stack.started(key)
    with pytest.raises(openai.ConflictError, match="still in progress"):
        responses.create(model="m", input="And?", previous_response_id=running.id)
    cancelled = responses.cancel(running.id)
    assert (cancelled.status, cancelled.output[0].status) == ("cancelled", "failed")


@on_postgres
def test_an_approval_is_a_409_or_a_wait_in_the_background(stack, responses):
    keys = unique(), unique()
    first, second = (stack.model.script(call("gated", key=key), RESULTS) for key in keys)
    with refused(openai.ConflictError, "approval_required") as raised:
        responses.create(model="m", input=first)
    ids = re.search(r"resp_\w+", raised.value.message)[0], responses.create(input=second, background=True).id
    for response_id, key in zip(ids, keys, strict=True):
        waiting = until(lambda: (found := responses.retrieve(response_id)).output and found)  # noqa: B023
        assert (waiting.status, waiting.output[0].status) == ("in_progress", "in_progress")
        stack.post(f"/v1/tool-calls/{waiting.output[0].id}/approve")
        assert json.loads(ended(responses, response_id).output_text) == [f"{key}:1"]


@on_postgres
def test_the_sdks_retry_repeats_no_call(stack, responses):
    key, gate, retry = unique(), threading.Event(), {"x-stainless-retry-count": "1"}
    prompt = stack.model.script(call("work", key=key), Turn(text=RESULTS, gate=gate))
    with pytest.raises(openai.APITimeoutError):
        responses.create(model="m", input=prompt, timeout=1)
    gate.set()
    assert json.loads(responses.create(model="m", input=prompt, extra_headers=retry).output_text) == [
        f"{key}:1"
    ]

    prompt = stack.model.script(call("work", key=key), RESULTS)
    started = responses.create(model="m", input=prompt, background=True)
    ended(responses, started.id)
    with refused(openai.ConflictError, "retry_refused"):
        responses.create(model="m", input=prompt, background=True, extra_headers=retry)
    assert len(stack.ledger(key)) == 2


@on_postgres
@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"tools": [{"type": "web_search"}]}, "tools[0].type", "'web_search'"),
        ({"tools": TOOLS * 2}, "tools", "two are called"),
        ({"tool_choice": {"type": "mcp", "server_label": "x"}}, "tool_choice.type", "'mcp'"),
        ({"input": [{"type": "item_reference", "id": "x"}]}, "input[0].id", "no item 'x'"),
        ({"input": [{"type": "function_call_output", "call_id": "\0", "output": ""}]}, "input", "answers no"),
        ({"input": [{"role": "user"}]}, "input[0]", "needs `content`"),
        ({"prompt": {"id": "x"}}, "prompt", "does not support"),
        ({"include": ["message.output_text.logprobs"]}, "include[0]", "logprobs"),
        ({"reasoning": {"summary": "detailed"}}, "reasoning.summary", "detailed"),
        ({"truncation": "middle"}, "truncation", "'auto'"),
        ({"text": {"format": {"type": "json_schema", "schema": {"type": 1}}}}, "text.format", "type"),
        ({"background": True, "store": False}, "store", "must be stored"),
        ({"previous_response_id": "resp_1_0", "conversation": "c"}, "previous_response_id", "either"),
        ({"previous_response_id": "resp_1_0"}, "previous_response_id", "no response"),
        ({"toolq_tools": ["nothing"]}, "toolq_tools", "'nothing'"),
        ({"model": "agent/nobody"}, "agent", "'nobody'"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(stack, fields, param, words):
    reply = stack.api.post("/v1/responses", json={"input": "Hello."} | fields)
    error = reply.json()["error"]
    assert (reply.status_code, error["param"]) == (400, param) and words in error["message"], error


@on_postgres
def test_a_response_that_is_not_stored_has_no_id_to_be_found_by(stack, responses):
    response = responses.create(model="m", input=stack.model.script("Hello."), store=False)
    assert response.output_text == "Hello."
    for given in (response.id, "resp_nothing"):
        with pytest.raises(openai.NotFoundError):
            responses.retrieve(given)


@on_postgres
def test_a_response_that_is_not_stored_reads_a_stored_history_and_adds_nothing_to_it(stack, responses):
    for way in ("conversation", "previous_response_id"):
        name, aside = unique(), stack.model.script(call("locate"), RESULTS)
        fields = {way: name} if way == "conversation" else {}
        first = responses.create(model="m", input=stack.model.script("Kept."), **fields)
        fields = {"model": "m", "tools": TOOLS, "store": False} | (fields or {way: first.id})
        asking = responses.create(input=aside, **fields)
        assert "Kept." in last_sent(stack, aside) and len(stack.messages(job_of(stack, first))) == 2
        if way == "conversation":
            assert responses.create(input=outputs(asking, "Oslo"), **fields).output_text == '["Oslo"]'
    new = responses.create(model="m", input=stack.model.script("Hello."), conversation=unique(), store=False)
    assert new.output_text == "Hello."


def test_what_is_not_stored_is_pruned_and_its_key_makes_no_second_job(stack):
    key, text = unique(), stack.model.script(call("add", a=1, b=2), "Done.")
    asked = {
        "/v1/responses": {"input": text},
        "/v1/chat/completions": {"messages": [{"role": "user", "content": text}]},
    }

    def send(path):
        body, headers = asked[path] | {"store": False}, {"idempotency-key": key + path}
        return stack.api.post(path, json=body, headers=headers)

    jobs = [stack.job({"id": send(path).headers["x-toolq-job-id"]}) for path in asked]
    kept = stack.api.post("/v1/responses", json={"input": text}).headers["x-toolq-job-id"]
    ended = tables.jobs.c.id.in_([kept, *(job["id"] for job in jobs)])
    earlier = tables.jobs.c.finished_at - unstored.KEPT_SECONDS
    execute(stack, update(tables.jobs).where(ended).values(finished_at=earlier))
    for job, path in zip(jobs, asked, strict=True):
        until(lambda: stack.api.get(f"/v1/jobs/{job['id']}").status_code == 404)  # noqa: B023
        assert stack.api.get(f"/v1/conversations/{job['conversation_id']}/messages").status_code == 404
        assert send(path).json()["error"]["code"] == "not_stored"
    assert stack.job({"id": kept})["status"] == "completed" and len(stack.model.requests(text)) == 6


def test_codexs_tools_are_called_in_the_form_in_which_they_came(stack, responses):
    tools = [
        {"type": "namespace", "name": "functions", "tools": [{"type": "custom", "name": "exec"}]},
        {"type": "namespace", "name": "team", "tools": [{"type": "function", "name": "ask"}]},
    ]
    prompt = stack.model.script([call("exec", input="ls"), call("team__ask")], RESULTS)
    sent = [
        {"type": "additional_tools", "role": "developer", "tools": tools},
        {"role": "user", "content": prompt},
    ]
    fields = {"model": "m", "store": False, "extra_body": {"client_metadata": {"turn": "1"}}}
    run, ask = responses.create(input=sent, **fields).output
    assert (run.type, run.name, run.input) == ("custom_tool_call", "exec", "ls")
    assert (ask.type, ask.namespace, ask.name) == ("function_call", "team", "ask")
    sent += [run.to_dict(), ask.to_dict()]
    sent += [
        {"type": f"{each.type}_output", "call_id": each.call_id, "output": each.name} for each in (run, ask)
    ]
    assert json.loads(responses.create(input=sent, **fields).output_text) == ["exec", "ask"]


def test_an_item_is_referred_to_only_by_its_own_user(stack, responses):
    [answer] = responses.create(model="m", input=stack.model.script("Secret."), user="ada").output
    sent = [
        {"type": "item_reference", "id": answer.id},
        {"role": "user", "content": stack.model.script("Yes.")},
    ]
    assert responses.create(model="m", input=sent, user="ada").output_text == "Yes."
    with pytest.raises(openai.BadRequestError, match="no item"):
        responses.create(model="m", input=sent, user="bob")
