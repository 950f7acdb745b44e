"""Reading an answer that must fit an `output_schema`."""

import re
from typing import Any

from toolq.core import jsontext
from toolq.schemas import schema_for

_FENCED = re.compile(r"```[A-Za-z]{0,10}(.*)```", re.DOTALL)
_MAX_NESTING = 64


class UnreadableAnswer(Exception):
    """Its text is for the model, which is asked to answer again."""


def read_answer(text: str, schema: dict[str, Any]) -> Any:
    fenced = _FENCED.fullmatch(text := text.strip())
    try:
        value = jsontext.parse(fenced[1] if fenced else text)
    except (ValueError, RecursionError) as error:
        raise UnreadableAnswer(f"It is not JSON: {str(error)[:200]}.") from None
    if jsontext.deeper_than(value, _MAX_NESTING):
        raise UnreadableAnswer(f"It is nested more than {_MAX_NESTING} levels deep.")
    if problems := schema_for(schema).problems(value):
        raise UnreadableAnswer("\n".join(problems))
    return value
