"""Validation against JSON Schemas that clients and tools supply, in bounded time and memory.

Neither jsonschema's own validator nor jsonschema-rs can be stopped midway, and the latter holds the GIL.
"""

import json
import threading
from typing import Any

from cachetools import LRUCache, cached

from toolq.core import jsontext
from toolq.schemas.budget import Budget, OverBudget
from toolq.schemas.check import Check
from toolq.schemas.document import Document, Unusable
from toolq.schemas.drafts import draft_of, meta_schema
from toolq.schemas.wording import MAX_PROBLEMS, describe, pointer

__all__ = ["TOO_COSTLY", "schema_for", "schema_problem"]

TOO_COSTLY = "Checking the value took too long: the schema is too costly for a value like this."
MAX_SCHEMA_CHARS = 1_000_000


class Schema:
    """A schema, read once, that any number of threads check values against. `format` is not asserted."""

    def __init__(self, document: Document | None, problem: str | None = None, size: int = 0) -> None:
        self._document, self.problem, self.size = document, problem, size

    def problems(self, value: Any) -> list[str]:
        """What is wrong with a JSON value, a line for each bad field; empty if nothing is. Never raises."""
        if self._document is None:
            return [f"The schema cannot be used. {self.problem}"]
        lines: list[str] = []
        try:
            for fault in Check(self._document, Budget(value)).explain(value):
                if len(lines) == MAX_PROBLEMS:
                    return [*lines, "There are more problems than these."]
                if (line := describe(fault)) not in lines:
                    lines.append(line)
        except (OverBudget, MemoryError):
            lines.append(TOO_COSTLY)
        except RecursionError:
            lines.append("The value or its schema is nested too deeply to check.")
        except (TypeError, ValueError):
            lines.append("The value is not JSON.")
        return lines


def schema_for(schema: dict[str, Any]) -> Schema:
    """The `Schema` of that text, from a cache of bounded size."""
    try:
        return _cached(_text(schema))
    except Unusable as error:
        return Schema(None, str(error))


def schema_problem(schema: Any) -> str | None:
    """Why this is no usable schema, in a sentence that names the place; None if it is one."""
    return schema_for(schema).problem


def _text(schema: Any) -> str:
    if not isinstance(schema, dict):
        raise Unusable("A schema must be a JSON object.")
    try:
        text = jsontext.dumps(schema)
    except RecursionError:
        raise Unusable("The schema is nested too deeply.") from None
    except (TypeError, ValueError) as error:
        raise Unusable(f"The schema is not JSON: {error}.") from None
    if len(text) > MAX_SCHEMA_CHARS:
        raise Unusable(f"The schema is longer than {MAX_SCHEMA_CHARS:,} characters.")
    return text


# Bounded by size, since one schema may be a thousand times another.
@cached(LRUCache(8_000_000, getsizeof=lambda schema: schema.size), lock=threading.Lock())
def _cached(text: str) -> Schema:
    try:
        document = _read(text)
    except Unusable as error:
        return Schema(None, str(error), size=500 + len(text))
    return Schema(document, size=500 + len(text) + 10 * document.pattern_size)


def _read(text: str) -> Document:
    budget = Budget()

    def first_mistake(part: Any) -> tuple[str, str] | None:
        fault = next(Check(meta_schema(draft), budget).explain(part), None)
        return None if fault is None else (pointer(fault.path), describe(fault, with_path=False))

    try:
        root = json.loads(text)  # a copy, which the caller cannot change later
        draft = draft_of(root)
        return Document(root, draft, budget, first_mistake)
    except OverBudget:
        raise Unusable("The schema took too long to read: make it smaller or simpler.") from None
    except RecursionError:
        raise Unusable("The schema is nested too deeply.") from None
