"""Validation against JSON Schemas that clients and tools supply, in bounded time and memory."""

import json
import threading
from collections import OrderedDict
from typing import Any

from toolq.core import jsontext
from toolq.schemas.budget import Budget, OverBudget
from toolq.schemas.check import Check
from toolq.schemas.document import Document, Unusable
from toolq.schemas.drafts import draft_of, meta_schema
from toolq.schemas.wording import MAX_PROBLEMS, describe, pointer

__all__ = ["TOO_COSTLY", "Schema", "schema_for", "schema_problem"]

TOO_COSTLY = "Checking the value took too long: the schema is too costly for a value like this."
MAX_SCHEMA_CHARS = 1_000_000


class Schema:
    """A schema, read once, that any number of threads check values against. `format` is not asserted."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._document: Document | None = None
        self._problem: str | None = None
        try:
            self._document = _read(_text(schema))
        except Unusable as error:
            self._problem = str(error)

    def problems(self, value: Any) -> list[str]:
        """What is wrong with a JSON value, a line for each bad field; empty if nothing is. Never raises."""
        if self._document is None:
            return [f"The schema cannot be used. {self._problem}"]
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
        return _recent.get(_text(schema), schema)
    except Unusable:
        return Schema(schema)


def schema_problem(schema: Any) -> str | None:
    """Why this is no usable schema, in a sentence that names the place; None if it is one."""
    return schema_for(schema)._problem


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


def _read(text: str) -> Document:
    budget = Budget()

    def vet(part: Any) -> tuple[str, str] | None:
        fault = next(Check(meta_schema(draft), budget).explain(part), None)
        return None if fault is None else (pointer(fault.path), describe(fault, with_path=False))

    try:
        root = json.loads(text)  # a copy, which the caller cannot change later
        draft = draft_of(root)
        return Document(root, draft, budget, vet)
    except OverBudget:
        raise Unusable("The schema took too long to read: make it smaller or simpler.") from None
    except RecursionError:
        raise Unusable("The schema is nested too deeply.") from None


class _Recent:
    """The schemas used last. The bound is on their size, since one may be a thousand times another."""

    CAPACITY = 8_000_000

    def __init__(self) -> None:
        self._entries: OrderedDict[str, tuple[Schema, int]] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def get(self, text: str, source: dict[str, Any]) -> Schema:
        with self._lock:
            if text in self._entries:
                self._entries.move_to_end(text)
                return self._entries[text][0]
        schema = Schema(source)
        size = 500 + len(text) + (10 * schema._document.pattern_size if schema._document else 0)
        with self._lock:
            if text not in self._entries:
                self._entries[text] = schema, size
                self._size += size
            while self._size > self.CAPACITY:
                self._size -= self._entries.popitem(last=False)[1][1]
        return schema


_recent = _Recent()
