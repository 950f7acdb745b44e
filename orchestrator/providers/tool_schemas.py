"""A tool's schema as a model is shown it. Arguments are still checked against the tool's own.

OpenAI refuses a whole request for one valid schema that it does not like, and so every job that offers it.
"""

import re
from typing import Any

from toolq.core import jsontext
from toolq.core.definition import ToolDefinition

_BRANCHES = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_TOP = (*_BRANCHES, "enum", "const", "not")
_SUBSCHEMAS = (
    *_BRANCHES,
    "items",
    "prefixItems",
    "additionalProperties",
    "propertyNames",
    "contains",
    "not",
    "if",
    "then",
    "else",
)
_NAMED_SUBSCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
# Unicode classes, named groups, lookarounds and the escapes that only some engines have.
_UNPORTABLE_PATTERN = re.compile(r"\\[pPkchz]|\\[ux]\{|\(\?[<=!]|\[\^\](?!.*\])")

_latest: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {}
"""Each tool's schema and what it was turned into, since every step asks."""


def offered_schema(tool: ToolDefinition) -> dict[str, Any]:
    known = _latest.get(tool.name)
    if known is None or known[0] is not tool.parameters:
        known = _latest[tool.name] = tool.parameters, _plain_object(widely_accepted(tool.parameters))
    return known[1]


def widely_accepted(node: Any) -> Any:
    """A copy in which each array has one schema for its `items`, and OpenAI can read each pattern."""
    if isinstance(node, list):
        return [widely_accepted(each) for each in node]
    if not isinstance(node, dict):
        return node
    copy = node | {key: widely_accepted(node[key]) for key in _SUBSCHEMAS if key in node}
    for key in _NAMED_SUBSCHEMAS:
        if isinstance(node.get(key), dict):
            copy[key] = {name: widely_accepted(each) for name, each in node[key].items()}
    if isinstance(copy.get("items"), list):  # a tuple, as older drafts write it
        copy["prefixItems"] = copy.pop("items")
    if "array" in str(copy.get("type")):
        copy.setdefault("items", {})
    if isinstance(pattern := copy.get("pattern"), str) and _UNPORTABLE_PATTERN.search(pattern):
        note = f"It must match the regular expression {copy.pop('pattern')}"
        copy["description"] = f"{copy.get('description', '')} {note}".strip()
    if isinstance(named := copy.get("patternProperties"), dict) and any(
        map(_UNPORTABLE_PATTERN.search, named)
    ):
        del copy["patternProperties"]
        copy["additionalProperties"] = True
    return copy


def _plain_object(schema: dict[str, Any]) -> dict[str, Any]:
    """With its branches' properties as its own, and what it can no longer say in its description."""
    plain = {key: value for key, value in schema.items() if key not in _REFUSED_AT_TOP}
    own = schema.get("properties", {})
    choices: dict[str, list[Any]] = {}
    for branch in (_referred_to(each, schema) for key in _BRANCHES for each in schema.get(key, ())):
        for name, each in branch.get("properties", {}).items():
            if name not in own and each not in choices.setdefault(name, []):
                choices[name].append(each)
    merged = {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in choices.items()}
    if rules := {key: schema[key] for key in _REFUSED_AT_TOP if key in schema}:
        note = f"The arguments must also fit this schema: {jsontext.for_model(rules)}"
        plain["description"] = f"{schema.get('description', '')} {note}".strip()
    return plain | {"type": "object", "properties": own | merged}


def _referred_to(branch: Any, schema: dict[str, Any]) -> dict[str, Any]:
    for key in ("$defs", "definitions"):
        if isinstance(branch, dict) and (name := branch.get("$ref", "").removeprefix(f"#/{key}/")):
            branch = schema.get(key, {}).get(name, branch)
    return branch if isinstance(branch, dict) else {}
