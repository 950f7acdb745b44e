"""A schema with its references followed and its patterns compiled, ahead of any check.

References are looked up among the schema's own parts and nowhere else, so nothing is ever fetched.
"""

from collections.abc import Callable, Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeAlias
from urllib.parse import urldefrag, urljoin

import regex
from referencing import Anchor, Registry
from referencing.exceptions import InvalidAnchor, NoSuchAnchor, PointerToNowhere, Unresolvable
from referencing.jsonschema import specification_with

from toolq.core.text import clip
from toolq.schemas.budget import Budget
from toolq.schemas.patterns import compile_pattern
from toolq.schemas.wording import pointer, show

Draft: TypeAlias = Any  # one of jsonschema's validator classes
Part: TypeAlias = dict[str, Any]

REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
MAX_URI_CHARS = 2000
MAX_TOTAL_PATTERN_SIZE = 200_000

_IN_PLACE = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies"}
_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
_ON_CHILDREN = {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
_ON_CHILDREN |= {"additionalProperties", "unevaluatedProperties", "propertyNames"}
_WITH_SUBSCHEMAS = _IN_PLACE | _BY_NAME | _ON_CHILDREN


class Unusable(Exception):
    """The schema cannot be used; the message is a sentence that says why."""


class Document:
    """`first_mistake` checks a part against the meta-schema, and gives a place and a message."""

    def __init__(
        self,
        root: Part,
        draft: Draft,
        budget: Budget,
        first_mistake: Callable[[Any], tuple[str, str] | None],
        others: Iterable[Part] = (),
    ) -> None:
        self.root, self.draft = root, draft
        self.keywords: dict[int, list[tuple[str, Any]]] = {}  # those that apply, by the id of their part
        self.targets: dict[tuple[int, str], Any] = {}
        self.patterns: dict[str, regex.Pattern[str]] = {}
        self.pattern_size = 0
        self._budget, self._first_mistake = budget, first_mistake
        self._before_2019 = "dependencies" in draft.VALIDATORS
        self._parts: list[Part] = []
        self._bases: dict[int, str] = {}
        self._specification = specification_with(draft.META_SCHEMA["$schema"])
        self._registry: Registry[Any] = Registry()
        for resource in (root, *others):
            self._require_valid(resource)
            self._add(resource, "")
        for part in self._parts:  # which grows where a reference leads outside the usual keywords
            for keyword, reference in self.keywords[id(part)]:
                if keyword in REFERENCES:
                    self.targets[id(part), keyword] = self._resolve(part, keyword, reference)
        self._refuse_cycles()

    def _add(self, part: Part, base: str) -> None:
        self._budget.check()
        if id(part) in self._bases:
            return
        self._bases[id(part)] = base = self._register(part, base)
        self._parts.append(part)
        applied = {"$ref": part["$ref"]} if self._before_2019 and "$ref" in part else part
        self.keywords[id(part)] = [
            item for item in applied.items() if item[0] in self.draft.VALIDATORS and item[0] != "format"
        ]
        if "pattern" in part:
            self._compile(part, "pattern", part["pattern"])
        for source in part.get("patternProperties", ()):
            self._compile(part, "patternProperties", source)
        for child in self._children(part, _WITH_SUBSCHEMAS):
            self._add(child, base)

    def _children(self, part: Part, keywords: set[str]) -> Iterator[Part]:
        for keyword, value in part.items():
            if keyword in keywords and self._knows(keyword):
                if keyword in _BY_NAME:
                    value = list(value.values())
                children = value if isinstance(value, list) else [value]
                yield from (child for child in children if isinstance(child, dict))

    def _knows(self, keyword: str) -> bool:
        """Whether the draft has the keyword, so that its meta-schema has checked the value."""
        if keyword == "$defs":
            return not self._before_2019
        return keyword == "definitions" or (
            ("if" if keyword in ("then", "else") else keyword) in self.draft.VALIDATORS
        )

    def _register(self, part: Part, base: str) -> str:
        """Registers the part's id and anchors, and returns its base URI.

        The library's own crawl is not used, since nothing bounds its time or the length of its URIs.
        """
        resource = self._specification.create_resource(part)
        if resource.id():
            base, _ = self._absolute_uri(part, "$id" if "const" in self.draft.VALIDATORS else "id", base)
        resources = {base: resource} if resource.id() or part is self.root else {}
        anchors = {(base, a.name): Anchor(a.name, resource) for a in resource.anchors()}  # type: ignore[call-arg]
        if resources or anchors:
            self._registry = self._registry.combine(Registry(resources, anchors))  # type: ignore[call-arg]
        return base

    def _absolute_uri(self, part: Part, keyword: str, base: str) -> tuple[str, str]:
        uri = part[keyword]
        if not isinstance(uri, str) or len(base) + len(uri) > MAX_URI_CHARS:
            raise self._unusable(part, f"/{keyword}", f"must be a URI of at most {MAX_URI_CHARS} characters")
        try:
            return (base, uri[1:]) if uri.startswith("#") else urldefrag(urljoin(base, uri))
        except ValueError:
            raise self._unusable(part, f"/{keyword}", f"{show(uri)} is not a URI") from None

    def _resolve(self, part: Part, keyword: str, reference: str) -> Any:
        self._budget.check()
        base, fragment = self._absolute_uri(part, keyword, self._bases[id(part)])
        try:
            target = self._registry.resolver(base).lookup(f"#{fragment}").contents
        except (InvalidAnchor, NoSuchAnchor, PointerToNowhere, AttributeError, TypeError, ValueError):
            target = None  # the last three come from a pointer that passes through what is no schema
        except Unresolvable:
            problem = f"{show(reference)} is outside the schema and is never fetched; put it under $defs"
            raise self._unusable(part, f"/{keyword}", problem) from None
        if isinstance(target, bool):
            return target
        if not isinstance(target, dict):
            raise self._unusable(part, f"/{keyword}", f"{show(reference)} does not lead to a schema")
        if id(target) not in self._bases:
            self._require_valid(target)
            self._add(target, base)
        if keyword == "$dynamicRef" and target.get("$dynamicAnchor") == fragment:
            return self._outermost(part, keyword, "$dynamicAnchor", fragment)
        if keyword == "$recursiveRef" and target.get("$recursiveAnchor") is True:
            return self._outermost(part, keyword, "$recursiveAnchor", True)
        return target

    def _outermost(self, part: Part, keyword: str, anchor: str, name: str | bool) -> Part:
        """Where a dynamic reference leads, provided that this does not depend on the way to it."""
        found = [other for other in self._parts if other.get(anchor) == name]
        found = [other for other in found if self._bases[id(other)] == self._bases[id(self.root)]] or found
        if len(found) > 1 and found[0] is not self.root:
            raise self._unusable(part, f"/{keyword}", "it could lead to several anchors; use $ref instead")
        return found[0]

    def _compile(self, part: Part, keyword: str, source: str) -> None:
        self._budget.check()
        if source in self.patterns:
            return
        try:
            self.patterns[source], size = compile_pattern(source)
        except ValueError as error:
            raise self._unusable(
                part, f"/{keyword}", f"{show(source)} is no usable pattern: {error}"
            ) from None
        self.pattern_size += size
        if self.pattern_size > MAX_TOTAL_PATTERN_SIZE:
            raise self._unusable(part, f"/{keyword}", "the schema's patterns are too large in all")

    def _refuse_cycles(self) -> None:
        graph = {id(part): list(map(id, self._children(part, _IN_PLACE))) for part in self._parts}
        for (source, _), target in self.targets.items():
            graph[source].append(id(target))
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = set(error.args[1])
            source, keyword = next(
                key for key, target in self.targets.items() if key[0] in cycle and id(target) in cycle
            )
            part = next(part for part in self._parts if id(part) == source)
            problem = "the reference is in a cycle that never moves on to a property or an item"
            raise self._unusable(part, f"/{keyword}", problem) from None

    def _require_valid(self, part: Part) -> None:
        if mistake := self._first_mistake(part):
            raise self._unusable(part, *mistake)

    def _unusable(self, part: Part, below: str, problem: str) -> Unusable:
        place = pointer(_path_to(part, self.root) or ()) + below
        return Unusable(f"At #{clip(place, 200)}: {problem}.")


def _path_to(part: Part, within: Any) -> tuple[str | int, ...] | None:
    if within is part:
        return ()
    if isinstance(within, dict | list):
        for step, child in within.items() if isinstance(within, dict) else enumerate(within):
            if (rest := _path_to(part, child)) is not None:
                return (step, *rest)
    return None
