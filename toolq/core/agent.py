"""What a worker publishes about an agent, and how one is offered to a model as a tool."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from toolq.core.definition import ToolDefinition
from toolq.core.spec import AgentVersion


@dataclass(frozen=True, slots=True)
class AgentDefinition:
    name: str
    description: str
    settings: dict[str, Any]
    """Fields of a request for a job. Its `tools` name tools and agents alike."""

    @property
    def tool_names(self) -> list[str]:
        return [tool for tool in self.settings.get("tools", ()) if isinstance(tool, str)]


def as_tool(name: str, member: AgentVersion) -> ToolDefinition:
    return ToolDefinition(name, member.description or f"Gives a task to the agent {name}.", _PARAMETERS)


def reachable(first: Iterable[str], called_by: Callable[[str], Iterable[str]]) -> list[str]:
    """Return these agents, and all that they call in turn. Agents may call each other, or themselves."""
    found = list(dict.fromkeys(first))
    for name in found:
        found += [other for other in dict.fromkeys(called_by(name)) if other not in found]
    return found


_PARAMETERS = {
    "type": "object",
    "properties": {
        "input": {
            "type": "string",
            "minLength": 1,
            "description": "The whole task. The agent sees nothing else of this conversation.",
        }
    },
    "required": ["input"],
    "additionalProperties": False,
}
