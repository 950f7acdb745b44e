"""Finds the tools and sub-agents that an agent lists only by name, which a worker would have loaded."""

import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from toolq.tools.agent import Agent, name_of
from toolq.tools.decorator import MODULE_TOOLS, declaration_of

Served = Callable[..., Any] | Agent


def with_named_tools(given: Sequence[Served]) -> list[Served]:
    """Adds the tools that the agents name. What was given wins over what has been imported."""
    served = list(given)
    for agent in served:
        if isinstance(agent, Agent):
            served += [tool for tool in agent.tools if isinstance(tool, Agent) and tool not in served]
            known = {_name(each) for each in (*served, *_tools_of(served))}
            for name in [tool for tool in agent.tools if isinstance(tool, str) and tool not in known]:
                served += _imported(name, agent)
    return served


def _imported(name: str, agent: Agent) -> list[Served]:
    """The one in the agent's own file, or else the only one that has been imported."""
    # Not `isinstance`, on which a lazy module would load.
    modules = [vars(each) for each in list(sys.modules.values()) if type(each) is ModuleType]
    found = {
        id(tool): (module.get("__file__"), tool)
        for module in modules
        for tool in module.get(MODULE_TOOLS, ())
        if _name(tool) == name
    }.values()
    tools = [tool for file, tool in found if file == agent.file] or [tool for _, tool in found]
    if len(tools) > 1:
        raise TypeError(
            f"{len(tools)} imported tools are called {name!r}. Say which one {agent!r} means, as in "
            f"run_inline([{name}], ..., agent={agent.name})."
        )
    return tools


def _tools_of(served: Sequence[Served]) -> list[object]:
    return [tool for each in served if isinstance(each, Agent) for tool in each.tools if callable(tool)]


def _name(tool: object) -> str | None:
    is_named = isinstance(tool, Agent) or declaration_of(getattr(tool, "__func__", tool))
    return name_of(tool) if is_named else None
