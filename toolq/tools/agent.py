"""`Agent`: a name for a job's settings. It stays light: the worker that loads one builds its schema."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from toolq.core.job_settings import IfBusy
from toolq.tools.decorator import MODULE_TOOLS, call_site, declaration_of
from toolq.tools.options import VALID_NAME, InvalidTool, check_agent_settings


class CommonSettings(TypedDict, total=False):
    """The fields of `RunSettings`, as keywords that an editor can check."""

    instructions: str | None
    model: str | None
    model_params: Mapping[str, Any] | None
    tool_choice: str | Mapping[str, Any] | None
    parallel_tool_calls: bool | None
    output_schema: Mapping[str, Any] | None
    max_steps: int | None
    max_tool_calls: int | None
    max_repeats: int | None
    max_total_tokens: int | None
    max_cost: float | None
    max_context_tokens: int | None
    compact: bool | None
    timeout: float | None
    detach_after: float | None
    action_timeout: float | None
    stream: bool | None


class AgentSettings(CommonSettings, total=False):
    if_busy: IfBusy | None


class Agent:
    """Settings that a job takes by name. A worker publishes the agents in its modules.

    Args:
        name: What a job's `agent` says, and what a model calls it as a sub-agent.
        description: For the model of an agent that has this one among its tools.
        tools: Functions that have `@tool`, agents, names of either, and definitions of a client's tools.
            It has no others.
        output_type: Any type that Pydantic can validate. Its schema is the job's `output_schema`.
        settings: A job's, such as `instructions` and `max_steps`. A job's own fields win over them.
    """

    def __init__(
        self,
        name: str,
        *,
        description: str = "",
        tools: "Sequence[Callable[..., Any] | Agent | str | Mapping[str, Any]]" = (),
        output_type: Any = None,
        **settings: Unpack[AgentSettings],
    ) -> None:
        self.name, self.description, self.output_type = name, description, output_type
        self.settings = {key: value for key, value in settings.items() if value is not None}
        try:
            self._check(tools)
        except InvalidTool as error:
            raise InvalidTool(f"agent {name!r}: {error}") from None
        self.tools = list(tools)
        self.place, _, module = call_site(globals())
        self.file: str | None = module.get("__file__")
        module.setdefault(MODULE_TOOLS, []).append(self)

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"

    def _check(self, tools: object) -> None:
        if not (isinstance(self.name, str) and VALID_NAME.fullmatch(self.name)):
            raise InvalidTool("give it a name of between 1 and 64 ASCII letters, digits, _ or -.")
        if not isinstance(self.description, str):
            raise InvalidTool(f"description is {self.description!r}. Make it a string.")
        if self.output_type is not None and "output_schema" in self.settings:
            raise InvalidTool("it has both output_type and output_schema. Remove one.")
        if not isinstance(tools, list | tuple):
            raise InvalidTool(f"tools is {tools!r}. Make it a list, as in tools=[refund].")
        check_agent_settings(self.settings, [name_of(tool) for tool in tools])


def name_of(tool: object) -> str:
    """The name by which a model calls one of an agent's `tools`."""
    if isinstance(tool, Agent):
        return tool.name
    if declaration := declaration_of(getattr(tool, "__func__", tool)):
        return declaration.name
    if callable(tool):
        shown = getattr(tool, "__name__", tool)
        raise InvalidTool(f"{shown} is not a tool. Put @tool above it, or give tool({shown}).")
    function = tool.get("function", tool) if isinstance(tool, Mapping) else None
    name = function.get("name") if isinstance(function, Mapping) else tool
    if not (isinstance(name, str) and VALID_NAME.fullmatch(name)):
        raise InvalidTool(f"tools has {tool!r}. Give a function that has @tool, an Agent, or a name.")
    return name
