"""The keywords where jsonschema's own function is unbounded, inexact, or does not name the field."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, Any

from toolq.core.jsontext import fingerprint
from toolq.core.numbers import may_be_inexact
from toolq.schemas.document import REFERENCES, Part
from toolq.schemas.wording import Fault

if TYPE_CHECKING:
    from toolq.schemas.check import Check

Faults = Iterator[Fault]


def _type(check: "Check", names: Any, value: Any, schema: Part) -> list[Fault]:
    names = [names] if isinstance(names, str) else names
    for name in names:
        if check.is_type(value, name):
            return []
    return [Fault("type", names, value)]


def _enum(check: "Check", choices: list[Any], value: Any, schema: Part) -> Faults:
    if isinstance(value, str):
        found = value in choices
    else:  # Python takes True for 1, and JSON does not
        found = any(
            choice is value or (choice == value and fingerprint(choice) == fingerprint(value))
            for choice in choices
        )
    if not found:
        yield Fault("enum", choices, value)


def _const(check: "Check", only: Any, value: Any, schema: Part) -> Faults:
    return _enum(check, [only], value, schema)


def _multiple_of(check: "Check", step: float, value: Any, schema: Part) -> Faults:
    if not check.is_type(value, "number"):
        return
    if (isinstance(value, float) and not math.isfinite(value)) or _as_written(value) % _as_written(step):
        yield Fault("multipleOf", step, value)


def _as_written(number: float) -> Fraction:
    """In decimal, so that 19.99 is a multiple of 0.01."""
    return Fraction(repr(number) if isinstance(number, float) else number)


def _pattern(check: "Check", pattern: str, value: Any, schema: Part) -> Faults:
    if isinstance(value, str) and not check.matches(pattern, value):
        yield Fault("pattern", pattern, value)


def _unique_items(check: "Check", unique: bool, value: Any, schema: Part) -> Faults:
    if unique and isinstance(value, list):
        seen: dict[tuple[bool, str], int] = {}
        for index, item in enumerate(value):
            check.budget.check()
            key = (True, item) if isinstance(item, str) else (False, fingerprint(item))
            if (first := seen.setdefault(key, index)) != index:
                yield Fault("uniqueItems", first, item, (index,))


def _required(check: "Check", names: list[str], value: Any, schema: Part) -> Faults:
    if isinstance(value, dict):
        for name in names:
            if name not in value:
                yield Fault("required", None, None, (name,))


def _dependencies(check: "Check", needs: Part, value: Any, schema: Part) -> Faults:
    if isinstance(value, dict):
        for name, need in needs.items():
            if name in value and isinstance(need, list):
                yield from (Fault("dependentRequired", name, None, (n,)) for n in need if n not in value)
            elif name in value:
                yield from check.descend(value, need)


def _property_names(check: "Check", rule: Any, value: Any, schema: Part) -> Faults:
    if isinstance(value, dict):
        for name in value:
            if fault := next(check.descend(name, rule), None):
                yield Fault("propertyNames", fault, name, (name,))


def _pattern_properties(check: "Check", rules: Part, value: Any, schema: Part) -> Faults:
    if isinstance(value, dict):
        for pattern, rule in rules.items():
            for name, item in value.items():
                if check.matches(pattern, name):
                    yield from check.descend(item, rule, name)


def _is_declared(check: "Check", name: str, schema: Part) -> bool:
    return name in schema.get("properties", ()) or any(
        check.matches(pattern, name) for pattern in schema.get("patternProperties", ())
    )


def _additional_properties(check: "Check", rule: Any, value: Any, schema: Part) -> Faults:
    if isinstance(value, dict):
        declared = schema.get("properties", {})
        for name, item in value.items():
            if name in declared or _is_declared(check, name, schema):
                continue
            if rule is False:
                yield Fault("additionalProperties", declared, item, (name,))
            else:
                yield from check.descend(item, rule, name)


def _additional_items(check: "Check", rule: Any, value: Any, schema: Part) -> Faults:
    if isinstance(value, list) and isinstance(schema.get("items"), list):
        for index in range(len(schema["items"]), len(value)):
            yield from check.descend(value[index], rule, index)


def _reference(keyword: str, check: "Check", uri: str, value: Any, schema: Part) -> Faults:
    return check.descend(value, check.document.targets[id(schema), keyword])


def _any_of(check: "Check", branches: list[Any], value: Any, schema: Part) -> Faults:
    if isinstance(value, float) and _is_decimal(branches) and may_be_inexact(value):
        yield Fault("inexact", None, value)
        return
    for branch in branches:
        if check.accepts(branch, value):
            return
    yield Fault("anyOf", branches, value)


def _is_decimal(branches: list[Any]) -> bool:
    """Pydantic describes a `Decimal` as a number or a string, and only the string keeps every digit."""
    types = [branch.get("type") for branch in branches if isinstance(branch, dict)]
    return "number" in types and "string" in types


def _one_of(check: "Check", branches: list[Any], value: Any, schema: Part) -> Faults:
    count = sum(check.accepts(branch, value) for branch in branches)
    if count != 1:
        yield Fault("oneOf", count, value) if count else Fault("anyOf", branches, value)


def _unevaluated(
    kind: type[Any], keyword: str, check: "Check", rule: Any, value: Any, schema: Part
) -> Faults:
    if not isinstance(value, kind):
        return
    left: Any = list(value if kind is dict else range(len(value)))
    for part in _applied_parts(check, schema, value):
        if part is not schema and keyword in part:
            return
        left = [key for key in left if not _evaluates(check, part, key, value[key])]
    for key in left:
        yield from check.descend(value[key], rule, key)


def _applied_parts(check: "Check", schema: Any, value: Any) -> Iterator[Part]:
    """The schema, and each part of it that applies to this same value."""
    check.budget.check()
    if isinstance(schema, bool):
        return
    yield schema
    for keyword, expected in check.document.keywords[id(schema)]:
        parts = []
        if keyword in REFERENCES:
            parts = [check.document.targets[id(schema), keyword]]
        elif keyword == "allOf":
            parts = expected
        elif keyword in ("anyOf", "oneOf"):
            parts = [branch for branch in expected if check.accepts(branch, value)]
        elif keyword == "dependentSchemas" and isinstance(value, dict):
            parts = [part for name, part in expected.items() if name in value]
        elif keyword == "if":
            holds = check.accepts(expected, value)
            parts = [expected, schema.get("then", True)] if holds else [schema.get("else", True)]
        for part in parts:
            yield from _applied_parts(check, part, value)


def _evaluates(check: "Check", part: Part, key: str | int, item: Any) -> bool:
    if isinstance(key, str):
        return "additionalProperties" in part or _is_declared(check, key, part)
    if "prefixItems" in check.document.draft.VALIDATORS:
        covered = "items" in part or key < len(part.get("prefixItems", ()))
        return covered or ("contains" in part and check.accepts(part["contains"], item))
    if isinstance(part.get("items"), list):
        return "additionalItems" in part or key < len(part["items"])
    return "items" in part


KEYWORDS: dict[str, Callable[..., Any]] = {
    **{keyword: partial(_reference, keyword) for keyword in REFERENCES},
    "additionalItems": _additional_items,
    "additionalProperties": _additional_properties,
    "anyOf": _any_of,
    "const": _const,
    "dependencies": _dependencies,
    "dependentRequired": _dependencies,
    "enum": _enum,
    "multipleOf": _multiple_of,
    "oneOf": _one_of,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "propertyNames": _property_names,
    "required": _required,
    "type": _type,
    "unevaluatedItems": partial(_unevaluated, list, "unevaluatedItems"),
    "unevaluatedProperties": partial(_unevaluated, dict, "unevaluatedProperties"),
    "uniqueItems": _unique_items,
}
