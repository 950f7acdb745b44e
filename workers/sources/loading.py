"""Finds the tools that a worker is to serve."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import MethodType, ModuleType
from typing import Any

from toolq.core.errors import SetupError
from toolq.tools.decorator import MODULE_TOOLS, Declaration, declaration_of
from toolq.tools.options import InvalidTool, check_shared_effects, suggestion
from toolq.workers.sources.agents import agents_in
from toolq.workers.sources.function import FunctionTool, ProcessLoop, Wrap
from toolq.workers.sources.importing import import_source
from toolq.workers.sources.runnable import Runnable


def load_tools(
    sources: Sequence[str | ModuleType],
    only: Sequence[str] | None = None,
    mcp_file: Path | None = None,
    max_result_bytes: float = math.inf,
    wrap: Wrap | None = None,
    listed: Sequence[tuple[str, Runnable]] | None = None,
    loop: ProcessLoop | None = None,
) -> dict[str, Runnable]:
    """The tools by name. It leaves no thread, loop or process of its own, so the caller may fork.

    `listed` is what `list_mcp_tools` gave for the file, which saves starting its servers again.
    """
    functions = list(_function_tools(sources, max_result_bytes, wrap, loop or ProcessLoop()))
    tools: dict[str, Runnable] = {}
    places: dict[str, str] = {}
    for place, runnable in (*functions, *(list_mcp_tools(mcp_file) if listed is None else listed)):
        name = runnable.definition.name
        if only and name not in only:
            places[name] = place
            continue
        if name in tools:
            fix = ', or give the MCP server a "prefix"' if mcp_file else ""
            raise SetupError(
                f"Two tools are called {name!r}: one from {places[name]}, and one from {place}. "
                f"Rename one with the option name{fix}."
            )
        tools[name], places[name] = runnable, place
    try:
        check_shared_effects([tool.definition for tool in tools.values()])
    except InvalidTool as error:
        raise SetupError(str(error)) from None
    for name in only or ():
        if name not in tools:
            raise SetupError(f"--only names {name!r}, but there is no such tool. {suggestion(name, places)}")
    if mcp_file is not None and not tools:
        raise SetupError(f"{mcp_file} gives no tools. Add a server that has some, or enable one.")
    return tools


def list_mcp_tools(mcp_file: Path | None) -> Sequence[tuple[str, Runnable]]:
    """Returns each tool with its place, for error messages."""
    if mcp_file is None:
        return []
    from toolq.workers.sources.mcp.listing import load_mcp_tools

    return load_mcp_tools(mcp_file)


def _function_tools(
    sources: Sequence[str | ModuleType], max_result_bytes: float, wrap: Wrap | None, loop: ProcessLoop
) -> Iterator[tuple[str, Runnable]]:
    functions: dict[tuple[Declaration, int], Callable[..., Any]] = {}
    for source in sources:
        module = import_source(source) if isinstance(source, str) else source
        found = _tools_in(module)
        if not found and not agents_in(module):
            raise SetupError(
                f"{source} has no tools. Put @tool (`from toolq import tool`) above a function there, "
                "or import tools into it."
            )
        functions = functions | found

    caps: dict[str, list[dict[str, Any]]] = {}
    for declaration, _ in functions:
        shared = caps.setdefault(declaration.policy.effect or declaration.name, [])
        shared += [cap for cap in declaration.policy.caps or () if cap not in shared]
    for (declaration, _), function in functions.items():
        if shared := caps[declaration.policy.effect or declaration.name]:
            declaration = replace(declaration, policy=replace(declaration.policy, caps=shared))
        try:
            yield declaration.place, FunctionTool(function, declaration, loop, max_result_bytes, wrap)
        except InvalidTool as error:
            raise SetupError(f"{declaration.place}: tool {declaration.name!r}: {error}") from None


def _tools_in(module: ModuleType) -> dict[tuple[Declaration, int], Callable[..., Any]]:
    """Each tool once, however many variables hold it; a method is one tool for each of its objects.

    Variables come first, since they hold a tool together with any decorators above `@tool`.
    """
    found: dict[tuple[Declaration, int], Callable[..., Any]] = {}
    of_agents: list[Any] = [tool for agent in agents_in(module) for tool in agent.tools]
    for value in [*vars(module).values(), *of_agents]:
        function, owner = (value.__func__, id(value.__self__)) if type(value) is MethodType else (value, 0)
        if declaration := declaration_of(function):
            found.setdefault((declaration, owner), value)
    named = {declaration for declaration, _ in found}
    for function in vars(module).get(MODULE_TOOLS, ()):
        if (declaration := declaration_of(function)) and declaration not in named:
            found[declaration, 0] = function
    return found
