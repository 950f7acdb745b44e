"""The built-in tool by which a model reads the part of a result that was cut or cleared."""

import re
from dataclasses import replace

from toolq.core import jsontext
from toolq.core.codes import Code
from toolq.core.definition import ToolDefinition
from toolq.core.message import Message
from toolq.core.outcome import Failure
from toolq.core.plan import PlannedCall
from toolq.core.spec import READ_RESULT
from toolq.store.engine.store import Store
from toolq.store.queries import results

TOOL = ToolDefinition(
    READ_RESULT,
    "Read more of an earlier tool result that was cut or removed, or search in it.",
    {
        "type": "object",
        "properties": {
            "call_id": {"type": "string", "maxLength": 200, "description": "As the result's note gives it."},
            "offset": {"type": "integer", "minimum": 0, "default": 0, "description": "In characters."},
            "search": {
                "type": ["string", "null"],
                "maxLength": 200,
                "default": None,
                "description": "Exact words to find, in any case.",
            },
        },
        "required": ["call_id"],
        "additionalProperties": False,
    },
)
_LEAST_CHARS, _MOST_CHARS = 1000, 30_000
_AROUND_CHARS = 300


def run(store: Store, conversation_key: str, call: PlannedCall) -> PlannedCall:
    """Return the call with its outcome. A piece is about as long as its tool's `max_result_chars`."""
    asked = TOOL.with_defaults(call.arguments)
    call_id, offset = jsontext.well_formed(asked["call_id"].strip()), int(asked["offset"])
    found = results.outcome_of(store, conversation_key, call_id)
    if found is None:
        message = f"This conversation has no result {call_id!r}. Use the call_id that a result's note gives."
        return replace(call, failure=Failure(Code.NOT_FOUND, message))
    if isinstance(found, Message):
        text, allowed = jsontext.well_formed(found.text), _MOST_CHARS
    else:
        text = jsontext.for_model(found.error["message"] if found.error else found.result)
        allowed = found.policy.max_result_chars
    most = min(max(allowed, _LEAST_CHARS), _MOST_CHARS)
    offset = min(offset, len(text))
    return replace(
        call,
        result=_search(text, asked["search"], offset, most)
        if asked["search"]
        else _piece(text, offset, most),
    )


def _piece(text: str, offset: int, most: int) -> str:
    end = min(offset + most, len(text))
    more = f"For more, call again with offset={end}." if end < len(text) else "That is the end."
    return f"{text[offset:end]}\n[Characters {offset} to {end} of {len(text)}. {more}]"


def _search(text: str, words: str, offset: int, most: int) -> str:
    pattern = re.compile(re.escape(words), re.IGNORECASE)
    pieces: list[str] = []
    while match := pattern.search(text, offset):
        start, end = max(0, match.start() - _AROUND_CHARS), match.end() + _AROUND_CHARS
        piece = f"[At offset {start}:]\n{text[start:end]}"
        if (most := most - len(piece) - 1) < 0:
            return "\n".join([*pieces, f"[There are more. Search again with offset={match.start()}.]"])
        pieces.append(piece)
        offset = end - len(words) + 1  # the next is the first that this piece does not show whole
    return "\n".join(pieces) or f"[Not found from offset {offset} on. Try one word.]"
