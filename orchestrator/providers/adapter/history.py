"""Stored messages as Pydantic AI's, and the state that a reply leaves for its own model."""

import mimetypes
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import messages as ai
from pydantic_ai.models import Model

from toolq.orchestrator.providers.openai.portable_messages import BLANK, portable, text_of
from toolq.orchestrator.providers.openai.wire import as_dict, dump, parse

_PARTS = TypeAdapter(list[ai.ModelResponsePart])
# These providers refuse a blank text.
_EMPTY, _OPENING = "(empty)", "(The conversation begins.)"
_PDF = "application/pdf"
_FETCH_LINKS = ("anthropic", "mistral")


def encode(message: dict[str, Any], state: dict[str, Any], model: str) -> bytes:
    return dump(portable(message, model) | ({"parts": state["parts"]} if state else {}))


def state_in(parts: Sequence[ai.ModelResponsePart]) -> list[dict[str, Any]]:
    """The parts to send back. A call keeps only its place and signature, since the message has the rest."""
    kept = [
        replace(part, args=None) if isinstance(part, ai.ToolCallPart) else part
        for part in parts
        if isinstance(part, ai.TextPart | ai.ThinkingPart | ai.ToolCallPart)
    ]
    if not any(isinstance(part, ai.ThinkingPart) or part.provider_details for part in kept):
        return []
    dumped: list[dict[str, Any]] = _PARTS.dump_python(list(kept), mode="json", exclude_none=True)
    return dumped


def decode(history: Iterable[bytes], model: Model, with_state: bool) -> list[ai.ModelMessage]:
    messages: list[ai.ModelMessage] = []
    tool_names: dict[str, str] = {}
    for encoded in history:
        message = parse(encoded.decode())
        role, content = message["role"], message["content"]
        if role == "assistant":
            response = _response(message, message.get("parts") if with_state else None, model)
            if all(isinstance(part, ai.SystemPromptPart) for each in messages for part in each.parts):
                _add(messages, ai.UserPromptPart(_OPENING))  # Bedrock demands that the user speak first
            tool_names = {call.tool_call_id: call.tool_name for call in response.tool_calls}
            messages.append(response)
            continue
        part: ai.ModelRequestPart
        if role == "tool":
            call_id = message["tool_call_id"]
            result = _content(content, model)
            if isinstance(result, list) and all(isinstance(item, str) for item in result):
                result = "\n".join(map(str, result))  # or it would be sent as a JSON list
            part = ai.ToolReturnPart(tool_names.get(call_id, "unnamed"), result or _EMPTY, call_id)
        elif role == "user":
            part = ai.UserPromptPart(_content(content, model) or _EMPTY)
        else:
            part = ai.SystemPromptPart(text_of(content))
        follows_result = messages and isinstance(messages[-1].parts[-1], ai.ToolReturnPart)
        if follows_result and role != "tool" and model.system == "mistral":
            messages.append(ai.ModelResponse([ai.TextPart(BLANK)]))  # there, only the assistant may follow
        _add(messages, part)
    return messages


def _add(messages: list[ai.ModelMessage], part: ai.ModelRequestPart) -> None:
    if messages and isinstance(last := messages[-1], ai.ModelRequest):
        last.parts = [*last.parts, part]
    else:
        messages.append(ai.ModelRequest([part]))


def _response(message: dict[str, Any], state: list[Any] | None, model: Model) -> ai.ModelResponse:
    calls = [
        ai.ToolCallPart(call["function"]["name"], call["function"]["arguments"], call["id"])
        for call in message.get("tool_calls", ())
    ]
    if not state:
        return ai.ModelResponse([*([ai.TextPart(message["content"])] if message["content"] else []), *calls])
    parts: list[ai.ModelResponsePart] = []
    for part in _PARTS.validate_python(state):
        if not isinstance(part, ai.ToolCallPart):
            parts.append(part)
        elif calls:
            signed: dict[str, Any] = {
                "provider_name": part.provider_name,
                "provider_details": part.provider_details,
            }
            parts.append(replace(calls.pop(0), **signed))
    return ai.ModelResponse([*parts, *calls], provider_name=model.system, model_name=model.model_name)


def _content(content: Any, model: Model) -> str | list[ai.UserContent]:
    if not isinstance(content, list):
        return text_of(content)
    return [item for part in content if (item := _item(part, model))]


def _item(part: Any, model: Model) -> ai.UserContent:
    """A note stands for what the model cannot be given, so that the conversation can go on."""
    match part:
        case str(text) | {"type": "text", "text": str(text)}:
            return text
        case {"image_url": {"url": str(url)} | str(url)} | {"file": {"file_url": str(url)}} if url.startswith(
            ("https://", "http://")  # other schemes name the operator's own buckets
        ):
            return _link(url, "image_url" in part, model)
        case {"image_url": {"url": str(url)} | str(url)} | {"file": {"file_data": str(url)}}:
            return _inline(url, model)
        case {"input_audio": {"data": str(data), "format": str(kind)}}:
            return _inline(f"data:audio/{'mpeg' if kind == 'mp3' else kind};base64,{data}", model)
        case {"file": {"file_id": str(file_id)}} if model.system == "anthropic":
            return ai.UploadedFile(file_id, "anthropic", media_type=_PDF)
    return _note(f"type {as_dict(part).get('type')}")


def _link(url: str, is_picture: bool, model: Model) -> ai.UserContent:
    """Only a provider may open a link, or a job could read whatever the orchestrator's address can reach.

    Pydantic AI would itself download a link for any other provider, and any document that is not a PDF.
    """
    if model.system in _FETCH_LINKS:
        if is_picture:
            return ai.ImageUrl(url)
        if mimetypes.guess_type(re.split("[?#]", url)[0].rpartition("/")[2])[0] in (_PDF, None):
            return ai.DocumentUrl(url, media_type=_PDF)
    return f"[A link to a file was here, but this model cannot open it: {url}]"


def _inline(url: str, model: Model) -> ai.UserContent:
    try:
        file = ai.BinaryContent.from_data_uri(url)
    except ValueError:
        return _note("this encoding")
    if file.media_type.startswith(("text/", "application/json")):
        return file.data.decode(errors="replace")
    profile: dict[str, Any] = dict(model.profile)
    for is_kind, flag, media_types in (
        (file.is_image, "supports_image_input", "supported_image_media_types"),
        (file.is_document, "supports_document_input", "supported_document_media_types"),
        (file.is_audio, "supports_audio_file_input", "supported_audio_media_types"),
        (file.is_video, "supports_video_input", "supported_video_media_types"),
    ):
        if (
            is_kind
            and profile.get(flag, True)
            and file.media_type in profile.get(media_types, [file.media_type])
        ):
            return file
    return _note(f"type {file.media_type}")


def _note(what: str) -> str:
    return f"[A file was here, but this model cannot read one of {what[:100]}.]"
