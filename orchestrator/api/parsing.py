"""From a body's bytes to its model. Each limit is checked before the work that it bounds."""

import json
from typing import Any

from pydantic import BaseModel

from toolq.core import jsontext
from toolq.core.errors import Refused
from toolq.orchestrator.admission.bodies import validated
from toolq.orchestrator.admission.limits import has_more_values
from toolq.settings import Settings


def parse_body(body: bytearray, model: type[BaseModel], settings: Settings) -> tuple[Any, BaseModel]:
    """The body as plain data, and as its model."""
    sent = _parse(body, settings) if body.strip() else {}
    return sent, validated(model, sent, settings)


def _parse(body: bytearray, settings: Settings) -> Any:
    levels, most = settings.max_nesting, settings.max_body_values
    too_deep = Refused(422, "too_deep", f"The body is nested deeper than TOOLQ_MAX_NESTING ({levels}).")
    try:
        text = body.decode(json.detect_encoding(body), "surrogatepass")
        if has_more_values(text, most):
            message = f"The body has more JSON values than TOOLQ_MAX_BODY_VALUES ({most:,})."
            raise Refused(413, "body_too_large", message)
        value = jsontext.parse(text)
    except RecursionError:
        raise too_deep from None
    except UnicodeDecodeError:
        raise Refused(400, "invalid_json", "The body is not UTF-8 text. Send JSON in UTF-8.") from None
    except ValueError as error:
        raise Refused(400, "invalid_json", f"The body is not valid JSON: {str(error)[:200]}.") from None
    if text.count("{") + text.count("[") > levels and jsontext.deeper_than(value, levels):
        raise too_deep
    return value
