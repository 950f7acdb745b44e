"""Finds the agents that a worker is to publish."""

import json
from collections.abc import Collection, Mapping, Sequence
from types import ModuleType
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from toolq.core.agent import AgentDefinition
from toolq.core.errors import SetupError
from toolq.schemas import schema_problem
from toolq.tools.agent import Agent, name_of
from toolq.tools.decorator import MODULE_TOOLS
from toolq.tools.options import InvalidTool
from toolq.workers.sources.importing import import_source


def load_agents(sources: Sequence[str | ModuleType], tool_names: Collection[str]) -> list[AgentDefinition]:
    found: dict[str, tuple[Agent, AgentDefinition]] = {}
    for source in sources:
        for agent in agents_in(import_source(source) if isinstance(source, str) else source):
            try:
                definition = _definition(agent)
                if agent.name in tool_names:
                    raise InvalidTool("a tool has the same name. Rename one.")
                first, its_definition = found.setdefault(agent.name, (agent, definition))
                if its_definition != definition:
                    raise InvalidTool(f"another has the same name, at {first.place}. Rename one.")
            except InvalidTool as error:
                raise SetupError(f"{agent.place}: agent {agent.name!r}: {error}") from None
    return [definition for _, definition in found.values()]


def agents_in(module: ModuleType) -> list[Agent]:
    """Returns the agents that the module makes or imports, and their sub-agents."""
    values = [*vars(module).values(), *vars(module).get(MODULE_TOOLS, ())]
    # Not `isinstance`, on which a lazy proxy would load.
    found = list(dict.fromkeys(value for value in values if issubclass(type(value), Agent)))
    for agent in found:
        found += [tool for tool in agent.tools if isinstance(tool, Agent) and tool not in found]
    return found


def _definition(agent: Agent) -> AgentDefinition:
    tools = [tool if isinstance(tool, Mapping) else name_of(tool) for tool in agent.tools]
    settings: dict[str, Any] = agent.settings | {"tools": tools}
    if agent.output_type is not None:
        try:
            settings["output_schema"] = TypeAdapter(agent.output_type).json_schema()
        except (PydanticUserError, NameError):
            message = f"output_type {agent.output_type!r} has no JSON Schema. Use a Pydantic model."
            raise InvalidTool(message) from None
    for name, value in settings.items():
        try:
            settings[name] = json.loads(json.dumps(value, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise InvalidTool(f"{name} is not JSON ({error}). Give plain data.") from None
    if "output_schema" in settings and (problem := schema_problem(settings["output_schema"])):
        raise InvalidTool(f"the schema of its output cannot be used: {problem}")
    return AgentDefinition(agent.name, agent.description, settings)
