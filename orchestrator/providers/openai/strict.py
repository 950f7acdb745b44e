"""Whether a JSON Schema is within the subset that OpenAI's strict mode takes.

A wrong "no" costs little, as every answer is validated here. A wrong "yes" fails the job with a 400.
"""

from typing import Any

_COMMON = {"type", "title", "description", "enum", "const", "anyOf", "$defs", "definitions"}
_NUMERIC = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_KEYWORDS = {
    "object": {"properties", "required", "additionalProperties"},
    "array": {"items", "minItems", "maxItems"},
    "string": {"pattern", "format"},
    "number": _NUMERIC,
    "integer": _NUMERIC,
    "boolean": set(),
    "null": set(),
}
_FORMATS = (None, "date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_MAX_DEPTH, _MAX_PROPERTIES, _MAX_ENUM_VALUES, _MAX_CHARS = 10, 5000, 250, 120_000


def fits_strict_mode(schema: dict[str, Any]) -> bool:
    if schema.get("type") != "object" or "anyOf" in schema:
        return False
    references = ["#"]
    for key in ("$defs", "definitions"):
        references += [f"#/{key}/{name}" for name in _named(schema, key)]
    properties = enum_values = chars = 0
    pending: list[tuple[Any, int]] = [({k: v for k, v in schema.items() if k != "$schema"}, 1)]
    while pending:
        node, depth = pending.pop()
        if not isinstance(node, dict) or depth > _MAX_DEPTH:
            return False
        if "$ref" in node:
            if len(node) > 1 or node["$ref"] not in references:
                return False
            continue
        if not _fits_alone(node):
            return False
        values = [*node.get("enum", ()), node.get("const")]
        if any(isinstance(value, dict | list) or '"' in str(value) or "\n" in str(value) for value in values):
            return False
        named = [item for key in ("properties", "$defs", "definitions") for item in _named(node, key).items()]
        properties += len(named)
        enum_values += len(values) - 1
        chars += sum(len(str(value)) for value in values) + sum(len(name) for name, _ in named)
        pending += [(child, depth + 1) for _, child in named]
        pending += [(child, depth) for child in node.get("anyOf", ())]
        if "items" in node:
            pending.append((node["items"], depth + 1))
    return properties <= _MAX_PROPERTIES and enum_values <= _MAX_ENUM_VALUES and chars <= _MAX_CHARS


def _named(node: dict[str, Any], key: str) -> dict[str, Any]:
    return node[key] if isinstance(node.get(key), dict) else {}


def _fits_alone(node: dict[str, Any]) -> bool:
    declared = node.get("type", [])
    types = declared if isinstance(declared, list) else [declared]
    if not all(isinstance(name, str) and name in _KEYWORDS for name in types):
        return False
    if not all(isinstance(node.get(key, []), list) for key in ("enum", "anyOf", "required")):
        return False
    if not (types or node.get("anyOf")) or node.keys() - _COMMON.union(*(_KEYWORDS[name] for name in types)):
        return False
    if "object" in types and not (
        node.get("additionalProperties") is False
        and isinstance(node.get("properties"), dict)
        and set(map(str, node.get("required", ()))) == node["properties"].keys()
    ):
        return False
    looks_around = any(mark in str(node.get("pattern")) for mark in ("(?=", "(?!", "(?<"))
    return node.get("format") in _FORMATS and not looks_around and ("array" not in types or "items" in node)
