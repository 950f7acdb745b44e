"""Anthropic, Google, Bedrock and Mistral, through their real SDKs, against the scripted model."""

import asyncio
import base64
import gzip
import json
import sys
from itertools import pairwise

import pytest

from tests.orchestrator.providers.helpers import sent_call
from toolq.core.errors import SetupError
from toolq.core.message import Message, Origin
from toolq.local.deployment import stand_in_model
from toolq.orchestrator.providers import open_provider
from toolq.orchestrator.providers.checks import check_providers
from toolq.orchestrator.providers.models_file import Models
from toolq.orchestrator.providers.router import Router
from toolq.orchestrator.providers.types import ModelFailure, ModelRequest
from toolq.settings import Settings
from toolq.testing import RESULTS, Disconnect, HttpError, Turn, call
from toolq.testing.server import Response, Server

MODELS = {
    "anthropic": "claude-sonnet-5-5",
    "google": "gemini-3-pro-preview",
    "bedrock": "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    "mistral": "mistral-medium-latest",
    "responses": "gpt-4o",
    "chat": "gpt-4o",
}
pytestmark = pytest.mark.filterwarnings("ignore::pydantic_ai.exceptions.DeprecatedModelWarning")
ADAPTED = list(MODELS)[:4]
ADD = {"name": "add", "parameters": {"type": "object", "properties": {"a": {"type": "integer"}}}}
SUM = ADD["parameters"] | {"required": ["a"], "additionalProperties": False}
PNG, PDF = (base64.b64encode(data).decode() for data in (b"\x89PNG picture", b"%PDF-1.4 doc"))


@pytest.fixture(params=ADAPTED)
def api(request):
    return request.param


@pytest.fixture
def settings_for(model, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")

    def make(api, **more):
        for name, value in stand_in_model(model.url, api).items():
            monkeypatch.setenv(name, value)
        return Settings(model=MODELS[api], **more)

    return make


@pytest.fixture
def ask(settings_for):
    """One step through the router. It adds the reply, and a result for each call, to the messages."""

    def step(api, messages, on_text=len, settings=None, **fields):
        async def run():
            given = settings_for(api, **settings or {})
            router = Router(given, Models(), open_provider(given))
            history = [router.default.encode(message, given.model) for message in messages]
            try:
                choice = router.choose([(Models().entry(given.model), None)], {})
                return await choice.ask(ModelRequest(given.model, history, **fields), on_text)
            finally:
                await router.close()

        reply = asyncio.run(run())
        messages.append(Message(reply.message, Origin.MODEL, reply.raw))
        messages.extend(Message.result(each.id, each.name, str(each.arguments)) for each in reply.calls)
        return reply

    return step


def test_a_job_calls_tools_and_may_change_its_provider_and_back(model, ask, api, stream):
    first = Turn(text="One moment.", calls=[call("add", a=1), call("add", a=2)])
    prompt = model.script(first, call("add", a=3), RESULTS)
    messages, pieces = [Message.prompt(prompt)], []
    other = ADAPTED[ADAPTED.index(api) - 1]
    for each in (api, other, api):
        last = ask(each, messages, pieces.append, instructions="Be brief.", tools=[ADD], stream=stream)
    assert json.loads(last.text) == ["{'a': 1}", "{'a': 2}", "{'a': 3}"] and not model.refused
    assert (last.usage.input_tokens, last.usage.output_tokens, last.usage.estimated_tokens) == (100, 10, 0)
    assert "".join(pieces) == ("One moment." + last.text if stream else "")
    sent = [json.dumps(request.body) for request in model.requests(prompt)]
    assert all("Be brief." in each for each in sent)
    signed = ["c2NyaXB0ZWQh" in each for each in sent]
    assert signed == [False, False, api in ("anthropic", "google")], "a signature goes only to its own model"


def test_each_fault_is_sent_once_and_has_its_kind(model, ask, api, stream):
    faults = {
        "unavailable": [HttpError(503), Disconnect(), Turn(text="a b", cut=True)],
        "rate_limited": [HttpError(429, headers={"Retry-After": "7"})],
        "bad_key": [
            HttpError(
                401, {"message": "scripted-key is wrong", "error": {"message": "scripted-key is wrong"}}
            )
        ],
        "too_long": [
            HttpError(400, {"message": "prompt is too long", "error": {"message": "prompt is too long"}})
        ],
        "bad_reply": [Turn(text="", finish_reason="MALFORMED_FUNCTION_CALL")],
    }
    for kind, turns in faults.items():
        for turn in turns:
            prompt = model.script(turn)
            with pytest.raises(ModelFailure) as raised:
                ask(api, [Message.prompt(prompt)], stream=stream)
            failure = raised.value
            assert (failure.kind, len(model.requests(prompt))) == (kind, 1), failure.message
            assert failure.retry_after == (7 if kind == "rate_limited" else None)
            assert "scripted-key" not in failure.message
    assert failure.usage.total_tokens == 110


@pytest.mark.parametrize("api", MODELS)
def test_pictures_and_documents_go_in_messages_and_in_results(model, ask, api):
    files = [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{PDF}"}},
    ]
    prompt = model.script(call("add", a=1), "Seen.")
    messages = [Message({"role": "user", "content": [{"type": "text", "text": prompt}, *files]}, Origin.USER)]
    [asked] = ask(api, messages, tools=[ADD]).calls
    messages[-1] = Message.result(asked.id, "add", [{"type": "text", "text": "Two files."}, *files])
    ask(api, messages, tools=[ADD])
    sent = json.dumps(model.requests(prompt)[-1].body)
    assert (sent.count(PNG), sent.count(PDF)) == (2, 2) and not model.refused


def test_a_file_that_the_model_cannot_be_given_becomes_a_note(model, ask, api):
    prompt = model.script("No.")
    urls = ["data:application/zip;base64,AAAA", "s3://bucket/a.png", "data:broken"]
    parts = [
        {"type": "text", "text": prompt},
        *({"type": "image_url", "image_url": {"url": url}} for url in urls),
    ]
    ask(api, [Message({"role": "user", "content": parts}, Origin.USER)])
    assert json.dumps(model.requests(prompt)[0].body).count("cannot read") == 3


def test_a_link_goes_to_a_provider_that_opens_links_and_is_never_downloaded(model, ask, api):
    downloads = []

    async def serve(path, _):
        downloads.append(path)
        return Response.of(200, "A file.")

    site = Server(serve, 0)
    root = f"http://127.0.0.1:{site.port}"
    links = [{"type": "image_url", "image_url": {"url": f"{root}/{name}"}} for name in ("a.png", "photo")]
    links += [
        {"type": "file", "file": {"file_url": f"{root}/{name}"}} for name in ("a.pdf?v=1", "7", "a.txt")
    ]
    prompt = model.script(call("add", a=1), "Seen.")
    messages = [Message({"role": "user", "content": [{"type": "text", "text": prompt}, *links]}, Origin.USER)]
    try:
        [asked] = ask(api, messages, tools=[ADD]).calls
        messages[-1] = Message.result(asked.id, "add", links)
        ask(api, messages, tools=[ADD])
    finally:
        site.stop()
    sent = json.dumps(model.requests(prompt)[-1].body)
    assert sent.count("cannot open") == (2 if api in ("anthropic", "mistral") else 10)
    assert sent.count(root) == 10 and not downloads


def test_params_a_schema_and_a_forced_tool_reach_the_provider(model, ask, api):
    prompt = model.script('```json\n{"a": 1}\n```')
    params = {"max_completion_tokens": 4321, "stop": "HALT", "user": "not for this API", "extra_headers": {}}
    forced = {"type": "function", "function": {"name": "add"}}
    ask(api, [Message.prompt(prompt)], params=params, output_schema=SUM)
    ask(api, [Message.prompt(prompt)], tools=[ADD], tool_choice=forced)
    first, second = (json.dumps(request.body) for request in model.requests(prompt))
    assert all(each in first for each in ("4321", "HALT", "required")) and "not for this API" not in first
    assert any(
        word in second for word in ('"any"', '"ANY"', '"tool"', '"required"', "must call the tool `add`")
    )
    in_json = ask(api, [Message.prompt(prompt)], params={"response_format": {"type": "json_object"}})
    assert json.loads(in_json.text) == {"a": 1}


def test_a_temperature_reaches_a_model_that_has_one(model, ask, api, monkeypatch):
    monkeypatch.setitem(MODELS, "anthropic", "claude-sonnet-4-6")
    prompt = model.script("Ok.")
    ask(api, [Message.prompt(prompt)], params={"temperature": 0.125})
    assert '"temperature": 0.125' in json.dumps(model.requests(prompt)[0].body)


@pytest.mark.parametrize(("api", "mark"), [("anthropic", "cache_control"), ("bedrock", "cachePoint")])
def test_caching_is_asked_for_and_so_is_thinking(model, ask, api, mark):
    prompt = model.script("Ok.")
    ask(api, [Message.prompt(prompt)], instructions="Rules.", params={"reasoning_effort": "low"})
    sent = json.dumps(model.requests(prompt)[0].body)
    assert mark in sent and '"thinking"' in sent


@pytest.mark.parametrize(("finish", "truncated"), [("length", True), ("content_filter", False)])
@pytest.mark.parametrize("api", ADAPTED[:3])
def test_a_cut_or_filtered_reply_says_so(model, ask, api, finish, truncated):
    reply = ask(api, [Message.prompt(model.script(Turn(text="It is", finish_reason=finish)))])
    assert (reply.truncated, bool(reply.refusal)) == (truncated, not truncated)


def test_a_history_from_elsewhere_is_put_in_a_shape_that_the_provider_takes(model, ask, api):
    prompt = model.script("Ok.")
    bodies = [
        {"role": "assistant", "content": "Welcome."},
        {"role": "user", "content": "Add."},
        {"role": "assistant", "content": None, "tool_calls": [sent_call()]},
        {"role": "tool", "tool_call_id": "call_1", "content": ""},
        {"role": "user", "content": prompt},
    ]
    assert ask(api, Message.from_client(bodies)).text == "Ok."
    body = model.requests(prompt)[0].body
    roles = [message["role"] for message in body.get("messages") or body["contents"]]
    assert (
        roles[0] == "user"
        and ("tool", "user") not in pairwise(roles)
        and '"text": ""' not in json.dumps(body)
    )
    assert ("toolConfig" in body) == (api == "bedrock")


@pytest.mark.parametrize("params", [{"max_tokens": "many"}, {"reasoning_effort": "huge"}])
def test_a_wrong_param_is_named_and_not_retried(ask, params):
    with pytest.raises(ModelFailure, match=f"model_params: {next(iter(params))}") as raised:
        ask("anthropic", [Message.prompt("Hello.")], params=params)
    assert not raised.value.retryable


def test_claude_is_asked_to_go_on_after_a_pause(model, ask, stream):
    prompt = model.script(Turn(text="First. ", finish_reason="pause_turn"), "Second.")
    reply = ask("anthropic", [Message.prompt(prompt)], stream=stream)
    assert (reply.text, reply.usage.total_tokens) == ("First. Second.", 220)


@pytest.mark.parametrize(
    ("api", "mark"), [("anthropic", "c2NyaXB0ZWQh"), ("responses", "encrypted"), ("chat", "Hm.")]
)
def test_reasoning_that_the_provider_no_longer_takes_is_left_out(model, ask, api, mark):
    stale = HttpError(400, {"error": {"message": "Invalid `signature` in `thinking` block"}})
    thought = Turn(message={"role": "assistant", "content": "Yes.", "reasoning": "Hm."})
    prompt = model.script(thought, Turn(text="Still yes.", failures=[stale]))
    messages = [Message.prompt(prompt)]
    ask(api, messages)
    assert ask(api, [*messages, Message.prompt("Sure?")]).text == "Still yes."
    assert [mark in json.dumps(request.body) for request in model.requests(prompt)] == [False, True, False]


@pytest.mark.parametrize("setting", ["max_reply_bytes", "max_reply_values"])
def test_a_reply_past_a_limit_is_refused(model, ask, api, stream, setting):
    prompt = model.script(call("add", a=[0] * 90_000))
    with pytest.raises(ModelFailure, match=f"past TOOLQ_{setting.upper()}") as raised:
        ask(api, [Message.prompt(prompt)], settings={setting: 10_000}, tools=[ADD], stream=stream)
    assert not raised.value.retryable


@pytest.mark.parametrize("api", ["anthropic", "google", "mistral"])
def test_a_compressed_reply_is_read_and_counts_at_its_full_size(model, ask, api):
    def compressed(message):
        body = json.dumps({"error": {"message": message}, "message": message}).encode()
        return [
            Message.prompt(model.script(HttpError(400, gzip.compress(body), {"content-encoding": "gzip"})))
        ]

    for message, expected in (("Not today.", "Not today"), ("x" * 100_000, "MAX_REPLY_BYTES")):
        with pytest.raises(ModelFailure, match=expected):
            ask(api, compressed(message), settings={"max_reply_bytes": 10_000})


def test_doctor_reaches_each_provider(model, settings_for, api):
    model.script("Hello.", prompt="Hi.")
    settings = settings_for(api).model_copy(update={"model": "scripted"})
    assert asyncio.run(check_providers(settings)) == ("ok", "The server answers, and has scripted.")


def test_a_missing_key_or_extra_names_its_fix(settings_for, monkeypatch):
    settings = settings_for("anthropic")
    monkeypatch.setitem(sys.modules, "pydantic_ai.models.anthropic", None)
    with pytest.raises(SetupError, match=r"pip install 'toolq\[anthropic\]'"):
        open_provider(settings)
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(SetupError, match="ANTHROPIC_API_KEY is not set"):
        open_provider(settings)
