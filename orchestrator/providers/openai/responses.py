"""Requests to the Responses API, from messages and params in the Chat Completions form."""

from typing import Any

from toolq.orchestrator.providers.openai.params import chat_fields
from toolq.orchestrator.providers.openai.portable_messages import own_raw, portable
from toolq.orchestrator.providers.openai.wire import as_dict, body_with, dump, parse
from toolq.orchestrator.providers.types import ModelRequest

_NO_PARAMETERS = {"type": "object", "properties": {}}
# This API refuses them. Some only nudge the sampling, and `stop` is applied to the reply instead.
_CHAT_ONLY_PARAMS = ("seed", "frequency_penalty", "presence_penalty", "logit_bias", "prediction", "stop")
_NESTED_PARAMS = {
    "reasoning_effort": ("reasoning", "effort"),
    "verbosity": ("text", "verbosity"),
    "response_format": ("text", "format"),
}


def encode(message: dict[str, Any], raw: dict[str, Any] | None, model: str) -> bytes:
    message = portable(message, model)
    role, content = message["role"], message["content"]
    if role == "assistant":
        items = _assistant_items(message, own_raw(raw, "responses", model).get("items", []))
    elif role == "tool":
        items = [
            {"type": "function_call_output", "call_id": message["tool_call_id"], "output": _input(content)}
        ]
    else:
        items = [{"role": role, "content": _input(content)}]
    return dump(items)[1:-1]


def _assistant_items(message: dict[str, Any], own: list[dict[str, Any]]) -> list[dict[str, Any]]:
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in message.get("tool_calls", ())
    ]
    if own and sum(item["type"] == "function_call" for item in own) == len(calls):
        in_order = iter(calls)
        return [item | next(in_order) if item["type"] == "function_call" else item for item in own]
    return [{"role": "assistant", "content": message["content"]}, *calls] if message["content"] else calls


def _input(content: Any) -> Any:
    return [_input_part(part) for part in content] if isinstance(content, list) else content


def _input_part(part: Any) -> Any:
    match part:
        case str(text) | {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} | str(url) as image}:
            return {"type": "input_image", "image_url": url, "detail": as_dict(image).get("detail") or "auto"}
        case {"type": "file", "file": dict(file)}:
            return {**file, "type": "input_file"}
    return part


def request_body(request: ModelRequest) -> bytes:
    fields = chat_fields(request, [_tool(tool) for tool in request.tools]) | {"store": False}
    for key in _CHAT_ONLY_PARAMS:
        fields.pop(key, None)
    for key in ("max_tokens", "max_completion_tokens"):
        if key in fields:
            fields["max_output_tokens"] = fields.pop(key)
    for key, (group, name) in _NESTED_PARAMS.items():
        if key in fields:
            fields[group] = as_dict(fields.get(group)) | {name: _flat(fields.pop(key))}
    if "tool_choice" in fields:
        choice = fields["tool_choice"] = _flat(fields["tool_choice"])
        if isinstance(as_dict(choice).get("tools"), list):
            choice["tools"] = [_flat(tool) for tool in choice["tools"]]
    first = []
    if request.instructions:
        # JSON mode demands the word "JSON" in the input, and does not look in `instructions`.
        if as_dict(fields.get("text")).get("format") == {"type": "json_object"}:
            first.append(dump({"role": "system", "content": request.instructions}))
        else:
            fields["instructions"] = request.instructions
    history = request.history if request.with_state else map(_without_state, request.history)
    return body_with(fields, "input", [*first, *history])


def _without_state(encoded: bytes) -> bytes:
    """An item's id ties it to its reasoning, so that goes too."""
    items = [item for item in parse(f"[{encoded.decode()}]") if item.get("type") != "reasoning"]
    return dump([{key: value for key, value in item.items() if key != "id"} for item in items])[1:-1]


def _flat(value: Any) -> Any:
    """Chat Completions writes `{"type": T, T: {...}}` where Responses writes `{"type": T, ...}`."""
    if not isinstance(value, dict):
        return value
    kind = value.get("type")
    return (
        {"type": kind, **value[kind]} if isinstance(kind, str) and as_dict(value.get(kind)) else dict(value)
    )


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    # Left unsaid, `strict` is true here, and makes every optional parameter required.
    parameters = tool.get("parameters") or _NO_PARAMETERS
    return {"type": "function", **tool, "parameters": parameters, "strict": bool(tool.get("strict"))}
