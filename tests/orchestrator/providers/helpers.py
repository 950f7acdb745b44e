import asyncio
import json
from contextlib import asynccontextmanager

from toolq.core.message import Message
from toolq.orchestrator.providers import open_provider
from toolq.orchestrator.providers.openai.reading import APIS, ReplyReader
from toolq.orchestrator.providers.types import ModelFailure, ModelRequest
from toolq.settings import Settings
from toolq.testing import rules

SUM = '{"a": 1, "b": 2}'
USER = {"role": "user", "content": "hello"}


@asynccontextmanager
async def provider_at(url, api="chat", **settings):
    provider = open_provider(
        Settings(**{"openai_api_key": None, **settings}, openai_base_url=url, model_api=api)
    )
    try:
        yield provider
    finally:
        await provider.close()


async def ask(provider, prompt, on_text=len, **fields):
    history = [provider.encode(Message.prompt(prompt), "m")]
    return await provider.ask(ModelRequest("m", history, **fields), on_text)


def ask_once(url, prompt, api="chat", settings=None, **fields):
    async def run():
        async with provider_at(url, api, **settings or {}) as provider:
            return await ask(provider, prompt, **fields)

    return asyncio.run(run())


def sent_call(name="add", arguments=SUM, **fields):
    return {"id": "call_1", "type": "function", "function": {"name": name, "arguments": arguments}} | fields


def completion(finish_reason="stop", **message):
    return {"choices": [{"message": {"role": "assistant", **message}, "finish_reason": finish_reason}]}


def events(*items):
    return "".join(
        f"data: {item if isinstance(item, str) else json.dumps(item)}\n\n" for item in items
    ).encode()


def chunk(finish_reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


def read(body, api="chat", on_text=len, size=1 << 30, **fields):
    """The reply in a body that arrives `size` bytes at a time, checked to be safe to store and to replay."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    reader = ReplyReader(APIS[api], ModelRequest("m", [], **fields), 1 << 30, 1 << 30)
    for start in range(0, len(data), size):
        reader.feed(data[start : start + size])
        for text in reader.take_texts():
            on_text(text)
    reply = reader.reply()
    for text in reader.take_texts():
        on_text(text)
    assert_sound(reply)
    return reply


def read_or_fail(body, api, **options):
    try:
        return read(body, api, on_text=str.encode, stream=True, **options)
    except ModelFailure as failure:
        assert failure.code in ("model_error", "context_length") and failure.message
        return None


def request_body(api, *messages, model="m", **fields):
    """Each message is one from a client, or a `Reply`."""
    pairs = [(m, None) if isinstance(m, dict) else (m.message, m.raw) for m in messages or [USER]]
    history = [APIS[api].encode(message, raw, model) for message, raw in pairs]
    return rules.strict_json(APIS[api].request_body(ModelRequest(model, history, **fields)).decode())


def assert_sound(reply):
    calls = [[call.name, call.arguments, call.raw_arguments, call.problem] for call in reply.calls]
    json.dumps(
        [reply.message, reply.raw, reply.text, reply.refusal, calls], allow_nan=False, ensure_ascii=False
    ).encode()
    assert all(
        type(n) is int and 0 <= n < 2**31
        for n in (reply.bill.tokens.input_tokens, reply.bill.tokens.output_tokens)
    )
    assert all((call.arguments is None) == bool(call.problem) for call in reply.calls)
    assert [call.id for call in reply.calls] == [call["id"] for call in reply.message.get("tool_calls", [])]
    answers = [{"role": "tool", "tool_call_id": call.id, "content": "ok"} for call in reply.calls]
    rules.check_chat({"model": "m", "messages": [USER, reply.message, *answers]})
    rules.check_chat(request_body("chat", USER, reply, *answers))
    items = request_body("responses", USER, reply, *answers)["input"]
    assert [item["call_id"] for item in items if item.get("type") == "function_call"] == [
        c.id for c in reply.calls
    ]
