import pytest

from tests.orchestrator.providers.helpers import SUM, USER, request_body, sent_call
from toolq.orchestrator.providers.openai.params import RESERVED_PARAMS
from toolq.orchestrator.providers.openai.strict import fits_strict_mode
from toolq.schemas import schema_for


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def test_only_what_was_asked_for_is_sent():
    options = {
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "params": dict.fromkeys(RESERVED_PARAMS, "x"),
    }
    assert request_body("chat", **options) == {"model": "m", "messages": [USER]}
    assert request_body("responses", **options) == {"model": "m", "input": [USER], "store": False}


def test_chat_spellings_are_translated_for_responses():
    params = {
        "max_tokens": 5,
        "reasoning_effort": "low",
        "reasoning": {"summary": "auto"},
        "verbosity": "high",
        "response_format": {"type": "json_object"},
        "temperature": 0,
        "seed": 7,
        "stop": ["END"],
        "frequency_penalty": 0.5,
        "presence_penalty": 0.5,
    }
    choice = {"type": "function", "function": {"name": "add"}}
    body = request_body(
        "responses", params=params, tools=[{"name": "add"}], tool_choice=choice, instructions="JSON!"
    )
    parameters = {"type": "object", "properties": {}}
    assert body == {
        "model": "m",
        "store": False,
        "max_output_tokens": 5,
        "temperature": 0,
        "reasoning": {"summary": "auto", "effort": "low"},
        "text": {"verbosity": "high", "format": {"type": "json_object"}},
        "tools": [{"type": "function", "name": "add", "parameters": parameters, "strict": False}],
        "tool_choice": {"type": "function", "name": "add"},
        "input": [{"role": "system", "content": "JSON!"}, USER],
    }
    assert params["reasoning"] == {"summary": "auto"}


def test_the_output_schema_wins_over_a_response_format():
    options = {"output_schema": closed(), "params": {"response_format": {"type": "json_object"}}}
    definition = {"name": "output", "schema": closed(), "strict": True}
    assert request_body("chat", **options)["response_format"] == {
        "type": "json_schema",
        "json_schema": definition,
    }
    assert request_body("responses", **options)["text"] == {"format": {"type": "json_schema", **definition}}


def test_beside_tools_the_schema_is_an_instruction_until_an_answer_breaks_it():
    options = {"output_schema": closed(total={"type": "number"}), "tools": [{"name": "add"}]}
    system = {"role": "system", "content": "Be brief."}
    for first in (
        request_body("chat", instructions="Be brief.", **options),
        request_body("chat", system, USER, **options),
    ):
        told, asked = first["messages"]
        assert "response_format" not in first and asked == USER
        assert told["content"].startswith("Be brief.") and '"total"' in told["content"]
    assert "response_format" in request_body("chat", repairing=True, **options)
    assert "response_format" in request_body("chat", tool_choice="none", **options)
    assert "format" in request_body("responses", **options)["text"]


def test_a_schema_whose_root_is_no_object_is_wrapped_with_its_references():
    item = {"anyOf": [{"$ref": "#"}, {"$ref": "#/$defs/leaf"}]}
    tree = {"type": "array", "items": item, "$defs": {"leaf": {"type": "integer"}}}
    sent = request_body("responses", output_schema=tree)["text"]["format"]["schema"]
    [name] = sent["required"]
    assert sent["type"] == "object" and item["anyOf"][0] == {"$ref": "#"}
    assert not schema_for(sent).problems({name: [1, [2, []]]})
    assert schema_for(sent).problems({name: [1, ["2"]]})


def test_a_providers_own_tools_are_offered_beside_the_jobs(api):
    params = {"tools": [{"type": "web_search"}, {"type": "function", "function": {"name": "unserved"}}]}
    assert request_body(api, params=params)["tools"] == [{"type": "web_search"}]
    both = request_body(api, params=params, tools=[{"name": "add"}])["tools"]
    assert [tool["type"] for tool in both] == ["function", "web_search"]


@pytest.mark.parametrize(
    ("schema", "fits"),
    [
        (
            closed(
                a={"type": ["string", "null"], "format": "date"}, b={"type": "array", "items": {"$ref": "#"}}
            ),
            True,
        ),
        (closed(a={"anyOf": [{"$ref": "#/$defs/A"}, {"type": "null"}]}) | {"$defs": {"A": closed()}}, True),
        (closed(a={"type": "string"}) | {"required": []}, False),
        (closed(a={"type": "object"}), False),
        (closed(a={}), False),
        (closed(a=True), False),
        (closed(a={"type": "array"}), False),
        (closed(a={"type": "string", "format": "uri"}), False),
        (closed(a={"type": "string", "not": {"const": "a"}}), False),
        (closed(a={"$ref": "#", "description": "more"}), False),
        ({"type": "array", "items": closed()}, False),
    ],
)
def test_strict_is_claimed_only_within_its_subset(schema, fits):
    assert fits_strict_mode(schema) is fits


def test_a_clients_messages_are_translated_for_responses():
    parts = [
        {"type": "text", "text": "see"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA", "detail": "low"}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": "AA"}},
    ]
    assert request_body(
        "responses",
        {"role": "developer", "content": "be brief", "name": "ops"},
        {"role": "user", "content": parts},
        {"role": "assistant", "content": parts[:1], "tool_calls": [sent_call()]},
        {"role": "tool", "tool_call_id": "call_1", "content": "3"},
    )["input"] == [
        {"role": "developer", "content": "be brief"},
        {
            "role": "user",
            "content": [
                {"type": "input_text", "text": "see"},
                {"type": "input_image", "image_url": "data:image/png;base64,AA", "detail": "low"},
                {"type": "input_file", "filename": "a.pdf", "file_data": "AA"},
            ],
        },
        {"role": "assistant", "content": "see"},
        {"type": "function_call", "call_id": "call_1", "name": "add", "arguments": SUM},
        {"type": "function_call_output", "call_id": "call_1", "output": "3"},
    ]


def test_what_a_client_replays_is_cleaned():
    dumped = {
        "role": "assistant",
        "content": "a\ud800\0",
        "tool_calls": [],
        "refusal": None,
        "annotations": [],
    }
    assert request_body("chat", dumped)["messages"] == [{"role": "assistant", "content": "a\ufffd\0"}]


@pytest.mark.parametrize(("model", "call_id"), [("m", "x" * 50), ("mistral-large", "call_1")])
def test_an_id_that_a_model_would_refuse_is_changed_in_the_call_and_its_result(model, call_id):
    asked = {"role": "assistant", "tool_calls": [sent_call(id=call_id)]}
    answered = {"role": "tool", "tool_call_id": call_id, "content": "3"}
    asked, answered = request_body("chat", asked, answered, model=model)["messages"]
    assert asked["tool_calls"][0]["id"] == answered["tool_call_id"] and len(answered["tool_call_id"]) == 9


ASKS = {"role": "assistant", "content": None, "tool_calls": [sent_call(), sent_call(id="call_2")]}
ANSWERS = [{"role": "tool", "tool_call_id": f"call_{n}", "content": "3"} for n in (1, 2)]


@pytest.mark.parametrize(
    ("model", "stand_in"),
    [("gemini-3-pro", "skip_thought_signature_validator"), ("deepseek-v4", "'reasoning_content': ''")],
)
def test_another_models_call_gets_the_stand_in_that_this_model_demands(model, stand_in):
    assert stand_in in str(request_body("chat", USER, ASKS, *ANSWERS, model=model))
    assert stand_in not in str(request_body("chat", USER, ASKS, *ANSWERS))


def test_on_mistral_the_assistant_speaks_between_a_result_and_the_user():
    messages = request_body("chat", USER, ASKS, *ANSWERS, USER, model="mistral-small")["messages"]
    assert [each["role"] for each in messages[2:]] == ["tool", "tool", "assistant", "user"]


def test_a_results_picture_follows_all_of_its_steps_results():
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    first = ANSWERS[0] | {"content": [{"type": "text", "text": "Page 1."}, picture]}
    *_, one, two, shown = request_body("chat", USER, ASKS, first, ANSWERS[1])["messages"]
    assert (one["content"], two["content"], shown["role"], shown["content"][1]) == (
        "Page 1.",
        "3",
        "user",
        picture,
    )
