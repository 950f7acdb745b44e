"""Programs that run their own tools."""

import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.harness.processes import unique
from tests.orchestrator.chat.helpers import (
    LOCATE,
    TOOLS,
    answers,
    job_of,
    on_chat,
    prompt,
    results_in,
    said,
    sent,
)
from toolq.testing import RESULTS, Turn, call

ME, YOU = call("locate", who="me"), call("locate", who="you")


def ask(chat, messages, **fields):
    return chat.create(model="m", messages=messages, **{"tools": TOOLS} | fields)


def whole(chat, stream, **request):
    if not stream:
        return chat.create(model="m", **request)
    with chat.stream(model="m", stream_options={"include_usage": True}, **request) as events:
        return events.get_final_completion()


@pytest.mark.parametrize("stream", [False, True])
def test_the_classic_loop_resumes_one_job_with_its_hidden_history(stack, chat, stream):
    key, tokens = unique(), []
    strict = [{"type": "function", "function": LOCATE | {"strict": True}}]
    messages = prompt(
        stack, call("work", key=key), [ME, call("add", a=1, b=2), YOU], call("locate"), ME, RESULTS
    )
    while True:
        reply = whole(chat, stream, messages=messages, tools=strict)
        tokens.append(reply.usage.total_tokens)
        messages.append(said(reply).model_dump())
        if reply.choices[0].finish_reason != "tool_calls":
            break
        for asked in reversed(said(reply).tool_calls):
            where = json.loads(asked.function.arguments)["who"].upper()
            messages.append({"role": "tool", "tool_call_id": asked.id, "name": "locate", "content": where})
    told = results_in(reply)
    assert json.loads(told.pop(4))["error"] == "invalid_arguments"
    assert told == [f"{key}:1", "ME", "3", "YOU", "ME"]
    assert tokens == [220, 220, 110] and len(stack.ledger(key)) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_the_legacy_loop_gets_one_valid_call_at_a_time(stack, chat, stream):
    messages = prompt(stack, [ME, YOU], YOU, RESULTS)
    while True:
        reply = whole(chat, stream, messages=messages, functions=[LOCATE], function_call="auto")
        messages.append(said(reply).model_dump())
        if reply.choices[0].finish_reason != "function_call":
            break
        where = json.loads(said(reply).function_call.arguments)["who"].upper()
        messages.append({"role": "function", "name": said(reply).function_call.name, "content": where})
    assert results_in(reply) == ["ME", "YOU"]
    assert [len(body["tools"]) for body in sent(stack, messages)] == [1, 1, 1]


@on_chat
def test_the_legacy_loop_gives_the_model_its_thought_signatures_back(stack, chat):
    def signed(who):
        function = {"name": "locate", "arguments": json.dumps({"who": who})}
        made = {
            "id": f"call_{who}",
            "type": "function",
            "function": function,
            "extra_content": {"signature": who},
        }
        return Turn(message={"role": "assistant", "content": None, "tool_calls": [made]})

    messages = prompt(stack, signed("me"), signed("you"), "Done.")
    while asked := said(chat.create(model="m", messages=messages, functions=[LOCATE])).function_call:
        messages.append(
            {"role": "assistant", "function_call": {"name": "locate", "arguments": asked.arguments}}
        )
        messages.append({"role": "function", "name": "locate", "content": "Oslo"})
    calls = [m["tool_calls"][0] for m in sent(stack, messages)[-1]["messages"] if "tool_calls" in m]
    assert [each["extra_content"]["signature"] for each in calls] == ["me", "you"]


def test_a_legacy_job_ends_with_its_reply_and_its_conversation_can_go_on(stack, chat):
    messages = prompt(stack, call("locate"), [ME, YOU])
    reply = chat.create(model="m", messages=messages, functions=[LOCATE], function_call={"name": "locate"})
    job = job_of(stack, reply)
    assert (job["status"], json.loads(said(reply).function_call.arguments)) == ("completed", {"who": "me"})
    assert stack.run("on", conversation_id=job["conversation_id"])["output"] == "on"


@on_chat
def test_a_history_from_elsewhere_is_only_history(stack, chat):
    odd = {"id": "call_\0é", "type": "function", "function": {"name": "a.b", "arguments": "{oops"}}
    messages = [
        *prompt(stack, RESULTS),
        {"role": "function", "name": "locate", "content": "alone"},
        {"role": "assistant", "content": None, "function_call": {"name": "locate", "arguments": "{}"}},
        {"role": "assistant", "content": [], "tool_calls": [odd]},
        {"role": "tool", "tool_call_id": odd["id"], "content": "Oslo"},
    ]
    assert results_in(ask(chat, messages)) == ["alone", "No result was given.", "Oslo"]


def test_a_repeated_request_gets_its_own_reply_however_far_the_job_has_gone(stack, chat):
    first = prompt(stack, ME, YOU, RESULTS)
    second = first + answers(said(ask(chat, first)), "Oslo")
    with ThreadPoolExecutor() as threads:
        reply, twin = threads.map(lambda _: ask(chat, second), range(2))
    assert results_in(ask(chat, second + answers(said(reply), "Rome"))) == ["Oslo", "Rome"]
    assert reply == twin == ask(chat, second) and len(sent(stack, first)) == 3
    with pytest.raises(openai.ConflictError, match="already decided"):
        ask(chat, first + answers(second[1], "Bergen"))


@on_chat
def test_partial_answers_are_refused_and_store_nothing(stack, chat):
    messages = prompt(stack, [ME, YOU], RESULTS)
    asked = said(ask(chat, messages))
    trimmed = asked.model_copy(update={"tool_calls": asked.tool_calls[:1]})
    for partial in (answers(asked, "x", "y")[:-1], answers(trimmed, "x")):
        with pytest.raises(openai.BadRequestError, match=asked.tool_calls[1].id):
            ask(chat, messages + partial)
    assert results_in(ask(chat, messages + answers(asked, "Oslo", "Rome"))) == ["Oslo", "Rome"]


@on_chat
def test_the_resuming_request_says_how_the_job_goes_on(stack, chat):
    messages, result = prompt(stack, ME, "done"), "x" * 40_000
    opening = [{"role": "system", "content": "Triage."}]
    asked = said(ask(chat, opening + messages, tool_choice="required", extra_body={"toolq_tools": ["add"]}))
    later = [{"role": "system", "content": "Billing."}, *messages, *answers(asked, result)]
    chat.create(model="larger", messages=later, temperature=1)
    body = sent(stack, messages)[-1]
    assert (body["model"], body["temperature"], body.get("tool_choice")) == ("larger", 1, None)
    assert [tool["function"]["name"] for tool in body["tools"]] == ["add"]
    assert (body["messages"][0]["content"], body["messages"][-1]["content"]) == ("Billing.", result)


@on_chat
def test_a_resumed_job_can_still_read_a_long_result(stack, chat):
    messages = prompt(stack, ME, "done")
    asked = said(ask(chat, messages, extra_body={"toolq_tools": ["add", "toolq_read_result"]}))
    ask(chat, messages + answers(asked, "Oslo"))
    before, after = ({tool["function"]["name"] for tool in body["tools"]} for body in sent(stack, messages))
    assert before == after == {"add", "locate", "toolq_read_result"}


@on_chat
def test_a_clients_loop_is_not_held_to_a_jobs_limits_on_steps_and_repeats(stack, chat):
    messages = prompt(stack, *[ME] * 26, RESULTS)
    while said(reply := ask(chat, messages)).tool_calls:
        messages += answers(said(reply), "Oslo")
    assert results_in(reply) == ["Oslo"] * 26


def test_a_remark_after_the_results_follows_the_workers_answers_too(stack, chat):
    key = unique()
    messages = prompt(stack, [ME, call("work", key=key, seconds=1)], RESULTS)
    messages += [*answers(said(ask(chat, messages)), "Oslo"), {"role": "user", "content": "Hurry."}]
    reply = ask(chat, messages)
    assert results_in(reply) == ["Oslo", f"{key}:1"] and ask(chat, messages) == reply
    stored = [message["content"] for message in stack.messages(job_of(stack, reply))]
    assert stored[2:-1] == ["Oslo", f"{key}:1", "Hurry."]
    assert "Hurry." in json.dumps(sent(stack, messages)[-1])


@on_chat
def test_a_later_turn_is_a_new_job_even_after_one_that_came_to_nothing(stack, chat):
    messages = prompt(stack, ME, "Oslo.")
    first = ask(chat, messages)
    messages += answers(said(first), "Oslo")
    stack.post(f"/v1/jobs/{first._request_id}/cancel")
    with pytest.raises(openai.ConflictError, match="cancelled"):
        ask(chat, messages)
    for between in ([], [{"role": "assistant", "content": "Oslo."}]):
        later = ask(chat, messages + between + prompt(stack, "again"))
        assert said(later).content == "again" and later._request_id != first._request_id


@pytest.mark.parametrize("remarks", [[], [{"role": "user", "content": "Thanks."}]])
def test_a_step_with_an_approval_hands_out_the_clients_calls_first(stack, chat, remarks):
    key = unique()
    messages = prompt(stack, [call("gated", key=key), ME, call("add", a=1, b=1)], RESULTS)
    first = ask(chat, messages)
    messages += answers(said(first), "Oslo") + remarks
    with pytest.raises(openai.ConflictError, match=first._request_id):
        ask(chat, messages)
    stack.post(f"/v1/tool-calls/{job_of(stack, first)['tool_calls'][0]['id']}/approve")
    assert results_in(ask(chat, messages)) == [f"{key}:1", "Oslo", "2"]


@on_chat
def test_langchain_binds_tools_streams_and_gets_structured_output(stack):
    from langchain_core.messages import ToolMessage
    from langchain_openai import ChatOpenAI
    from pydantic import BaseModel

    class City(BaseModel):
        name: str

    model = ChatOpenAI(model="m", base_url=f"{stack.url}/v1", api_key="none", stream_usage=True)
    messages, bound = prompt(stack, call("add", a=1, b=2), ME, RESULTS), model.bind_tools(TOOLS)
    asked = bound.invoke(messages)
    assert [(c["name"], c["args"]) for c in asked.tool_calls] == [("locate", {"who": "me"})]
    first, *rest = bound.stream(
        [*messages, asked, ToolMessage("Oslo", tool_call_id=asked.tool_calls[0]["id"])]
    )
    answer = sum(rest, first)
    assert (json.loads(answer.content), answer.usage_metadata["total_tokens"]) == (["3", "Oslo"], 110)
    assert model.with_structured_output(City).invoke(prompt(stack, '{"name": "Oslo"}')) == City(name="Oslo")
