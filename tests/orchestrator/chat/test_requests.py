"""One request, and its reply or its error."""

import json

import openai
import pytest
from pydantic import BaseModel

from tests.harness.processes import unique
from tests.orchestrator.chat.helpers import LOCATE, TOOLS, job_of, on_chat, prompt, results_in, said, sent
from toolq.testing import RESULTS, HttpError, Turn, call


class City(BaseModel):
    name: str


def test_workers_calls_run_and_stay_out_of_the_reply(stack, chat):
    messages = prompt(stack, Turn(text="Let me add.", calls=call("add", a=1, b=2)), RESULTS)
    reply = chat.create(model="scripted", messages=messages)
    assert (results_in(reply), said(reply).tool_calls, reply.choices[0].finish_reason) == (
        ["3"],
        None,
        "stop",
    )
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (200, 220)
    assert reply.usage.prompt_tokens_details.cached_tokens == 0
    assert reply.usage.completion_tokens_details.reasoning_tokens == 0
    assert job_of(stack, reply)["tool_calls"][0]["result"] == 3


@on_chat
def test_the_safety_identifier_is_the_user_of_a_request_that_names_none(stack, client):
    messages = prompt(stack, "ok")
    replies = [
        client.chat.completions.create(model="m", messages=messages, safety_identifier="ann"),
        client.responses.create(model="m", input=messages, safety_identifier="ann"),
        client.chat.completions.create(model="m", messages=messages, safety_identifier="ann", user="bob"),
    ]
    assert [job_of(stack, reply)["user"] for reply in replies] == ["ann", "ann", "bob"]
    assert [body["safety_identifier"] for body in sent(stack, messages)] == ["ann"] * 3


@on_chat
def test_parameters_and_system_messages_reach_the_model_as_they_were_given(stack, chat):
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "developer", "content": [{"type": "text", "text": "Be kind."}]},
        *prompt(stack, "ok"),
        {"role": "system", "content": "Answer in JSON."},
    ]
    params = {"temperature": 0, "max_tokens": 9, "stop": ["x"], "response_format": {"type": "json_object"}}
    unsent = {
        "n": 1,
        "seed": None,
        "store": True,
        "user": "u-1",
        "metadata": {"ticket": "7"},
        "logprobs": False,
    }
    extra = {"top_k": 4, "toolq_tools": []}
    job = job_of(stack, chat.create(model="other", messages=messages, extra_body=extra, **params, **unsent))
    assert sent(stack, messages) == [{"model": "other", "messages": messages, "top_k": 4, **params}]
    assert (job["user"], job["metadata"]) == ("u-1", {"ticket": "7"})


@on_chat
def test_the_requests_tool_hides_a_workers_of_the_same_name(stack, chat):
    messages = prompt(stack, call("add", who="me"))
    own = [{"type": "function", "function": LOCATE | {"name": "add"}}]
    reply = chat.create(model="m", messages=messages, tools=own, extra_body={"toolq_tools": ["add", "echo"]})
    assert said(reply).tool_calls[0].function.name == "add"
    assert [tool["function"]["name"] for tool in sent(stack, messages)[0]["tools"]] == ["echo", "add"]


@on_chat
def test_allowed_tools_narrows_the_offer(stack, chat):
    messages = prompt(stack, call("locate", who="me"))
    allowed = {"mode": "required", "tools": [{"type": "function", "function": {"name": "locate"}}]}
    choice = {"type": "allowed_tools", "allowed_tools": allowed}
    chat.create(model="m", messages=messages, tools=TOOLS, tool_choice=choice)
    assert [(body["tools"], body["tool_choice"]) for body in sent(stack, messages)] == [(TOOLS, "required")]


@on_chat
def test_a_forced_choice_holds_until_the_client_has_a_call_but_once_for_a_workers_tool(stack, chat):
    messages = prompt(stack, call("add", a=1, b=1), call("locate", who="me"))
    chat.create(model="m", messages=messages, tools=TOOLS, tool_choice="required")
    assert [body.get("tool_choice") for body in sent(stack, messages)] == ["required", "required"]

    messages, forced = (
        prompt(stack, call("add", a=1, b=1), "2"),
        {"type": "function", "function": {"name": "add"}},
    )
    chat.create(model="m", messages=messages, tools=TOOLS, tool_choice=forced)
    assert [body.get("tool_choice") for body in sent(stack, messages)] == [forced, None]


def test_parse_gives_the_model_after_a_repair_and_out_of_a_code_fence(stack, chat):
    messages = prompt(stack, '{"name": 3}', '```json\n{"name": "Oslo"}\n```')
    assert said(chat.parse(model="m", messages=messages, response_format=City)).parsed == City(name="Oslo")


def test_parse_gives_the_model_that_follows_thinking(stack, chat):
    messages = prompt(stack, '<think>North.</think>\n{"name": "Oslo"}')
    assert said(chat.parse(model="m", messages=messages, response_format=City)).parsed == City(name="Oslo")


def test_a_reply_that_was_cut_off_ends_with_length(stack, chat):
    with pytest.raises(openai.LengthFinishReasonError):
        messages = prompt(stack, Turn(text='{"na', finish_reason="length"))
        chat.parse(model="m", messages=messages, response_format=City)
    messages = prompt(stack, Turn(calls=call("locate", who="me"), finish_reason="length"))
    [choice] = chat.create(model="m", messages=messages, tools=TOOLS, max_tokens=5).choices
    assert (choice.finish_reason, choice.message.tool_calls, len(sent(stack, messages))) == (
        "length",
        None,
        1,
    )


def test_a_refusal_is_a_reply_whether_streamed_or_not(stack, chat):
    messages = prompt(stack, Turn(message={"role": "assistant", "content": None, "refusal": "No."}))
    with chat.stream(model="m", messages=messages) as stream:
        replies = [stream.get_final_completion(), chat.create(model="m", messages=messages)]
    assert [(said(reply).content, said(reply).refusal) for reply in replies] == [(None, "No.")] * 2
    filtered = chat.create(model="m", messages=prompt(stack, Turn(text="", finish_reason="content_filter")))
    assert filtered.choices[0].finish_reason == "content_filter"


@on_chat
@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"n": 2}, "n"),
        ({"logprobs": True}, "logprobs"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "robot", "content": "x"}]}, "messages[0].role"),
        ({"messages": [{"role": "tool", "tool_call_id": "a", "content": "x"}]}, "messages"),
        ({"tools": TOOLS * 2}, "tools"),
        ({"tools": [{"type": "custom", "custom": {"name": "x"}}]}, "tools[0].type"),
        ({"tools": TOOLS, "functions": [LOCATE]}, "functions"),
        ({"functions": [LOCATE], "toolq_tools": ["add"]}, "toolq_tools"),
        ({"toolq_tools": ["nothing"]}, "toolq_tools"),
        ({"toolq_tool": ["add"]}, "toolq_tool"),
        ({"tool_choice": {"type": "function", "function": {"name": "nothing"}}}, "tool_choice"),
        ({"response_format": {"type": "json_schema"}}, "response_format"),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": 3}}}},
            "response_format",
        ),
    ],
)
def test_a_bad_request_is_a_400_that_names_its_field(stack, chat, fields, param):
    with pytest.raises(openai.BadRequestError) as raised:
        chat.create(model="m", messages=prompt(stack, "ok"), extra_body=fields)
    assert (raised.value.type, raised.value.param) == ("invalid_request_error", param)


@on_chat
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("status", "code", "exception", "told"),
    [
        (400, "context_length_exceeded", openai.BadRequestError, "context_length_exceeded"),
        (404, "model_not_found", openai.NotFoundError, "model_error"),
        (429, "insufficient_quota", openai.RateLimitError, "insufficient_quota"),
        (200, "bio_policy", openai.BadRequestError, "model_error"),
        (401, "invalid_api_key", openai.InternalServerError, "model_error"),
    ],
)
def test_a_failed_job_raises_the_usual_exception_and_is_not_started_again(
    stack, chat, stream, status, code, exception, told
):
    messages = prompt(stack, HttpError(status, {"error": {"code": code, "message": "It cannot be."}}))
    with pytest.raises(exception) as raised:
        list(chat.create(model="m", messages=messages, stream=stream))
    assert (raised.value.code, len(sent(stack, messages))) == (told, 1)
    assert stack.job({"id": raised.value.response.headers["x-toolq-job-id"]})["status"] == "failed"


def test_an_approval_is_a_409_and_the_same_key_gets_the_answer_afterwards(stack, chat):
    key = unique()
    messages = prompt(stack, call("gated", key=key), RESULTS)
    request = {"model": "m", "messages": messages, "extra_headers": {"Idempotency-Key": key}}
    with pytest.raises(openai.ConflictError) as raised:
        chat.create(**request)
    assert (raised.value.code, raised.value.response.headers["x-should-retry"]) == (
        "approval_required",
        "false",
    )
    [waiting] = stack.job({"id": raised.value.body["job_id"]})["tool_calls"]
    stack.post(f"/v1/tool-calls/{waiting['id']}/approve")
    reply = chat.create(**request)
    assert results_in(reply) == [f"{key}:1"] and chat.create(**request) == reply
    with pytest.raises(openai.ConflictError, match="another request"):
        chat.create(**request, temperature=1)


@on_chat
def test_the_default_model_is_listed_and_the_routes_are_documented(stack, client):
    assert [model.id for model in client.models.list()] == ["scripted"]
    assert [client.models.retrieve(name).id for name in ("scripted", "org/m")] == ["scripted", "org/m"]
    paths = stack.get("/openapi.json")["paths"]
    assert "ChatCompletionRequest" in json.dumps(paths["/v1/chat/completions"]) and "/v1/models" in paths
