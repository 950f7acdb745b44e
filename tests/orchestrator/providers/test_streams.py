import json

import pytest

from tests.orchestrator.providers.helpers import chunk, completion, events, read
from toolq.orchestrator.providers.types import ModelFailure

A, B = '{"a": 1}', '{"b": 2}'
ONE = [("add", {"a": 1})]
TWO = [("add", {"a": 1}), ("mul", {"b": 2})]
TWINS = [("add", {"a": 1}), ("add", {"b": 2})]


def delta(index=None, id=None, name=None, arguments=None):
    return {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}


CASES = {
    "interleaved": (TWO, [(0, "x", "add"), (1, "y", "mul"), (0, None, None, A), (1, None, None, B)]),
    "no index": (TWO, [(None, "x", "add"), (None, None, None, A), (None, "y", "mul"), (None, None, None, B)]),
    "all at index 0": (TWINS, [(0, "x", "add", A[:3]), (0, "", "", A[3:]), (0, "y", "add", B)]),
    "interleaved by id": (TWO, [(0, "x", "add"), (0, "y", "mul"), (0, "x", None, A), (0, "y", None, B)]),
    "no index or id": (TWINS, [(None, None, "add", A), (None, None, "add", B)]),
    "one id for all": (TWINS, [(0, "x", "add", A), (1, "x", "add"), (1, "x", None, B)]),
    "one id and index for all": (TWINS, [(0, "x", "add"), (0, "", "", A), (0, "x", "add"), (0, "", "", B)]),
    "no arguments, no ids": ([("add", {}), TWO[1]], [(0, None, "add"), (0, None, "mul", B)]),
    "id and name repeated": (ONE, [(0, "x", "add", A[:3]), (0, "x", "add", A[3:]), (0, "x", "add", "")]),
    "an id for each delta": (ONE, [(0, "x", "add"), (0, "y", None, A[:3]), (0, "z", None, A[3:])]),
    "an index for each delta": (ONE, [(0, "x", "add"), (1, None, None, A[:3]), (2, None, None, A[3:])]),
    "the name in pieces": (ONE, [(0, "x", "a"), (0, None, "dd"), (0, None, None, A)]),
    "the name last": (ONE, [(0, None, None, A), (0, "x", "add")]),
    "an object": (ONE, [(0, 5, "add", {"a": 1})]),
    "a placeholder first": (ONE, [(0, "x", "add", "{}"), (0, None, None, A[:3]), (0, None, None, A[3:])]),
    "growing arguments": (ONE, [(0, "x", "add", A[:2]), (0, None, None, A[:5]), (0, None, None, A)]),
    "sent again whole": (ONE, [(0, "x", "add", A[:3]), (0, None, None, A[3:]), (0, "x", "add", A)]),
    "an empty delta": (ONE, [(0, "x", "add", A), (1,)]),
    "a pair cut in two": ([("add", {"a": "😀"})], [(0, "x", "add", '{"a":"\ud83d'), (0, "", "", '\ude00"}')]),
}


@pytest.mark.parametrize("case", CASES)
def test_deltas_are_sorted_into_the_calls_that_were_meant(case):
    expected, deltas = CASES[case]
    body = events({"choices": []}, *(chunk(tool_calls=[delta(*d)]) for d in deltas), chunk("stop"), "[DONE]")
    reply = read(body, tools=[{"name": "add"}, {"name": "mul"}])
    assert [(call.name, call.arguments) for call in reply.calls] == expected


TEXT = events(chunk(content="é\u2028\ud83d"), chunk(content="\ude00"), chunk("stop")).replace(
    b"\\u2028", "\u2028".encode()
)


@pytest.mark.parametrize("size", [1, 7, 10_000])
@pytest.mark.parametrize(
    "body",
    [
        TEXT,
        TEXT.rstrip(),
        TEXT.replace(b"\n", b"\r\n"),
        TEXT.replace(b"\n\n", b"\n"),
        TEXT.replace(b"data: ", b"data:"),
        TEXT.replace(b": [", b":\r\ndata: ["),
        b"\xef\xbb\xbf: keep-alive\n\nevent: ping\ndata: ping\n\n" + TEXT + events("[DONE]", "{junk"),
    ],
    ids=["plain", "unended", "crlf", "no blank lines", "no space", "many lines", "noise"],
)
def test_text_survives_any_framing(body, size):
    pieces = []
    assert read(body, on_text=pieces.append, size=size, stream=True).text == "é\u2028😀"
    assert pieces == ["é\u2028", "😀"]


def test_text_is_passed_on_if_a_stream_was_asked_for_whatever_the_server_sends():
    pieces = []
    assert read(TEXT, on_text=pieces.append).text and not pieces
    read(completion(content="all"), on_text=pieces.append, stream=True)
    assert pieces == ["all"]


def test_streamed_reasoning_usage_and_truncation_are_kept():
    block = {"type": "reasoning.text", "index": 0}
    reply = read(
        events(
            chunk(reasoning_content="a", reasoning_details=[block | {"text": "a"}]),
            chunk(reasoning_content="b", reasoning_details=[block | {"text": "b", "signature": "s"}]),
            chunk("length", function_call={"name": "add", "arguments": A}),
            chunk("stop") | {"x_groq": {"usage": {"prompt_tokens": 5, "completion_tokens": 2}}},
        )
    )
    details = [block | {"text": "ab", "signature": "s"}]
    assert reply.raw["message"] == {"reasoning_content": "ab", "reasoning_details": details}
    assert (
        reply.truncated,
        reply.bill.tokens.input_tokens,
        reply.bill.tokens.output_tokens,
        len(reply.calls),
    ) == (
        True,
        5,
        2,
        1,
    )


@pytest.mark.parametrize(
    "body",
    [
        events(chunk(content="a")),
        events("[DONE]"),
        b": ping\n\n",
        events(chunk(content="a"), '{"choi', chunk("stop")),
    ],
)
def test_a_stream_that_stops_or_loses_a_piece_is_worth_another_try(api, body):
    with pytest.raises(ModelFailure) as raised:
        read(body, api)
    assert raised.value.retryable


@pytest.mark.parametrize(
    "error",
    [
        events({"error": {"message": "it broke"}}),
        events({"type": "error", "message": "it broke"}),
        events([{"error": {"message": "it broke"}}]),
        b"event: error\ndata: it broke\n\n",
        b'error: {"message": "it broke"}\n\n',
        json.dumps({"error": "it broke"}).encode(),
    ],
)
def test_an_error_in_a_stream_gives_the_providers_words(api, error):
    with pytest.raises(ModelFailure, match="it broke"):
        read(events(chunk(content="a")) + error + b"\n" + events("[DONE]"), api)


def test_what_the_last_event_leaves_out_is_taken_from_the_stream():
    item = {"type": "function_call", "id": "fc", "call_id": "x", "name": "add", "arguments": ""}
    body = events(
        {"type": "response.output_text.delta", "delta": "hi"},
        {"type": "response.function_call_arguments.delta", "item_id": "fc", "delta": A},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"output": []}},
    )
    reply = read(body, "responses")
    assert (reply.text, reply.calls[0].arguments) == ("hi", {"a": 1})


def test_commentary_is_not_streamed_as_the_answer():
    pieces, sent = [], []
    items = [
        {"type": "message", "phase": phase, "content": text}
        for phase, text in (("commentary", "Let me see."), ("final_answer", "Four."))
    ]
    for item in items:
        sent.append({"type": "response.output_item.added", "item": item | {"content": []}})
        sent.append({"type": "response.output_text.delta", "delta": item["content"]})
    body = events(*sent, {"type": "response.completed", "response": {"output": items}})
    assert read(body, "responses", pieces.append, stream=True).text == "Four." == "".join(pieces)
