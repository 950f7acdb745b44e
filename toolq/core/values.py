"""When two values that a tool receives count as the same."""

import hashlib
import unicodedata
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import UTC, datetime
from decimal import MAX_PREC, Context, Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from toolq.core import jsontext
from toolq.core.cap import USER, Cap, size_of
from toolq.core.definition import ToolDefinition
from toolq.core.files import File
from toolq.core.spelling import typed


def folded(text: str) -> str:
    """Return the text without its case, outer spaces and invisible marks, and in one Unicode form."""
    if not (text.isascii() and text.isprintable()):
        text = "".join(map(_as_seen, unicodedata.normalize("NFKD", text)))
    return unicodedata.normalize("NFC", text.strip().casefold())


def _as_seen(character: str) -> str:
    """Scans and models write a hyphen as any dash, and text from a PDF often has a stray NUL."""
    category = unicodedata.category(character)
    if category == "Pd" or character == "\N{MINUS SIGN}":
        return "-"
    return "" if category in ("Cf", "Cc") and not character.isspace() else character


def comparable(value: Any, *, exact: bool = False) -> Any:
    """Return JSON that is equal for equal values. Text is `folded`, unless `exact`."""
    if isinstance(value, Enum):
        value = value.value
    elif isinstance(value, BaseModel):
        value = dict(value)
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    elif hasattr(value, "get_secret_value"):  # Pydantic writes every secret as the same row of stars
        value = value.get_secret_value()

    match value:
        case str():
            return value if exact else folded(value)
        case File():
            return hashlib.sha256(value.data).hexdigest()
        case Decimal():
            return str(value.normalize(Context(prec=MAX_PREC)))
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).isoformat()
        case Mapping():
            return {str(key): comparable(item, exact=exact) for key, item in value.items()}
        case list() | tuple():
            return [comparable(item, exact=exact) for item in value]
        case set() | frozenset():
            return sorted((comparable(item, exact=exact) for item in value), key=jsontext.fingerprint)
    return to_jsonable_python(value, bytes_mode="base64")


def counted_by(
    cap: Cap, tool: ToolDefinition, values: Mapping[str, Any], user: str | None
) -> tuple[Any, str | None]:
    """Return the values that choose a call's sum under the cap, and the amount that the call adds."""
    amount = values.get(cap.of) if cap.of else 1
    size = size_of(getattr(amount, "value", amount))
    declared = tool.parameters.get("properties", {})
    per = [
        user if name == USER else comparable(typed(values.get(name), declared.get(name))) for name in cap.per
    ]
    return per, None if size is None else f"{size:f}"
