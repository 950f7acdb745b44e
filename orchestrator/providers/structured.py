"""An answer in JSON, as models write it."""

import re
from typing import Any

from toolq.core import jsontext
from toolq.orchestrator.providers.types import ModelRequest

_FENCED = re.compile(r"```[A-Za-z]{0,10}(.*)```", re.DOTALL)
# Some chat templates write the opening tag into the prompt, so only the closing one is sure to come.
_END_OF_THINKING = re.compile(r"</(?:think|thinking|thought|reasoning)>|\[/THINK\]|◁/think▷")


def parse_answer(text: str) -> Any:
    """The JSON in an answer, after any thinking and inside any code fence. Raises `ValueError`."""
    try:
        return _parse(text)
    except ValueError:
        if end := _END_OF_THINKING.search(text):
            return _parse(text[end.end() :])
        raise


def schema_asked_by(params: dict[str, Any]) -> dict[str, Any] | None:
    """The JSON that a `response_format` among a job's `model_params` asks for."""
    match params.get("response_format"):
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return schema
        case {"type": "json_object"}:
            return {"type": "object"}
    return None


def schema_wanted_by(request: ModelRequest) -> dict[str, Any] | None:
    return schema_asked_by(request.params) if request.output_schema is None else request.output_schema


def _parse(text: str) -> Any:
    fenced = _FENCED.fullmatch(text := text.strip())
    try:
        return jsontext.parse(fenced[1] if fenced else text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
