"""An `item_reference` names an item of an earlier response, which is read again from its job."""

import re

from toolq.core import jsontext
from toolq.core.errors import Refused
from toolq.core.route import Route
from toolq.orchestrator.api.protocols.openai.request import invalid
from toolq.orchestrator.api.protocols.responses.input_items import ContentPart, InputItem
from toolq.store.engine.store import Store
from toolq.store.openai import responses

_MESSAGE_ID = re.compile(r"msg_([0-9a-f]{1,40})_([1-9][0-9]{0,8})")
_CALL_ID = re.compile(r"(?:call|fc)_([0-9a-f]{1,40})")


def resolved(
    store: Store, tenant: str, user: str | None, items: list[InputItem], most_bytes: int
) -> list[InputItem]:
    """Each item counts once, since the AI SDK refers to a worker's call again for its result."""
    found: list[InputItem] = []
    seen: set[str | None] = set()
    size = 0
    for at, item in enumerate(items):
        if item.type != "item_reference":
            found.append(item)
        elif item.id not in seen:
            seen.add(item.id)
            if not (whole := _read(store, tenant, user, item.id or "")):
                raise invalid(
                    f"input[{at}].id: there is no item {str(item.id)[:100]!r} for this `user`. "
                    "Send the item itself, or set `store` to false."
                )
            size += len(whole.arguments or "") + sum(len(part.text or "") for part in whole.content or ())
            if size > most_bytes:
                message = f"input: the items that it names are over TOOLQ_MAX_BODY_BYTES ({most_bytes:,})."
                raise Refused(413, "body_too_large", message)
            found.append(whole)
    return found


def _read(store: Store, tenant: str, user: str | None, item_id: str) -> InputItem | None:
    reader = {"tenant": tenant, "user": user}
    if (named := _MESSAGE_ID.fullmatch(item_id)) and (
        step := store.first(responses.REFERRED_STEP(job_id=f"job_{named[1]}", step=int(named[2]), **reader))
    ):
        text = ContentPart(type="output_text", text=step["message"]["content"] or "")
        return InputItem.model_validate({"role": "assistant", "content": [text]})
    if (named := _CALL_ID.fullmatch(item_id)) and (
        call := store.first(responses.REFERRED_CALL(id=f"call_{named[1]}", **reader))
    ):
        kind = "function_call" if call["route"] == Route.CLIENT else "mcp_call"
        made = {"name": call["name"], "arguments": jsontext.for_model(call["arguments"])}
        return InputItem.model_validate({"type": kind, "id": call["id"], "call_id": call["id"], **made})
    return None
