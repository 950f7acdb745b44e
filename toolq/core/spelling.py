"""The values that JSON can write in several ways, as their schema tells them: decimals, times and UUIDs."""

from contextlib import suppress
from datetime import UTC, datetime
from decimal import MAX_PREC, Context, Decimal
from typing import Any
from uuid import UUID


def typed(value: Any, schema: Any) -> Any:
    """Return the UUID, Decimal or time that a JSON value stands for, or else the value itself."""
    kinds = _kinds(schema)
    formats = {str(kind.get("format")) for kind in kinds}
    with suppress(ValueError, ArithmeticError):
        if isinstance(value, str) and any(each.startswith("uuid") for each in formats):
            return UUID(value)
        if isinstance(value, str) and "date-time" in formats:
            time = datetime.fromisoformat(value)
            return time.astimezone(UTC) if time.tzinfo else time
        if {"number", "string"} <= {str(kind.get("type")) for kind in kinds}:
            return Decimal(str(value)).normalize(Context(prec=MAX_PREC))
    return value


def in_one_spelling(value: Any, schema: Any) -> Any:
    """Return JSON that is the same for every way of writing the value, at any depth. Text stays as it is."""
    if isinstance(value, dict):
        declared = {
            name: each for kind in _kinds(schema) for name, each in kind.get("properties", {}).items()
        }
        others = _first(schema, "additionalProperties")
        return {name: in_one_spelling(item, declared.get(name, others)) for name, item in value.items()}
    if isinstance(value, list):
        items = _first(schema, "items")
        return [in_one_spelling(item, items) for item in value]
    match meant := typed(value, schema):
        case Decimal() if meant.is_finite() and Decimal(repr(float(meant))) == meant:
            return float(meant)
        case Decimal() | UUID():
            return str(meant)
        case datetime():
            return meant.isoformat()
    return value


def takes_text(schema: Any) -> bool:
    return any(kind.get("type") == "string" for kind in _kinds(schema))


def _kinds(schema: Any) -> list[dict[str, Any]]:
    kinds = schema.get("anyOf", [schema]) if isinstance(schema, dict) else []
    return [kind for kind in kinds if isinstance(kind, dict)]


def _first(schema: Any, keyword: str) -> Any:
    return next((kind[keyword] for kind in _kinds(schema) if keyword in kind), None)
