"""What is wrong with a value, in short lines that a model can act on."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from toolq.core.numbers import EXACT_DIGITS
from toolq.core.text import clip

MAX_PROBLEMS = 20
MAX_LINE_CHARS = 500

_BOUNDS = {
    "minimum": "at least",
    "maximum": "at most",
    "exclusiveMinimum": "greater than",
    "exclusiveMaximum": "less than",
    "multipleOf": "a multiple of",
}
_COUNTED = {"Length": "characters", "Items": "items", "Properties": "fields"}


@dataclass(slots=True)
class Fault:
    """A broken keyword. It is put in words only if reported, as most just rule out a branch of a union."""

    keyword: str
    expected: Any
    value: Any
    path: tuple[str | int, ...] = ()
    schema: Any = None


def describe(fault: Fault, with_path: bool = True) -> str:
    return clip(
        f"{_field(fault.path)}: {_complaint(fault)}" if with_path else _complaint(fault), MAX_LINE_CHARS
    )


def _complaint(fault: Fault) -> str:
    keyword, expected, value = fault.keyword, fault.expected, fault.value
    if keyword in ("minimum", "maximum") and fault.schema.get(f"exclusive{keyword.title()}") is True:
        keyword = f"exclusive{keyword.title()}"  # as draft 4 writes it
    match keyword:
        case "required":
            return "is required, but missing"
        case "dependentRequired":
            return f"is required when {show(expected)} is given"
        case "additionalProperties" if expected:
            return f"is not allowed; the fields are {_listed(expected)}"
        case "additionalProperties" | "false":
            return "is not allowed"
        case "propertyNames":
            return f"the name {_complaint(expected)}"
        case "type":
            return f"must be of type {' or '.join(dict.fromkeys(expected))}, not {show(value)}"
        case "enum":
            return f"must be {'' if len(expected) == 1 else 'one of '}{_listed(expected)}, not {show(value)}"
        case "pattern":
            return f"must match the pattern {_printable(clip(expected, 200))}, which {show(value)} does not"
        case "inexact":
            return f"has more than {EXACT_DIGITS} digits, so it could be rounded; send it as a string"
        case "uniqueItems":
            return f"repeats item {expected}, but the items must be unique"
        case "items":
            return f"must have at most {len(fault.schema.get('prefixItems', ()))} items, not {len(value)}"
        case "contains":
            least, most = fault.schema.get("minContains", 1), fault.schema.get("maxContains")
            count = f"at least {show(least)}" if most is None else f"{show(least)} to {show(most)}"
            return f"must have {count} items that match {_quoted(expected, 200)}"
        case "not":
            return f"must not match {_quoted(expected, 200)}"
        case "oneOf":
            return f"must match exactly one of the allowed forms, but matches {expected}"
        case _ if keyword in _BOUNDS:
            return f"must be {_BOUNDS[keyword]} {show(expected)}, not {show(value)}"
        case _ if keyword[3:] in _COUNTED:
            bound = "at least" if keyword.startswith("min") else "at most"
            return f"must have {bound} {show(expected)} {_COUNTED[keyword[3:]]}, not {len(value)}"
    return "matches none of the allowed forms"


def show(value: Any) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "an array"
    if isinstance(value, int) and value.bit_length() > 200:
        return "a huge number"
    return _quoted(clip(value, 60) if isinstance(value, str) else value, 80)


def pointer(path: Iterable[str | int]) -> str:
    steps = (clip(str(step), 60).replace("~", "~0").replace("/", "~1") for step in path)
    return _printable("".join(f"/{step}" for step in steps))


def _field(path: tuple[str | int, ...]) -> str:
    steps = (f".{clip(s, 60)}" if isinstance(s, str) and s.isidentifier() else f"[{show(s)}]" for s in path)
    text = "".join(steps).removeprefix(".") or "the value"
    return text if len(text) <= 150 else "…" + text[-149:]


def _listed(choices: Collection[Any]) -> str:
    shown: list[str] = []
    for choice in islice(choices, 50):
        if sum(map(len, shown)) + 2 * len(shown) > 220:
            break
        shown.append(_quoted(choice, 70))
    return ", ".join(shown) + (" and others" if len(choices) > len(shown) else "")


def _quoted(value: Any, limit: int) -> str:
    return _printable(clip(json.dumps(value, ensure_ascii=False), limit))


def _printable(text: str) -> str:
    """Line breaks, terminal codes and lone surrogates become escapes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
