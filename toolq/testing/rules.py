"""The requests that real providers refuse."""

import json
import re
from typing import Any

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_CHAT_ONLY = ("messages", "max_tokens", "max_completion_tokens", "response_format", "reasoning_effort")
_CHAT_PARTS = ("text", "image_url", "file")


class BadRequest(Exception):
    pass


def _require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise BadRequest(otherwise)


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""


def check_chat(body: dict[str, Any]) -> None:
    _check_options(body, [tool["function"] for tool in body.get("tools") or ()])
    _require(body.get("stream") or not body.get("stream_options"), "stream_options needs stream.")
    check_history(body["messages"])


def check_responses(body: dict[str, Any], messages: list[dict[str, Any]]) -> None:
    for key in _CHAT_ONLY:
        _require(key not in body, f"Responses has no parameter {key}.")
    _check_options(body, body.get("tools") or [])
    reasoning = set()
    for item in _items(body):
        _require("tool_calls" not in item and item.get("role") != "tool", "Calls and results must be items.")
        if item.get("type") == "reasoning":
            _require(item.get("encrypted_content"), "Reasoning is not stored, so it needs encrypted_content.")
            reasoning.add(item["encrypted_content"])
        elif linked := re.fullmatch(r"(?:fc|msg)_([0-9a-f]{16})\d*", item.get("id") or ""):
            _require(linked[1] in reasoning, f"The item {item['id']} needs the reasoning that led to it.")
        if isinstance(item.get("content"), list):
            for part in item["content"]:
                _require(part["type"] not in _CHAT_PARTS, f"Responses has no part of type {part['type']}.")
    check_history(messages)


def _items(body: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]


def messages_of_responses(body: dict[str, Any]) -> list[dict[str, Any]]:
    """A Responses request's input, with the items of each reply gathered in one assistant's message."""
    messages: list[dict[str, Any]] = []
    previous = ""
    for item in _items(body):
        kind = item.get("role") or item["type"]
        if kind == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
        elif kind not in ("reasoning", "assistant", "function_call"):
            messages.append(item)
        else:
            if previous != "reasoning" and (kind != "function_call" or previous not in (kind, "assistant")):
                messages.append({"role": "assistant", "content": ""})
            if kind == "assistant":
                messages[-1]["content"] = item.get("content")
            elif kind == "function_call":
                call = {"id": item["call_id"], "type": "function", "function": item}
                messages[-1].setdefault("tool_calls", []).append(call)
        previous = kind
    return messages


def _check_options(body: dict[str, Any], functions: list[dict[str, Any]]) -> None:
    _require(body.get("model"), "The request names no model.")
    _require(body.get("tools") != [], "tools may not be empty.")
    _require(len(functions) <= 128, "tools may hold at most 128.")
    for key in ("tool_choice", "parallel_tool_calls"):
        _require(functions or key not in body, f"{key} needs tools.")
    names = [function["name"] for function in functions]
    for name in names:
        _require(_NAME.fullmatch(name), f"The tool name {name!r} is invalid.")
    _require(len(set(names)) == len(names), "Two tools have one name.")
    if isinstance(choice := body.get("tool_choice"), dict) and choice["type"] == "function":
        _require(
            choice.get("function", choice)["name"] in names, "tool_choice names a tool that is not offered."
        )


def check_history(messages: list[dict[str, Any]]) -> None:
    _require(messages, "The request has no messages.")
    used: set[str] = set()
    awaited: set[str] = set()
    for message in messages:
        role, calls = message["role"], message.get("tool_calls")
        _require(role in ("system", "developer", "user", "assistant", "tool"), f"There is no role {role!r}.")
        _require(calls != [] or "prefix" in message, "tool_calls may not be empty, except on Mistral.")
        _require(calls or isinstance(message.get("content"), str | list), f"A {role} message has no content.")
        if role == "tool":
            _require(message["tool_call_id"] in awaited, "A tool message answers no open call.")
            awaited.remove(message["tool_call_id"])
        elif awaited:
            break
        for call in calls or ():
            _check_call(call)
            _require(call["id"] not in used, f"The call id {call['id']!r} is repeated.")
            used.add(call["id"])
            awaited.add(call["id"])
    _require(not awaited, f"These calls are unanswered: {sorted(awaited)}.")


def _check_call(call: dict[str, Any]) -> None:
    function = call["function"]
    _require(_NAME.fullmatch(call["id"]), f"The call id {call['id']!r} is invalid.")
    _require(call["type"] == "function", "A call's type must be function.")
    _require(_NAME.fullmatch(function["name"]), f"The function name {function['name']!r} is invalid.")
    try:
        arguments = strict_json(function["arguments"])
    except (TypeError, ValueError):
        arguments = None
    _require(isinstance(arguments, dict), "A call's arguments must be a JSON object in a string.")


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


_decode = json.JSONDecoder(parse_constant=_no_constant).decode


def strict_json(text: str) -> Any:
    """Raises `ValueError` for NaN and for lone surrogates too, which Python's own reader lets by."""
    value = _decode(text)
    if "\\ud" in text or "\\uD" in text:
        json.dumps(value, ensure_ascii=False).encode()
    return value
