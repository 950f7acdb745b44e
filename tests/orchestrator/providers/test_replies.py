import json
import re

import pytest

from tests.orchestrator.providers.helpers import SUM, USER, completion, events, read, request_body, sent_call
from toolq.orchestrator.providers.types import ModelFailure

REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
ITEM = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "add", "arguments": SUM}


def said(text, **fields):
    return {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": text}],
        **fields,
    }


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        *((empty, {}) for empty in ("", " \n", None, "null", '""', {})),
        *(
            (text, {"a": 1, "b": 2})
            for text in (
                {"a": 1, "b": 2},
                json.dumps(SUM),
                json.dumps(json.dumps(SUM)),
                f"```json\n{SUM}\n```",
                f" ```{SUM}```\n",
                json.dumps(f"```JSON\r\n{SUM}\r\n```"),
                f"\ufeff{SUM}",
            )
        ),
        (f'{{"a": {10**40}}}', {"a": 10**40}),
        ('{"a\\ud800": "x\\u0000\\udfff😀"}', {"a\ufffd": "x\0\ufffd😀"}),
        ('{"code": "```a```"}', {"code": "```a```"}),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_arguments_are_read_as_the_object_that_was_meant(sent, meant):
    reply = read(completion(tool_calls=[sent_call(arguments=sent)]))
    assert reply.calls[0].arguments == meant
    assert json.loads(reply.message["tool_calls"][0]["function"]["arguments"]) == meant


@pytest.mark.parametrize(
    "sent",
    [
        '{"a": 1',
        "{'a': 1}",
        '{"a": 1,}',
        "[1]",
        "7",
        "true",
        '"hi"',
        SUM * 2,
        "``````",
        "[" * 100_000,
        '{"a":' * 70 + "1" + "}" * 70,
    ],
    ids=lambda text: text[:12],
)
def test_malformed_arguments_are_kept_and_never_guessed(sent):
    reply = read(completion(tool_calls=[sent_call(arguments=sent)]))
    assert (reply.calls[0].arguments, reply.calls[0].raw_arguments) == (None, sent)
    assert reply.message["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize(
    "sent",
    [
        *(f'{{"amount": {n}}}' for n in ("NaN", "Infinity", "-Infinity", '[{"b": 1e999}]', "9" * 5000)),
        {"amount": float("nan")},
    ],
    ids=lambda sent: str(sent)[:24],
)
def test_a_number_that_is_not_finite_is_refused_and_not_read_as_null(sent):
    [call] = read(completion(tool_calls=[sent_call(arguments=sent)])).calls
    assert call.arguments is None and "amount: a number must be finite" in repr(call)


def test_large_arguments_arrive_whole():
    arguments = {"text": "x" * 3_000_000}
    reply = read(completion(tool_calls=[sent_call(arguments=json.dumps(arguments))]), size=16384)
    assert reply.calls[0].arguments == arguments


def test_only_unusable_ids_are_replaced():
    ids = ["good", "good", "used", "", None, 7, ["x"], "functions.add:0", "x" * 41, "a\n"]
    reply = read(completion(tool_calls=[sent_call(id=sent) for sent in ids]), used_call_ids={"used"})
    assert len(reply.calls) == len(ids) and reply.calls[0].id == "good"
    assert all(re.fullmatch("[A-Za-z0-9]{9}", call.id) for call in reply.calls[1:])


@pytest.mark.parametrize(
    ("sent", "name", "replayed"),
    [
        (" add\n", "add", "add"),
        ("a.b c", "a.b c", "a_b_c"),
        (None, "", "unnamed"),
        ("x" * 99, "x" * 99, "x" * 64),
    ],
)
def test_a_name_is_reported_as_written_and_replayed_valid(sent, name, replayed):
    reply = read(completion(tool_calls=[sent_call(sent)]))
    assert (reply.calls[0].name, reply.message["tool_calls"][0]["function"]["name"]) == (name, replayed)


@pytest.mark.parametrize(
    "message",
    [
        {"tool_calls": [{"function": {"name": "add", "arguments": SUM}}]},
        {"tool_calls": [None, {"name": "add", "arguments": SUM}]},
        {"tool_calls": [{"function": {"name": "add", "parameters": SUM}}]},
        {"tool_calls": sent_call()},
        {"tool_calls": [], "function_call": {"name": "add", "arguments": SUM}},
    ],
)
def test_a_call_is_found_in_any_shape(message):
    assert [(c.name, c.arguments) for c in read(completion(**message)).calls] == [("add", {"a": 1, "b": 2})]


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (None, ""),
        ([{"type": "thinking", "text": "hm"}, {"type": "text", "text": "a"}, "b"], "ab"),
        ("a\0\ud800", "a\0\ufffd"),
    ],
)
def test_a_reply_without_calls_is_an_answer(content, text):
    reply = read(completion("tool_calls", content=content, tool_calls=[]))
    assert (reply.text, reply.message) == (text, {"role": "assistant", "content": text})


def test_a_reply_at_the_token_limit_is_truncated():
    assert read(completion("length", tool_calls=[sent_call()])).truncated
    assert read({"status": "incomplete", "output": [ITEM]}, "responses").truncated
    assert not read(completion("stop", tool_calls=[sent_call()])).truncated


@pytest.mark.parametrize(
    ("api", "body", "words"),
    [
        ("chat", completion(content=None, refusal="No."), "No."),
        ("chat", completion("content_filter", tool_calls=[sent_call()]), "content filter"),
        ("chat", {"choices": [{"finish_reason": "content_filter"}]}, "content filter"),
        ("responses", {"output": [said("", content=[{"type": "refusal", "refusal": "No."}])]}, "No."),
        (
            "responses",
            {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}},
            "content filter",
        ),
    ],
)
def test_a_refusal_has_its_words_and_no_calls(api, body, words):
    reply = read(body, api)
    assert words in reply.refusal and not reply.calls and not reply.truncated


@pytest.mark.parametrize(
    ("count", "expected"),
    [(7, 7), ("7", 7), (7.0, 7), (-1, 0), (None, 0), (True, 0), (1e999, 0), (10**30, 0)],
)
def test_token_counts_are_sane(count, expected):
    assert (
        read(completion(content="a") | {"usage": {"prompt_tokens": count}}).bill.tokens.input_tokens
        == expected
    )


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"<html>Bad gateway</html>",
        b'{"choices": [',
        b"[" * 100_000,
        {},
        [],
        {"choices": []},
        completion("error"),
        {"status": "failed"},
    ],
    ids=lambda body: str(body)[:20],
)
def test_a_body_that_holds_no_reply_is_worth_another_try(api, body):
    with pytest.raises(ModelFailure) as raised:
        read(body, api)
    assert raised.value.retryable


def test_reasoning_is_echoed_only_to_the_model_that_made_it():
    echoed = {"reasoning_content": "secret", "reasoning": "secret", "reasoning_details": [{"data": "secret"}]}
    reply = read(completion(tool_calls=[sent_call(extra_content={"google": "secret"})], **echoed))
    message = request_body("chat", reply)["messages"][0]
    assert echoed.items() <= message.items() and message["tool_calls"][0]["extra_content"] == {
        "google": "secret"
    }
    assert "secret" not in str(
        [reply.message, request_body("chat", reply, model="other"), request_body("responses", reply)]
    )


def test_output_items_are_replayed_in_order_only_to_the_model_that_made_them():
    odd = ITEM | {"call_id": "", "name": "a.b", "arguments": "{"}
    reply = read({"output": [REASONING, odd, said("wait", id="msg_1", phase="commentary")]}, "responses")
    reasoning, call, message = request_body("responses", reply)["input"]
    assert reasoning == REASONING and message["phase"] == "commentary"
    assert call == ITEM | {"call_id": reply.calls[0].id, "name": "a_b", "arguments": "{}"}
    elsewhere = str([request_body("responses", reply, model="other"), request_body("chat", reply)])
    assert "sealed" not in elsewhere and "fc_1" not in elsewhere


def test_reasoning_that_the_server_would_refuse_is_not_replayed():
    forgotten = read({"output": [REASONING | {"encrypted_content": None}, ITEM]}, "responses")
    assert request_body("responses", forgotten)["input"] == [{k: v for k, v in ITEM.items() if k != "id"}]
    alone = read({"status": "incomplete", "output": [REASONING]}, "responses")
    assert [item["role"] for item in request_body("responses", USER, alone)["input"]] == ["user", "assistant"]


def test_commentary_is_no_part_of_the_answer():
    output = [said("Let me see.", phase="commentary"), said("{}", phase="final_answer")]
    assert read({"output": output}, "responses").text == "{}"


def test_a_result_that_the_server_made_up_is_not_replayed():
    reply = read({"output": [ITEM, {"type": "function_call_output", "call_id": "call_1"}]}, "responses")
    assert request_body("responses", reply)["input"] == [ITEM]


def test_thinking_that_is_only_in_the_total_counts_as_output():
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 2030}
    reply = read(completion(content="ok") | {"usage": usage})
    assert (reply.bill.tokens.input_tokens, reply.bill.tokens.output_tokens) == (100, 1930)


def test_a_safety_stop_that_is_called_an_error_is_a_refusal():
    body = completion("error", content="")
    body["choices"][0]["native_finish_reason"] = "PROHIBITED_CONTENT"
    assert read(body).refusal


def test_stop_sequences_cut_a_reply_of_the_api_that_has_none():
    pieces = []
    reply = read(
        {"output": [said("a, b. c")]}, "responses", pieces.append, params={"stop": [".", ","]}, stream=True
    )
    assert (reply.text, pieces) == ("a", ["a"])
    assert request_body("responses", reply)["input"] == [{"role": "assistant", "content": "a"}]


@pytest.mark.parametrize(
    ("deltas", "expected"),
    [(["one E", "N", "D two", "three"], ["one", " "]), (["one E", "N"], ["one", " ", "EN"]), (["END"], [])],
)
def test_text_streams_up_to_a_stop_sequence_in_the_api_that_has_none(deltas, expected):
    pieces, done = [], {"status": "completed", "output": [said("".join(deltas))]}
    body = events(
        *({"type": "response.output_text.delta", "delta": each} for each in deltas),
        {"type": "response.completed", "response": done},
    )
    reply = read(body, "responses", pieces.append, params={"stop": "END"}, stream=True)
    assert pieces == expected and reply.text == "".join(expected)


@pytest.mark.parametrize(
    "text", ['{"wrapped_answer": [1, 2]}', '<think>Two.</think>{"wrapped_answer":[1,2]}', "[1, 2]"]
)
def test_a_wrapped_answer_is_unwrapped(text):
    reply = read(completion(content=text), output_schema={"type": "array"})
    assert reply.text == reply.message["content"] == "[1, 2]"


def test_a_built_in_tool_that_the_caller_must_run_fails_the_job():
    with pytest.raises(ModelFailure, match="computer_call") as raised:
        read({"output": [{"type": "computer_call"}]}, "responses")
    assert not raised.value.retryable
