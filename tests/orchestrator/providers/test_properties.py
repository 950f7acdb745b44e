import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.orchestrator.providers.helpers import chunk, completion, events, read, read_or_fail
from toolq.orchestrator.providers.failures import failure_from, presentable
from toolq.orchestrator.providers.openai.arguments import UnreadableArguments, for_replay, read_arguments
from toolq.orchestrator.providers.openai.strict import fits_strict_mode
from toolq.orchestrator.retry_after import retry_after

quick = settings(
    max_examples=80, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)

words = st.sampled_from(
    ["", "add", "{}", '{"a":', "1}", "\ud83d", "\ude00", "\0", "```", "length", "error", "text"]
)
texts = words | st.text(max_size=6)
keys = st.sampled_from(["type", "text", "name", "message", "error", "code", "properties", "enum"]) | texts
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=4,
)


def shaped(*odd, **usual):
    """An object in which any field may be missing, or may hold anything."""
    fields = dict.fromkeys(odd, anything) | usual
    return st.fixed_dictionaries(
        {}, optional={key: st.one_of(value, anything) for key, value in fields.items()}
    )


def few(items):
    return st.lists(items, max_size=3)


calls = shaped(
    "extra_content", index=st.integers(0, 1), id=words, function=shaped(name=words, arguments=words)
)
messages = shaped("content", "reasoning_content", "reasoning_details", "function_call", tool_calls=few(calls))
kinds = st.sampled_from(["message", "reasoning", "function_call"])
items = shaped("id", "call_id", "name", "arguments", "content", "encrypted_content", "status", type=kinds)
usages = shaped("prompt_tokens", "output_tokens")


@quick
@given(anything | anything.map(json.dumps) | few(words).map("".join))
def test_any_arguments_give_an_object_that_replays_or_a_reason(sent):
    try:
        arguments = read_arguments(sent)
    except UnreadableArguments as problem:
        assert "JSON object" in str(problem)
    else:
        assert json.loads(for_replay(sent, arguments).encode()) == arguments


@quick
@given(messages, anything, usages)
def test_any_message_gives_a_sound_reply_or_a_failure(message, finish_reason, usage):
    read_or_fail(completion(finish_reason, **message) | {"usage": usage}, "chat")


@quick
@given(few(items), usages)
def test_any_output_gives_the_same_reply_whole_and_streamed(output, usage):
    response = {"output": output, "usage": usage}
    whole = read(response, "responses")
    streamed = read(events({"type": "response.completed", "response": response}), "responses")
    assert (whole.text, len(whole.calls)) == (streamed.text, len(streamed.calls))


@quick
@given(few(messages), st.integers(1, 200))
def test_the_text_of_any_stream_is_what_was_passed_on(deltas, size):
    pieces = []
    body = events(*(chunk(**delta) for delta in deltas), chunk("stop"))
    assert read(body, on_text=pieces.append, size=size, stream=True).text == "".join(pieces)


@quick
@given(
    st.binary() | anything | few(anything).map(lambda values: events(*map(json.dumps, values))),
    st.sampled_from(["chat", "responses"]),
)
def test_any_body_gives_a_sound_reply_or_a_failure(body, api):
    read_or_fail(body, api, size=5)


@quick
@given(anything, st.integers(200, 599), texts)
def test_any_error_gives_a_bounded_message_without_the_key(body, status, wait):
    failure = failure_from([body, "sk-secret-1"], status)
    failure = presentable(failure, ["sk-secret-1"])
    assert failure.message.encode() and len(failure.message) <= 1000 and "sk-secret-1" not in failure.message
    assert 0 <= (retry_after({"retry-after": wait}) or 0) <= 86400


@quick
@given(shaped("type", "$ref", "enum", "anyOf", "items", "format", "required", "$defs"))
def test_any_schema_fits_strict_mode_or_does_not(field):
    schema = {"type": "object", "properties": {"a": field}, "required": ["a"], "additionalProperties": False}
    assert fits_strict_mode(schema) in (True, False)
