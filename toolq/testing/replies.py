"""A scripted turn, as each API would send it."""

import json
import os
import re
import time
from collections.abc import Iterator
from typing import Any

from toolq.testing.turns import Call, Turn

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10
_MAX_PIECES = 50
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}

Json = dict[str, Any]


def message_of(turn: Turn, results: list[str]) -> Json:
    if turn.message is not None:
        return turn.message
    text = turn.text(list(results)) if callable(turn.text) else turn.text
    calls = [
        {
            "id": f"call_{os.urandom(12).hex()}",
            "type": "function",
            "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
        }
        for call in ([turn.calls] if isinstance(turn.calls, Call) else turn.calls)
    ]
    if calls:
        return {"role": "assistant", "content": text, "tool_calls": calls}
    return {"role": "assistant", "content": text or ""}


def words(text: str) -> list[str]:
    return [word for word in re.split(r"(?<=\s)(?=\S)", text, maxsplit=_MAX_PIECES) if word]


def sse_event(data: Json, name: str = "") -> bytes:
    heading = f"event: {name}\n" if name else ""
    return f"{heading}data: {json.dumps(data)}\n\n".encode()


def chat_reply(request: Json, turn: Turn, message: Json) -> Json:
    finish_reason = turn.finish_reason or ("tool_calls" if message.get("tool_calls") else "stop")
    return {
        "id": f"chatcmpl-{os.urandom(8).hex()}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


def chat_events(request: Json, turn: Turn, reply: Json) -> Iterator[bytes]:
    choice = reply["choices"][0]
    chunk = reply | {"object": "chat.completion.chunk", "usage": None}
    # Mistral has no `stream_options`. It sends each call whole, and the usage with the finish reason.
    wants_usage = (request.get("stream_options") or {}).get("include_usage")
    for delta in _deltas(choice["message"], bool(wants_usage)) if turn.deltas is None else turn.deltas:
        yield sse_event(chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})
        if turn.cut and (delta.get("content") or delta.get("tool_calls")):
            break
    if turn.cut:
        return
    last = chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield sse_event(last if wants_usage else last | {"usage": reply["usage"]})
    if wants_usage:
        yield sse_event(chunk | {"choices": [], "usage": reply["usage"]})
    yield b"data: [DONE]\n\n"


def _deltas(message: Json, splits_calls: bool) -> Iterator[Json]:
    content = message.get("content")
    yield message | {"content": "" if isinstance(content, str) else content, "tool_calls": None}
    if isinstance(content, str):
        yield from ({"content": word} for word in words(content))
    for index, call in enumerate(message.get("tool_calls") or ()):
        arguments = (call.get("function") or {}).get("arguments") if splits_calls else None
        if isinstance(arguments, str):
            call = call | {"function": call["function"] | {"arguments": ""}}
        yield {"tool_calls": [{"index": index, **call}]}
        for piece in words(arguments) if isinstance(arguments, str) else ():
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def responses_reply(request: Json, turn: Turn, message: Json) -> Json:
    # Items share this with their reasoning, by which the rules tell that it was replayed with them.
    link = os.urandom(8).hex()
    output: list[Json] = [{"type": "reasoning", "id": f"rs_{link}", "summary": [], "encrypted_content": link}]
    parts: list[Json] = []
    if message.get("content") is not None:
        parts.append({"type": "output_text", "text": message["content"], "annotations": []})
    if message.get("refusal"):
        parts.append({"type": "refusal", "refusal": message["refusal"]})
    if parts:
        output.append(
            {
                "type": "message",
                "id": f"msg_{link}",
                "role": "assistant",
                "status": "completed",
                "content": parts,
            }
        )
    for number, call in enumerate(message.get("tool_calls") or ()):
        item = {"type": "function_call", "id": f"fc_{link}{number}", "call_id": call.get("id")}
        output.append(item | {"status": "completed"} | (call.get("function") or {}))
    reason = _INCOMPLETE.get(turn.finish_reason or "")
    return {
        "id": f"resp_{link}",
        "object": "response",
        "created_at": int(time.time()),
        "model": request["model"],
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "error": None,
        "output": output,
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


def responses_events(request: Json, turn: Turn, reply: Json) -> Iterator[bytes]:
    for number, (kind, fields) in enumerate(_response_steps(reply)):
        if turn.cut and "response" in fields and number:
            return
        yield sse_event({"type": f"response.{kind}", "sequence_number": number, **fields}, f"response.{kind}")
        if turn.cut and "delta" in fields:
            return


def _response_steps(reply: Json) -> Iterator[tuple[str, Json]]:
    yield "created", {"response": reply | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(reply["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        blank: Json = {key: [] if key == "content" else "" for key in item.keys() & {"content", "arguments"}}
        yield "output_item.added", {"output_index": index, "item": item | blank}
        for number, part in enumerate(item.get("content", ())):
            if isinstance(part.get("text"), str):
                at = place | {"content_index": number}
                yield "content_part.added", at | {"part": part | {"text": ""}}
                yield from (("output_text.delta", at | {"delta": word}) for word in words(part["text"]))
        if isinstance(item.get("arguments"), str):
            yield "function_call_arguments.delta", place | {"delta": item["arguments"]}
        yield "output_item.done", {"output_index": index, "item": item}
    yield reply["status"], {"response": reply}
