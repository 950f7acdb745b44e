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
    """Its fields are the API's."""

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
    compact: bool = True

    protocol: ClientLoop | None = None
    """Ask the properties below what follows from it."""
    first_step: int = 0
    """How many steps the job had taken when it got this spec."""

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{name: value for name, value in stored.items() if name in _FIELDS})

    def to_stored(self) -> dict[str, Any]:
        """The fields that differ from the defaults."""
        return {name: value for name in _FIELDS if (value := getattr(self, name)) != getattr(_DEFAULT, name)}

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


_FIELDS = dict.fromkeys(each.name for each in fields(JobSpec))
_DEFAULT = JobSpec()
