"""Works out what a call adds to its tool's caps."""

from collections.abc import Mapping
from typing import Any

from toolq.core.definition import ToolDefinition
from toolq.core.values import counted_by


def capped_values(
    tool: ToolDefinition, values: Mapping[str, Any], user: str | None
) -> list[tuple[Any, str | None]]:
    """For each cap, the values that choose its sum, and the amount that the call adds."""
    return [counted_by(cap, tool, values, user) for cap in tool.caps]
