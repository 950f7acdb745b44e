"""Stored messages, put in the shape that every provider accepts."""

import hashlib
import re
from typing import Any

from toolq.orchestrator.providers.openai.arguments import UnreadableArguments, for_replay, read_arguments
from toolq.orchestrator.providers.openai.wire import as_dict, as_dicts, as_text

# OpenAI limits the length, and Anthropic the characters.
PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
MISTRAL_MODEL = re.compile(r"(mis|mix|minis|magis|codes|devs|pix)tral", re.IGNORECASE)
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")
# Anthropic, Gemini and Mistral refuse an assistant's message that is blank.
BLANK = "(no reply)"


def valid_name(name: str) -> str:
    return _NOT_IN_NAMES.sub("_", name[:64]) or "unnamed"


def function_call(call_id: str, name: str, arguments: str) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def text_of(content: Any) -> str:
    """The text of a message's content, be it a string or a list of parts."""
    if isinstance(content, str):
        return content
    if isinstance(content, int | float):
        return str(content)
    return "".join(map(_text_of_part, content if isinstance(content, list) else [content]))


def _text_of_part(part: Any) -> str:
    if isinstance(part, dict) and part.get("type") in (None, "text", "output_text", "input_text"):
        return as_text(part.get("text"))
    return as_text(part)


def refusal_in(content: Any) -> str:
    return "".join(as_text(part.get("refusal")) for part in as_dicts(content))


def portable(message: dict[str, Any], model: str) -> dict[str, Any]:
    """A copy without the nulls and extra fields that clients replay and strict servers refuse."""
    role, content = message.get("role"), message.get("content")
    if role in ("tool", "function"):
        # A legacy call has no id, so its name pairs it with its result.
        call_id = _id_for(message.get("tool_call_id") or message.get("name"), model)
        return {"role": "tool", "tool_call_id": call_id, "content": content or ""}
    result = {"role": role, "content": content or ""}
    if message.get("name"):
        result["name"] = message["name"]
    if role == "assistant":
        text = text_of(content) or refusal_in(content) or as_text(message.get("refusal"))
        if calls := calls_in(message):
            result["tool_calls"] = [_portable_call(call, model) for call in calls]
        result["content"] = text if text.strip() else None if calls else BLANK
    return result


def calls_in(message: dict[str, Any]) -> list[dict[str, Any]]:
    """A message's calls, each with a `function` object, in whichever form they came."""
    calls = as_dicts(message.get("tool_calls")) or as_dicts(message.get("function_call"))
    return [call if isinstance(call.get("function"), dict) else call | {"function": call} for call in calls]


def _portable_call(call: dict[str, Any], model: str) -> dict[str, Any]:
    function = as_dict(call["function"])
    name, sent = as_text(function.get("name")), function.get("arguments")
    try:
        arguments = for_replay(sent, read_arguments(sent))
    except UnreadableArguments:
        arguments = "{}"
    return function_call(_id_for(call.get("id") or name, model), valid_name(name), arguments)


def _id_for(call_id: Any, model: str) -> str:
    """The id, or one derived from it where a client or another model made one that would be refused."""
    accepted = _MISTRAL_ID if MISTRAL_MODEL.search(model) else PORTABLE_ID
    if isinstance(call_id, str) and accepted.fullmatch(call_id):
        return call_id
    return hashlib.sha256(ascii(call_id).encode()).hexdigest()[:9]


def own_raw(raw: dict[str, Any] | None, api: str, model: str) -> dict[str, Any]:
    """`raw` if this model made it through this API. Any other would refuse it, or misread it."""
    return raw if raw and raw.get("api") == api and raw.get("model") == model else {}
