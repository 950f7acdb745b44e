"""A tool call's arguments, read as the object that the model meant and never guessed."""

import json
import re
from typing import Any

from toolq.core.jsontext import dumps, loads, well_formed
from toolq.core.numbers import MAY_BE_INEXACT
from toolq.orchestrator.providers.openai.wire import cleaned, dump, parse, parse_carefully

_FENCE_OPENING = re.compile(r"`{3,}[A-Za-z0-9_]*")
_MAX_ENCODINGS = 4
_KINDS = {list: "an array", str: "a string", bool: "a boolean"}


class UnreadableArguments(Exception):
    """The message is written for the model."""


def read_arguments(sent: Any) -> dict[str, Any]:
    value = sent
    try:
        for _ in range(_MAX_ENCODINGS):
            if not isinstance(value, str):
                break
            text = _unfenced(value.strip().removeprefix("\ufeff"))
            read = parse_carefully if MAY_BE_INEXACT.search(text) else parse
            value = read(text) if text else None
        if value is None:
            return {}
        if isinstance(value, dict):
            arguments: dict[str, Any] = cleaned(value)
            _require_finite(value)
            return arguments
    except ValueError as error:
        raise UnreadableArguments(f"The arguments cannot be read as a JSON object: {error}.") from None
    kind = _KINDS.get(type(value), "a number")
    raise UnreadableArguments(f"The arguments must be a JSON object, not {kind}.")


def _require_finite(arguments: dict[str, Any]) -> None:
    """Reading such a number as null would turn "refund NaN" into "refund it all"."""
    for name, value in arguments.items():
        try:
            dumps(value)
        except ValueError:
            raise UnreadableArguments(
                f"{well_formed(name)[:100]}: a number must be finite, and not NaN, Infinity or out of range."
            ) from None


def _unfenced(text: str) -> str:
    if (opening := _FENCE_OPENING.match(text)) and text.endswith("```"):
        return text[opening.end() :].rstrip("`").strip() or text
    return text


def for_replay(sent: Any, arguments: dict[str, Any]) -> str:
    """The model's own text where that is valid, so that the provider's prompt cache still matches."""
    try:
        if isinstance(sent, str) and loads(sent) == arguments:
            return well_formed(sent)
    except (ValueError, RecursionError):
        pass
    return dump(arguments).decode()


def as_sent(sent: Any) -> str:
    """Unreadable arguments as text, to keep on the call."""
    try:
        return well_formed(sent if isinstance(sent, str) else json.dumps(sent, ensure_ascii=False))
    except RecursionError:
        return "(nested too deeply to show)"
