"""How a job's `output_schema` is put to a server, and how an answer that was wrapped for it is unwrapped."""

import json
import re
from typing import Any

from toolq.core.jsontext import well_formed
from toolq.orchestrator.providers.openai.strict import fits_strict_mode
from toolq.orchestrator.providers.openai.wire import dump
from toolq.orchestrator.providers.structured import parse_answer
from toolq.orchestrator.providers.tool_schemas import widely_accepted

_WRAPPER = "wrapped_answer"
_AT_THE_ROOT = ("$schema", "$id", "$defs", "definitions")
_INTO_THE_ROOT = re.compile(r"#(?!/\$defs/|/definitions/)(/.*)?", re.DOTALL)


def response_format(schema: dict[str, Any]) -> dict[str, Any]:
    schema = with_object_root(widely_accepted(schema))
    definition = {"name": "output", "schema": schema, "strict": fits_strict_mode(schema)}
    return {"type": "json_schema", "json_schema": definition}


def instruction(schema: dict[str, Any]) -> str:
    return f"Your final answer must be only JSON that fits this JSON Schema:\n{dump(schema).decode()}"


def needs_wrapper(schema: dict[str, Any] | None) -> bool:
    """OpenAI takes only an object at the root."""
    return schema is not None and schema.get("type") != "object"


def with_object_root(schema: dict[str, Any]) -> dict[str, Any]:
    if not needs_wrapper(schema):
        return schema
    inner = _moved(schema)
    root = {key: inner.pop(key) for key in _AT_THE_ROOT if key in inner}
    closed = {"properties": {_WRAPPER: inner}, "required": [_WRAPPER], "additionalProperties": False}
    return {"type": "object", **closed, **root}


def _moved(value: Any) -> Any:
    """A copy whose references point to where the root has gone."""
    if isinstance(value, list):
        return [_moved(item) for item in value]
    if not isinstance(value, dict):
        return value
    moved = {key: _moved(item) for key, item in value.items()}
    if isinstance(reference := moved.get("$ref"), str) and _INTO_THE_ROOT.fullmatch(reference):
        moved["$ref"] = f"#/properties/{_WRAPPER}{reference[1:]}"
    return moved


def unwrapped(text: str) -> str:
    """A server that ignores the format may answer with no wrapper, and that text stays as it is."""
    try:
        value = parse_answer(text)
        if isinstance(value, dict) and value.keys() == {_WRAPPER}:
            return well_formed(json.dumps(value[_WRAPPER], ensure_ascii=False))
    except (ValueError, RecursionError):
        pass
    return text
