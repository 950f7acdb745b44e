import json

import httpx2
import openai
import pytest

from tests.orchestrator.providers.helpers import ask_once, sent_call
from toolq.testing import RESULTS, ScriptedModel, Turn, call

ASKED = {"role": "assistant", "content": None, "tool_calls": [sent_call()]}
ANSWERED = {"role": "tool", "tool_call_id": "call_1", "content": "3"}
SAID = {"role": "assistant", "content": "hi"}


def user(prompt):
    return {"role": "user", "content": prompt}


def post(model, *messages, **fields):
    body = json.dumps({"model": "m", "messages": messages, **fields})
    return httpx2.post(f"{model.url}/chat/completions", content=body, trust_env=False, verify=False)


def answer(model, *messages):
    return post(model, *messages).json()["choices"][0]["message"]["content"]


def test_the_turn_is_counted_from_the_newest_prompt_and_the_last_one_repeats(model):
    old, new = user(model.script("old")), user(model.script("one", "two", prompt="go"))
    assert answer(model, old, SAID, new) == "one"
    assert answer(model, old, SAID, new, SAID, user("again")) == "two"
    assert answer(model, new, SAID, SAID, SAID) == "two"
    assert [request.path for request in model.requests("go")] == ["/v1/chat/completions"] * 3


def test_a_function_makes_its_turn_from_the_results(model):
    assert (
        answer(model, user(model.script("", lambda results: f"It is {results[0]}.")), ASKED, ANSWERED)
        == "It is 3."
    )
    assert answer(model, user(model.script(Turn(text=RESULTS))), ASKED, ANSWERED) == '["3"]'


def test_a_mistake_in_a_script_is_explained(model):
    assert "model.script" in post(model, user("unscripted")).text
    assert "IndexError" in post(model, user(model.script(lambda results: results[0]))).text
    with pytest.raises(TypeError, match="A turn is"):
        model.script({"name": "add"})
    assert not model.refused


@pytest.mark.parametrize(
    ("messages", "fields", "reason"),
    [
        ([ASKED], {}, "unanswered"),
        ([ASKED, user("well?"), ANSWERED], {}, "unanswered"),
        ([ANSWERED], {}, "no open call"),
        ([ASKED, ANSWERED, ASKED, ANSWERED], {}, "repeated"),
        ([ASKED | {"tool_calls": [sent_call("a.b")]}, ANSWERED], {}, "invalid"),
        ([ASKED | {"tool_calls": [sent_call(arguments='{"a": NaN}')]}, ANSWERED], {}, "JSON object"),
        ([SAID | {"content": None}], {}, "no content"),
        ([SAID | {"tool_calls": []}], {}, "empty"),
        ([user("\ud800")], {}, "surrogates"),
        ([], {"tools": []}, "empty"),
        ([], {"tool_choice": "auto"}, "needs tools"),
    ],
)
def test_what_real_providers_refuse_is_refused(model, messages, fields, reason):
    assert post(model, user(model.script("ok")), *messages, **fields).status_code == 400
    assert reason in model.refused[0]


def test_raw_messages_and_deltas_are_sent_as_they_are(model):
    prompt = model.script(
        Turn(message={"content": "raw"}, deltas=[{"content": "delta"}], finish_reason="length")
    )
    assert ask_once(model.url, prompt).text == "raw"
    streamed = ask_once(model.url, prompt, stream=True)
    assert (streamed.text, streamed.truncated) == ("delta", True)


def test_the_sdks_own_stream_helpers_read_both_apis(model):
    prompt = model.script(Turn(text="One moment.", calls=call("find", name="Ada")))
    with openai.OpenAI(base_url=model.url, api_key="x") as client:
        with client.chat.completions.stream(model="m", messages=[user(prompt)]) as stream:
            message = stream.get_final_completion().choices[0].message
        with client.responses.stream(model="m", input=prompt) as stream:
            response = stream.get_final_response()
        assert message.content == response.output_text == "One moment."
        assert message.tool_calls[0].function.arguments == response.output[-1].arguments == '{"name": "Ada"}'
        without_reasoning = [user(prompt), response.output[1].to_dict()]
        with pytest.raises(openai.BadRequestError, match="needs the reasoning"):
            client.responses.create(model="m", input=without_reasoning)


def test_a_port_may_be_chosen_and_is_given_back():
    with ScriptedModel() as first:
        port = httpx2.URL(url := first.url).port
        with pytest.raises(OSError), ScriptedModel(port=port):
            pass
    with ScriptedModel(port=port) as second:
        assert second.url == url
