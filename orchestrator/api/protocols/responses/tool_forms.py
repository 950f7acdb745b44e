"""Codex's forms of a client's tools, which a job knows only as plain functions.

A tool may come in an `additional_tools` item, stand in a `namespace`, or be `custom` and take free text.
"""

from collections.abc import Iterator
from typing import Any

from toolq.core import jsontext

Json = dict[str, Any]

_DEFAULT_NAMESPACE = "functions"
_LONGEST_NAME = 64
_TEXT_PARAMETERS = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def as_functions(body: Json) -> tuple[Json, dict[str, Json]]:
    """Return the request with only functions, and the client's own form of each that has another."""
    given, items = body.get("tools") or [], body.get("input")
    if not isinstance(given, list):
        return body, {}
    if isinstance(items, list):
        added = [item for item in items if _lists_tools(item, "additional_tools")]
        given = [*given, *(tool for item in added for tool in item["tools"])]
        kept = (item for item in items if not _lists_tools(item, "additional_tools"))
        body = body | {"input": [_plain_item(item) for item in kept]}
    tools, forms = [], {}
    for namespace, tool in _members(given):
        if isinstance(tool, dict) and isinstance(name := tool.get("name"), str):
            is_custom = tool.get("type") == "custom"
            if namespace or is_custom:
                form = {"name": name} | ({"namespace": namespace} if namespace else {})
                forms[_flat(namespace, name)] = form | ({"type": "custom_tool_call"} if is_custom else {})
            tool = (_taking_text(tool) if is_custom else tool) | {"name": _flat(namespace, name)}
        tools.append(tool)
    return body | {"tools": tools}, forms


def _lists_tools(value: Any, kind: str) -> bool:
    return isinstance(value, dict) and value.get("type") == kind and isinstance(value.get("tools"), list)


def _members(tools: list[Any]) -> Iterator[tuple[Any, Any]]:
    for tool in tools:
        if _lists_tools(tool, "namespace"):
            yield from ((tool.get("name"), member) for member in tool["tools"])
        else:
            yield None, tool


def _flat(namespace: Any, name: str) -> str:
    if namespace in (None, _DEFAULT_NAMESPACE):
        return name
    whole = f"{namespace}__{name}"
    return whole if len(whole) <= _LONGEST_NAME else f"{whole[:55]}_{jsontext.fingerprint(whole)[:8]}"


def _taking_text(tool: Json) -> Json:
    """The model is told of a grammar, but is not bound by it."""
    grammar = tool["format"].get("definition") if isinstance(tool.get("format"), dict) else None
    lines = (tool.get("description"), grammar and f"`input` must follow this grammar:\n{grammar}")
    others = {name: value for name, value in tool.items() if name != "format"}
    description = "\n\n".join(str(line) for line in lines if line) or None
    return others | {"type": "function", "description": description, "parameters": _TEXT_PARAMETERS}


def _plain_item(item: Any) -> Any:
    match item:
        case {"type": "custom_tool_call", "input": str(text)}:
            return _plain_item(item | {"type": "function_call", "arguments": jsontext.dumps({"input": text})})
        case {"type": "custom_tool_call_output"}:
            return item | {"type": "function_call_output"}
        case {"type": "function_call", "name": str(name), "namespace": namespace}:
            return item | {"name": _flat(namespace, name)}
    return item
