"""Reading an answer that must fit an `output_schema`."""

from typing import Any

from toolq.core import jsontext
from toolq.orchestrator.providers.structured import parse_answer
from toolq.schemas import schema_for

_MAX_NESTING = 64


class UnreadableAnswer(Exception):
    """Its text is for the model, which is asked to answer again."""


def read_answer(text: str, schema: dict[str, Any]) -> Any:
    try:
        value = parse_answer(text)
    except ValueError as error:
        raise UnreadableAnswer(f"It is not JSON: {str(error)[:200]}.") from None
    if jsontext.deeper_than(value, _MAX_NESTING):
        raise UnreadableAnswer(f"It is nested more than {_MAX_NESTING} levels deep.")
    if problems := schema_for(schema).problems(value):
        raise UnreadableAnswer("\n".join(problems))
    return value
