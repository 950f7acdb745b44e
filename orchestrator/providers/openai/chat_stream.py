"""A streamed Chat Completions reply, put together as the whole reply that it stands for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from toolq.orchestrator.providers.failures import unusable
from toolq.orchestrator.providers.openai import chat
from toolq.orchestrator.providers.openai.arguments import as_sent
from toolq.orchestrator.providers.openai.portable_messages import calls_in, refusal_in, text_of
from toolq.orchestrator.providers.openai.replies import LiveText
from toolq.orchestrator.providers.openai.wire import as_dict, as_dicts, as_text, joined, parse_or_none
from toolq.orchestrator.providers.types import ModelRequest, Reply

_NEWS_OF_A_CHUNK = ("usage", "x_groq", "error", "type")
_NEWS_OF_A_CHOICE = ("finish_reason", "native_finish_reason", "usage", "error")


class ChatStream:
    def __init__(self, request: ModelRequest, on_text: Callable[[str], None]) -> None:
        self.ended = False
        self._request = request
        self._text = LiveText(on_text)
        self._calls = _Calls([tool["name"] for tool in request.tools])
        self._texts: dict[str, list[str]] = {}
        self._others: dict[str, Any] = {}
        self._began = False
        self._finish_reason = ""
        self.billed: dict[str, Any] = {}

    def add(self, chunk: dict[str, Any]) -> None:
        if self._began and (text := _only_text_in(chunk)):
            self._text.add(text)
            return
        self._note_usage(chunk)
        choice = chat.first_choice(chunk)
        self._note_usage(choice)
        self._note_usage(as_dict(chunk.get("x_groq")))
        # Some servers follow the real reason with a chunk that says "stop".
        if self._finish_reason in ("", "stop", "tool_calls"):
            self._finish_reason = chat.finish_reason(choice) or self._finish_reason
        delta = as_dict(choice.get("delta") or (None if self._began else choice.get("message")))
        self._began = self._began or bool(delta)
        for key, value in delta.items():
            if key == "content":
                self._text.add(text_of(value))
                if refusal := refusal_in(value):
                    self._add_field("refusal", refusal)
            elif key == "refusal" or key in chat.ECHOED:
                self._add_field(key, value)
        for call in calls_in(delta):
            self._calls.add(call)

    def _note_usage(self, holder: dict[str, Any]) -> None:
        if usage := as_dict(holder.get("usage")):
            known = self.billed.get("usage", {})
            self.billed["usage"] = usage | known | {key: count for key, count in usage.items() if count}
        if tier := holder.get("service_tier"):
            self.billed["service_tier"] = tier

    def _add_field(self, key: str, value: Any) -> None:
        if isinstance(value, str):
            self._texts.setdefault(key, []).append(value)
        elif isinstance(value, list):
            self._others[key] = as_dicts(self._others.get(key))
            for block in as_dicts(value):
                _add_block(self._others[key], block)
        elif isinstance(value, dict):
            self._others[key] = as_dict(self._others.get(key)) | value

    def reply(self) -> Reply:
        if not (self._finish_reason or (self.ended and self._began)):
            raise unusable("ended its stream before the reply was complete.")
        message = {key: joined(pieces) for key, pieces in self._texts.items()} | self._others
        message |= {"content": self._text.whole(), "tool_calls": self._calls.whole()}
        choice = {"message": message, "finish_reason": self._finish_reason}
        return chat.read_reply({"choices": [choice]}, self._request)


def _only_text_in(chunk: dict[str, Any]) -> str | None:
    """Nearly every chunk is a token and nothing else, and needs none of the other checks."""
    try:
        [choice] = chunk["choices"]
        [(key, text)] = choice["delta"].items()
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
    has_more = any(map(chunk.get, _NEWS_OF_A_CHUNK)) or any(map(choice.get, _NEWS_OF_A_CHOICE))
    return text if key == "content" and isinstance(text, str) and not has_more else None


def _add_block(blocks: list[dict[str, Any]], piece: dict[str, Any]) -> None:
    """A block of reasoning comes in pieces, and its signature holds only for the whole."""
    last = blocks[-1] if blocks else {}
    key = next((key for key in ("text", "summary", "thinking") if isinstance(last.get(key), str)), None)
    if key is None or last.get("signature") or any(last.get(k) != piece.get(k) for k in ("type", "index")):
        blocks.append(dict(piece))
    else:
        text = last[key] + as_text(piece.get(key))
        last |= {name: value for name, value in piece.items() if value} | {key: text}


@dataclass(slots=True)
class _Call:
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra_content: Any = None
    named_again: bool = False
    """The last delta had this call's name and no arguments, so it may have opened a twin."""

    def has_whole_arguments(self) -> bool:
        if not self.pieces or not self.pieces[-1].rstrip().endswith("}"):
            return False
        return parse_or_none("".join(self.pieces)) is not None

    def arguments(self) -> str:
        pieces = self.pieces
        if len(pieces) > 1 and parse_or_none("".join(pieces)) is None:
            if pieces[0] == "{}":  # a placeholder, before the real ones
                pieces = pieces[1:]
            elif pieces[-1] == "{}" and parse_or_none("".join(pieces[:-1])) is not None:
                pieces = pieces[:-1]
            elif pieces[-1] == "".join(pieces[:-1]) or all(b.startswith(a) for a, b in pairwise(pieces)):
                pieces = pieces[-1:]  # sent again whole, at the end or in every delta
        return joined(pieces)


class _Calls:
    """Sorts deltas into calls, trusting neither `index` nor `id` alone."""

    def __init__(self, offered: list[str]) -> None:
        self._offered = offered
        self._calls: list[_Call] = []
        self._by_index: dict[str, _Call] = {}
        self._by_id: dict[str, _Call] = {}

    def add(self, delta: dict[str, Any]) -> None:
        index, call_id = _label(delta.get("index")), _label(delta.get("id"))
        name, sent = as_text(delta["function"].get("name")), chat.arguments_in(delta["function"])
        piece = sent if isinstance(sent, str) else "" if sent is None else as_sent(sent)
        call = self._addressed(index, call_id, name)
        if call is None or self._starts_another(call, call_id, name, piece):
            twin = call.name if call and not name else ""
            call = _Call(name=twin)
            self._calls.append(call)
        call.named_again = bool(name) and name == call.name and not piece
        if name and name != call.name:
            call.name = name if name.startswith(call.name) else call.name + name
        if piece:
            call.pieces.append(piece)
        call.id = call.id or call_id
        call.extra_content = delta.get("extra_content") or call.extra_content
        self._by_index[index] = self._by_index[""] = self._by_id[call.id] = call

    def _addressed(self, index: str, call_id: str, name: str) -> _Call | None:
        at_index = self._by_index.get(index)
        if not call_id or (at_index.id == call_id if at_index else name):
            return at_index
        return self._by_id.get(call_id, at_index)

    def _starts_another(self, call: _Call, call_id: str, name: str, piece: str) -> bool:
        if not call.name:
            return False
        if call_id and call.id and call_id != call.id:
            # With no name it is a server that makes an id for every delta, or one that names the call later.
            return bool(name)
        if name and name != call.name:
            if call.pieces:
                return True
            longer = name if name.startswith(call.name) else call.name + name
            return call.name in self._offered and not any(tool.startswith(longer) for tool in self._offered)
        if not (name or call.named_again) or not piece.lstrip().startswith("{"):
            return False
        # Under one id, the same arguments again are a repeat, and those after `{}` are the real ones.
        return call.has_whole_arguments() and not (call.id and "".join(call.pieces) in (piece, "{}"))

    def whole(self) -> list[dict[str, Any]]:
        calls: list[_Call] = []
        for call in self._calls:
            if calls and not call.name and not call.id:  # the index counted deltas, not calls
                calls[-1].pieces += call.pieces
            elif call.name or call.pieces:
                calls.append(call)
        return [
            {
                "id": call.id,
                "name": call.name,
                "arguments": call.arguments(),
                "extra_content": call.extra_content,
            }
            for call in calls
        ]


def _label(value: Any) -> str:
    return str(value) if isinstance(value, str | int) else ""
