"""Turns what a tool returned into plain JSON data."""

import math
from collections import deque
from collections.abc import Mapping, MappingView
from typing import Any

from pydantic_core import to_jsonable_python

from toolq.core.outcome import Effect, Failure, Outcome, Success
from toolq.workers.sources.failures import describe

_LONGEST_INTEGER_BITS = 14_000  # Python neither writes nor reads an integer of over 4,300 digits


def outcome_of(value: Any) -> Outcome:
    try:
        return Success(plain(value))
    except Exception as error:
        looped = isinstance(error, RecursionError)
        reason = "it holds itself, or is nested too deeply" if looped else describe(error)
        message = (
            f"The tool ran, but its result, of type {type(value).__name__}, cannot be written as JSON "
            f"({reason}). It should return text, numbers, lists, dicts, dataclasses or Pydantic models, "
            "and binary data in base64."
        )
        return Failure("tool_failed", message, effect=Effect.DONE)


def plain(value: Any) -> Any:
    """Walks the builtin containers itself, because Pydantic keeps NaN and refuses lone surrogates in keys."""
    kind = type(value)
    if kind is str or kind is bool or value is None:
        return value
    if kind is int:
        if value.bit_length() > _LONGEST_INTEGER_BITS:
            raise ValueError("an integer has too many digits")
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if kind is dict:
        return {key if type(key) is str else _key(key): plain(item) for key, item in value.items()}
    if kind is list or kind is tuple:
        return [plain(item) for item in value]
    return plain(to_jsonable_python(value, fallback=_builtin_container))


def _key(key: Any) -> str:
    (text,) = to_jsonable_python({key: None})
    return str(text)


def _builtin_container(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, MappingView | range | deque):
        return list(value)  # type: ignore[arg-type]
    raise TypeError(f"{type(value).__name__} has no JSON form")
