"""Thought signatures and reasoning, for a loop that uses the legacy `functions`.

Such a client sends back only a call's name and arguments, and Gemini refuses its own call without the
signature. Each request's job has what the one before it had, so only that one is looked up.
"""

from typing import Any

from toolq.orchestrator.api.compat.handler import history_hash
from toolq.orchestrator.providers.openai.wire import parse_or_none
from toolq.store.engine.store import Store
from toolq.store.jobs import resumption


def legacy_raws(
    store: Store, tenant: str, user: str | None, messages: list[dict[str, Any]]
) -> dict[int, dict[str, Any]]:
    """By position, the `raw` that each call in these messages had when the model made it."""
    last = max((at for at, message in enumerate(messages) if message.get("tool_calls")), default=0)
    if not last:
        return {}
    raws = {}
    for entry in resumption.messages_with_raw(store, history_hash(tenant, user, messages[:last])):
        position = min(entry["position"], last)  # calls that were refused may have come between
        if _calls(entry["message"]) == _calls(messages[position]):
            raws[position] = entry["raw"]
    return raws


def _calls(message: dict[str, Any]) -> list[tuple[str, Any]]:
    functions = [call["function"] for call in message.get("tool_calls", ())]
    return [(function["name"], parse_or_none(function["arguments"])) for function in functions]
