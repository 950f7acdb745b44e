"""Works out what a call adds to its tool's caps."""

from collections.abc import Mapping
from typing import Any

from toolq.core.cap import USER, Cap, size_of
from toolq.core.definition import ToolDefinition
from toolq.core.values import comparable


def capped_values(
    tool: ToolDefinition, values: Mapping[str, Any], user: str | None
) -> list[tuple[Any, str | None]]:
    """For each cap, the values that choose its sum, and the amount that the call adds."""
    found: list[tuple[Any, str | None]] = []
    for cap in map(Cap.from_stored, tool.policy.caps or ()):
        amount = values.get(cap.of) if cap.of else 1
        size = size_of(getattr(amount, "value", amount))
        per = [user if name == USER else comparable(values.get(name)) for name in cap.per]
        found.append((per, None if size is None else f"{size:f}"))
    return found
