"""One check of one value.

`Check` stands in for jsonschema's validator, and the library's keyword functions call back into it. So
every step counts against the budget, and a nested `$schema` cannot hand over to an unguarded validator.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from types import SimpleNamespace
from typing import Any

from toolq.core.numbers import Rounded
from toolq.schemas.budget import Budget
from toolq.schemas.document import Document
from toolq.schemas.keywords import KEYWORDS
from toolq.schemas.patterns import matches
from toolq.schemas.wording import MAX_PROBLEMS, Fault

MAX_REMEMBERED = 100_000

_TYPE_NAMES = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    Rounded: "number",
    type(None): "null",
}


class Check:
    def __init__(self, document: Document, budget: Budget) -> None:
        self.document, self.budget = document, budget
        # Without these, each level of a recursive union would multiply the work by its branches.
        self._verdicts: dict[tuple[int, int], bool] = {}

    def descend(
        self, instance: Any, schema: Any, path: str | int | None = None, schema_path: Any = None
    ) -> Iterator[Fault]:
        self.budget.check()
        if isinstance(schema, bool):
            if not schema:
                yield Fault("false", None, instance, () if path is None else (path,))
            return
        for keyword, expected in self.document.keywords[id(schema)]:
            function = KEYWORDS.get(keyword) or self.document.draft.VALIDATORS[keyword]
            for fault in function(self, expected, instance, schema) or ():
                self.budget.check()
                if not isinstance(fault, Fault):  # the library's own message quotes the whole value
                    fault = Fault(keyword, expected, instance, schema=schema)
                if path is not None:
                    fault.path = (path, *fault.path)
                yield fault

    def accepts(self, schema: Any, instance: Any) -> bool:
        self.budget.check()
        key = id(schema), id(instance)
        verdict = self._verdicts.get(key)
        if verdict is None:
            verdict = next(self.descend(instance, schema), None) is None
            if isinstance(instance, dict | list):
                if len(self._verdicts) == MAX_REMEMBERED:
                    self._verdicts.clear()
                self._verdicts[key] = verdict
        return verdict

    def evolve(self, schema: Any) -> SimpleNamespace:
        return SimpleNamespace(is_valid=partial(self.accepts, schema))

    def is_type(self, instance: Any, name: str) -> bool:
        actual = _TYPE_NAMES.get(type(instance))
        if actual == name:
            return True
        if actual is None or name in ("integer", "number"):
            return bool(self.document.draft.TYPE_CHECKER.is_type(instance, name))
        return False

    def matches(self, pattern: str, text: str) -> bool:
        return matches(self.document.patterns[pattern], text, self.budget)

    def explain(self, instance: Any) -> Iterator[Fault]:
        """The value's faults, where a failed union gives those of the branch that was likely meant."""
        for fault in self.descend(instance, self.document.root):
            yield from self._closest(fault)

    def _closest(self, fault: Fault) -> Iterator[Fault]:
        if fault.keyword != "anyOf":
            yield fault
            return
        branches = [
            list(islice(self.descend(fault.value, branch), MAX_PROBLEMS + 1)) for branch in fault.expected
        ]
        for inner in _merged(branches) or min(branches, key=_distance):
            inner.path = (*fault.path, *inner.path)
            yield from self._closest(inner)


def _is_tag(fault: Fault) -> bool:
    """Whether the fault is in a field that tells the branches of a union apart."""
    return len(fault.path) == 1 and fault.keyword == "enum" and len(fault.expected) == 1


def _distance(faults: list[Fault]) -> tuple[bool, bool, int, int]:
    other_kind = any(not fault.path and fault.keyword in ("type", "enum", "false") for fault in faults)
    return other_kind, any(map(_is_tag, faults)), len(faults), -max(len(fault.path) for fault in faults)


def _merged(branches: list[list[Fault]]) -> list[Fault]:
    """One fault with all of the choices, where the branches fail alike on a type, a value or a tag."""
    fitting = [faults for faults in branches if not any(f.keyword == "type" and not f.path for f in faults)]
    matching: list[Fault] = []
    for faults in fitting or branches:
        alike = (f for f in faults if _is_tag(f) or (f.keyword == "enum" and not f.path))
        if not fitting:
            alike = (f for f in faults if f.keyword == "type" and not f.path)
        found = next(alike, None)
        if found is None or (matching and found.path != matching[0].path):
            return []
        matching.append(found)
    choices = [choice for fault in matching for choice in fault.expected[:100]]
    return [Fault(matching[0].keyword, choices, matching[0].value, matching[0].path)]
