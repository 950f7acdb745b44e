"""Thought signatures and reasoning, for a loop that uses the legacy `functions`.

Such a client sends back only a call's name and arguments, and Gemini refuses its own call without the
signature. Each request's job has what the one before it had, so only that one is looked up.
"""

from typing import Any

from toolq.core import jsontext
from toolq.orchestrator.providers.openai.wire import parse_or_none
from toolq.store.engine.store import Store
from toolq.store.openai import resumption


def history_hash(tenant: str, user: str | None, messages: list[dict[str, Any]]) -> str:
    return jsontext.fingerprint(tenant, user, jsontext.dumps(messages))


def legacy_states(
    store: Store, tenant: str, user: str | None, messages: list[dict[str, Any]]
) -> dict[int, dict[str, Any]]:
    """Return, by position, the state that each call in these messages had when the model made it."""
    last = max((at for at, message in enumerate(messages) if message.get("tool_calls")), default=0)
    if not last:
        return {}
    states = {}
    for entry in store.rows(resumption.STATES(history_hash=history_hash(tenant, user, messages[:last]))):
        position = min(entry["position"], last)  # calls that were refused may have come between
        if _calls(entry["message"]) == _calls(messages[position]):
            states[position] = entry["raw"]
    return states


def _calls(message: dict[str, Any]) -> list[tuple[str, Any]]:
    functions = [call["function"] for call in message.get("tool_calls", ())]
    return [(function["name"], parse_or_none(function["arguments"])) for function in functions]
