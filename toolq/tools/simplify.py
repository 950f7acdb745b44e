"""Rewrites the JSON Schema that Pydantic generates into the plain form that model providers take well."""

import json
from typing import Any

_ONE_SCHEMA = {"items", "additionalProperties", "propertyNames", "contains", "contentSchema", "not"}
_SCHEMA_LISTS = {"anyOf", "oneOf", "allOf", "prefixItems"}
_SCHEMA_MAPS = {"properties", "patternProperties"}
# A discriminator is OpenAPI's, and points into $defs; each branch's own constant says the same.
_DROPPED = {"title", "discriminator", "$defs"}
_LOCAL = "#/$defs/"


def simplified(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema with no titles, and with references only where a type holds itself."""
    definitions = schema.get("$defs", {})
    recursive: dict[str, Any] = {}

    def rewrite(node: Any, inside: tuple[str, ...]) -> Any:
        if not isinstance(node, dict):
            return node
        result: dict[str, Any] = {}
        for keyword, value in node.items():
            if keyword in _ONE_SCHEMA:
                result[keyword] = rewrite(value, inside)
            elif keyword in _SCHEMA_LISTS:
                result[keyword] = [rewrite(item, inside) for item in value]
            elif keyword in _SCHEMA_MAPS:
                result[keyword] = {name: rewrite(item, inside) for name, item in value.items()}
            elif keyword not in _DROPPED:
                result[keyword] = value
        if result.get("type") == "array":  # OpenAI refuses an array without `items`, as a tuple's schema is
            result.setdefault("items", {})

        if names := result.get("propertyNames"):
            result["propertyNames"] = _as_text(names)

        name = result.get("$ref", "").removeprefix(_LOCAL)
        if name not in definitions or name in recursive:
            return result
        if name in inside:
            recursive[name] = None
            return result
        target = rewrite(definitions[name], (*inside, name))
        if name in recursive:
            recursive[name] = target
            return result
        del result["$ref"]
        return target | result

    root: dict[str, Any] = rewrite(schema, ())
    return root | {"$defs": recursive} if recursive else root


def _as_text(keys: dict[str, Any]) -> dict[str, Any]:
    """The schema of a dict's keys, which are text in JSON whatever they are in Python."""
    if choices := keys.get("enum"):
        return {
            **keys,
            "type": "string",
            "enum": [c if isinstance(c, str) else json.dumps(c) for c in choices],
        }
    return keys if keys.get("type", "string") == "string" else {"type": "string"}
