"""Anthropic's, Gemini's and Bedrock's APIs: a request as Chat Completions messages, and a turn as a reply."""

import base64
import json
import struct
import zlib
from collections.abc import Iterator
from typing import Any

from toolq.testing.replies import INPUT_TOKENS, OUTPUT_TOKENS, Json, sse_event, words
from toolq.testing.rules import text_of
from toolq.testing.turns import Turn

_SIGNATURE = base64.b64encode(b"scripted!").decode()
_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}


def messages_of(body: Json) -> list[Json]:
    """The three APIs differ here only in their words for the same blocks."""
    system = body.get("system") or body.get("systemInstruction", {}).get("parts")
    messages: list[Json] = [{"role": "system", "content": system}] if system else []
    for message in body.get("messages") or body["contents"]:
        content = message.get("content") or message["parts"]
        texts, calls = [], []
        for block in [{"text": content}] if isinstance(content, str) else content:
            match block:
                case (
                    {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
                    | {"toolUse": {"toolUseId": call_id, "name": name, "input": arguments}}
                    | {"functionCall": {"id": call_id, "name": name, "args": arguments}}
                ):
                    function = {"name": name, "arguments": json.dumps(arguments)}
                    calls.append({"id": call_id, "type": "function", "function": function})
                case (
                    {"tool_use_id": call_id, "content": result}
                    | {"toolResult": {"toolUseId": call_id, "content": result}}
                    | {"functionResponse": {"id": call_id, "response": result}}
                ):
                    text = next(iter(result.values())) if isinstance(result, dict) else text_of(result)
                    messages.append({"role": "tool", "tool_call_id": call_id, "content": text})
                case {"text": _} if not block.get("thought"):
                    texts.append(block)
        if texts or calls:
            role = "assistant" if message["role"] == "model" else message["role"]
            messages.append({"role": role, "content": texts} | ({"tool_calls": calls} if calls else {}))
    return messages


def _calls(message: Json) -> Iterator[tuple[str, str, Any]]:
    for call in message.get("tool_calls") or ():
        yield call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])


def _finish(turn: Turn, message: Json, names: dict[str, str]) -> str:
    reason = turn.finish_reason or ("tool_calls" if message.get("tool_calls") else "stop")
    return names.get(reason, reason)


def anthropic_reply(request: Json, turn: Turn, message: Json) -> Json:
    content: list[Json] = [{"type": "thinking", "thinking": "Thinking.", "signature": _SIGNATURE}]
    content += [{"type": "text", "text": message["content"]}] if message.get("content") else []
    content += [
        {"type": "tool_use", "id": i, "name": name, "input": given} for i, name, given in _calls(message)
    ]
    return {
        "id": "msg_scripted",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": content,
        "stop_reason": _finish(turn, message, _STOP_REASONS | {"content_filter": "refusal"}),
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
    }


def anthropic_events(request: Json, turn: Turn, reply: Json) -> Iterator[bytes]:
    def event(kind: str, **fields: Any) -> bytes:
        return sse_event({"type": kind, **fields}, kind)

    yield event("message_start", message=reply | {"content": [], "stop_reason": None})
    for index, block in enumerate(reply["content"]):
        blank: Json = {key: {} if key == "input" else "" for key in block.keys() & {"text", "input"}}
        yield event("content_block_start", index=index, content_block=block | blank)
        deltas = [{"type": "text_delta", "text": word} for word in words(block.get("text", ""))]
        if "input" in block:
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        for delta in deltas:
            yield event("content_block_delta", index=index, delta=delta)
            if turn.cut:
                return
        yield event("content_block_stop", index=index)
    yield event("message_delta", delta={"stop_reason": reply["stop_reason"]}, usage=reply["usage"])
    yield event("message_stop")


def google_reply(request: Json, turn: Turn, message: Json) -> Json:
    parts: list[Json] = [{"text": word} for word in words(message.get("content") or "")]
    parts += [
        {"functionCall": {"id": i, "name": name, "args": given}, "thoughtSignature": _SIGNATURE}
        for i, name, given in _calls(message)
    ]
    names = {"stop": "STOP", "tool_calls": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}
    content = {"role": "model", "parts": parts or [{"text": ""}]}
    return {
        "candidates": [{"content": content, "finishReason": _finish(turn, message, names)}],
        "usageMetadata": {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS},
    }


def google_events(request: Json, turn: Turn, reply: Json) -> Iterator[bytes]:
    [candidate] = reply["candidates"]
    for part in candidate["content"]["parts"]:
        yield sse_event({"candidates": [{"content": {"role": "model", "parts": [part]}}]})
        if turn.cut:
            return
    yield sse_event(reply | {"candidates": [candidate | {"content": {"role": "model", "parts": []}}]})


def bedrock_reply(request: Json, turn: Turn, message: Json) -> Json:
    content: list[Json] = [{"text": message["content"]}] if message.get("content") else []
    content += [
        {"toolUse": {"toolUseId": i, "name": name, "input": given}} for i, name, given in _calls(message)
    ]
    total = INPUT_TOKENS + OUTPUT_TOKENS
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": _finish(turn, message, _STOP_REASONS | {"content_filter": "content_filtered"}),
        "usage": {"inputTokens": INPUT_TOKENS, "outputTokens": OUTPUT_TOKENS, "totalTokens": total},
    }


def bedrock_events(request: Json, turn: Turn, reply: Json) -> Iterator[bytes]:
    yield _aws_event("messageStart", role="assistant")
    for index, block in enumerate(reply["output"]["message"]["content"]):
        deltas: list[Json] = [{"text": word} for word in words(block.get("text", ""))]
        if call := block.get("toolUse"):
            deltas = [{"toolUse": {"input": json.dumps(call.pop("input"))}}]
            yield _aws_event("contentBlockStart", contentBlockIndex=index, start=block)
        for delta in deltas:
            yield _aws_event("contentBlockDelta", contentBlockIndex=index, delta=delta)
            if turn.cut:
                return
        yield _aws_event("contentBlockStop", contentBlockIndex=index)
    yield _aws_event("messageStop", stopReason=reply["stopReason"])
    yield _aws_event("metadata", usage=reply["usage"])


def _aws_event(kind: str, **fields: Any) -> bytes:
    """AWS frames an event in binary: two lengths, a checksum, typed headers, the JSON and a checksum."""
    named = ((b":event-type", kind.encode()), (b":message-type", b"event"))
    headers = b"".join(bytes([len(n)]) + n + struct.pack(">BH", 7, len(value)) + value for n, value in named)
    payload = json.dumps(fields).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))
