"""What a job runs with. It is fixed when the job is submitted, unless a retry changes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any, Self

from toolq.core.agent import TeamMember

READ_RESULT = "toolq_read_result"


class Driver(StrEnum):
    """What makes a job's calls, where that is not a model."""

    DIRECT = "direct"
    """The caller, who asks for one."""


class ClientLoop(StrEnum):
    """The form in which a client of an OpenAI endpoint gets calls, for a loop of its own."""

    TOOLS = "tools"
    FUNCTIONS = "functions"


@dataclass(frozen=True, slots=True, kw_only=True)
class JobSpec:
    """Its fields are the API's. One that is not in `_FIRST_VERSION` must do nothing at its default."""

    instructions: str | None = None
    model_params: dict[str, Any] = field(default_factory=dict)
    output_schema: dict[str, Any] | None = None
    stream: bool = False

    tools: Sequence[str] = ()
    """The workers' tools, by name. Their definitions are looked up at each step."""
    client_tools: Sequence[dict[str, Any]] = ()
    sub_agents: Sequence[str] = ()
    """The agents among its tools."""
    team: Mapping[str, TeamMember] = field(default_factory=dict)
    """Those, and all that they may call in turn."""
    levels_below: int = 0
    """How many levels of children it may have."""
    allowed_tools: Sequence[str] | None = None
    tool_choice: str | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None

    timeout: float = 3600
    detach_after: float | None = None
    max_steps: int = 25
    max_tool_calls: int = 200
    max_repeats: int = 3
    max_total_tokens: int | None = None
    max_cost: float | None = None
    max_context_tokens: int | None = None
    compact: bool = False

    protocol: ClientLoop | None = None
    """Ask the properties below what follows from it."""
    first_step: int = 0
    """How many steps the job had taken when it got this spec."""

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{name: value for name, value in stored.items() if name in _FIELDS})

    def to_stored(self) -> dict[str, Any]:
        """A spec that uses no later feature is stored as the first version stored it."""
        later = self.later_features
        stored = {
            name: value
            for name in (*_FIRST_VERSION, *later)
            if (value := getattr(self, name)) is not None and (value or name != "client_tools")
        }
        return stored | {"version": 2} if later else stored

    @property
    def later_features(self) -> list[str]:
        """The fields in use that a process of schema 0001 would ignore."""
        return [name for name in _LATER if getattr(self, name) != getattr(_DEFAULT, name)]

    @property
    def client_has_loop(self) -> bool:
        """Whether a call of the client's own tool is an answer to it, which it need never take further."""
        return self.protocol is not None

    @property
    def one_call_ends_job(self) -> bool:
        """The legacy `functions` have room for one call, and no id by which its result could come back."""
        return self.protocol == ClientLoop.FUNCTIONS

    @property
    def resumable(self) -> bool:
        """Whether a later request, with the results of the client's calls, continues this job."""
        return self.protocol == ClientLoop.TOOLS

    @property
    def reads_results(self) -> bool:
        return READ_RESULT in self.tools

    def allows(self, tool: str) -> bool:
        return self.allowed_tools is None or tool in self.allowed_tools


@dataclass(frozen=True, slots=True)
class Setup:
    """All of a job's settings: its spec, and those that have columns of their own."""

    model: str
    action_timeout: float
    spec: JobSpec


_FIELDS = {each.name for each in fields(JobSpec)}
_FIRST_VERSION = (
    *("instructions", "model_params", "output_schema", "stream", "protocol", "first_step"),
    *("tools", "client_tools", "allowed_tools", "tool_choice", "parallel_tool_calls"),
    *("timeout", "max_steps", "max_tool_calls", "max_repeats", "max_total_tokens", "max_context_tokens"),
)
_LATER = sorted(_FIELDS - set(_FIRST_VERSION))
_DEFAULT = JobSpec()
