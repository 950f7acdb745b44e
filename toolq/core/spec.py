"""What a job runs with. It is fixed when the job is submitted, unless a retry changes it."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from typing import Any, Self

from toolq.core import jsontext
from toolq.core.job_settings import RunSettings

READ_RESULT = "toolq_read_result"
OWN_COLUMNS = ("model", "action_timeout")


class JobKind(StrEnum):
    """What started a job. The last three have a `cause_id`."""

    REQUEST = "request"
    DIRECT = "direct"
    """A caller asked for one call, so the job has no model."""
    REPLAY = "replay"
    """Its cause is the job that it runs again."""
    FOLLOW_UP = "follow_up"
    """Its cause is the detached call whose outcome is its input."""
    CHILD = "child"
    """Its cause is its parent's call of a sub-agent."""


class ClientLoop(StrEnum):
    """The form in which a client of an OpenAI endpoint gets calls, for a loop of its own."""

    TOOLS = "tools"
    FUNCTIONS = "functions"


@dataclass(frozen=True, slots=True, kw_only=True)
class JobSpec(RunSettings):
    agent: "AgentVersion | None" = None
    """The job's agent. Only the fields that differ from that agent's are stored with the job."""
    tools: Sequence[str] = ()
    """The workers' tools, by name. Their definitions are looked up at each step."""
    client_tools: Sequence[dict[str, Any]] = ()
    sub_agents: Sequence[str] = ()
    """The agents among its tools."""
    team: Mapping[str, "AgentVersion"] = field(default_factory=dict)
    """Those, and all that they may call in turn, so that no deploy can change a running tree."""
    levels_below: int = 0
    """How many levels of children it may have."""
    allowed_tools: Sequence[str] | None = None

    protocol: ClientLoop | None = None
    """Ask the properties below what follows from it."""
    first_step: int = 0
    """How many steps the job had taken when it got this spec."""

    @staticmethod
    def from_stored(
        stored: Mapping[str, Any], versions_by_id: Callable[[list[str]], Mapping[str, "AgentVersion"]]
    ) -> "JobSpec":
        """`toolq.store.fleet.specs` has the functions that read a job's spec with this."""
        own = {name: value for name, value in stored.items() if name in _FIELDS}
        if "team" in own:
            found = versions_by_id(list(own["team"].values()))
            own["team"] = {name: found[key] for name, key in own["team"].items()}
        if key := stored.get("agent"):
            agent = versions_by_id([key])[key]
            return replace(agent.spec, agent=agent, **own)
        return JobSpec(**own)

    def to_stored(self) -> dict[str, Any]:
        """Return the fields that differ from its agent's, or from the defaults."""
        usual = self.agent.spec if self.agent else _DEFAULT
        names = (name for name in _FIELDS if getattr(self, name) != getattr(usual, name))
        stored = {name: getattr(self, name) for name in names}
        if "team" in stored:
            stored["team"] = {name: version.id for name, version in self.team.items()}
        return stored | {"agent": self.agent.id} if self.agent else stored

    def to_columns(self) -> dict[str, Any]:
        """Return the job's columns for this spec. Two fields have their own, because queries read them."""
        rest = {name: value for name, value in self.to_stored().items() if name not in OWN_COLUMNS}
        return {name: getattr(self, name) for name in OWN_COLUMNS} | {"settings": rest}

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
class AgentVersion:
    """An agent with all of its settings filled in. It is stored once, and its jobs point to it."""

    id: str
    """A hash of the other fields."""
    description: str = field(compare=False)
    version: str = field(compare=False)
    """The `agent_version` that the API shows."""
    spec: JobSpec = field(compare=False)
    """A sub-agent's has no `team`. Its jobs take theirs from their parent's."""

    @classmethod
    def of(cls, description: str, version: str, spec: JobSpec) -> Self:
        content = jsontext.dumps(cls("", description, version, spec).to_stored())
        return cls(hashlib.sha256(content.encode()).hexdigest()[:32], description, version, spec)

    def to_stored(self) -> dict[str, Any]:
        return {"description": self.description, "version": self.version, "spec": self.spec.to_stored()}


@dataclass(frozen=True, slots=True)
class Setup:
    """What a job runs with, and how that relates to its agent."""

    spec: JobSpec
    agent: str | None = None
    agent_version: str | None = None
    overrides: Sequence[str] = ()
    """The settings in which it differs from that agent."""


_FIELDS = dict.fromkeys(each.name for each in fields(JobSpec) if each.name != "agent")
_DEFAULT = JobSpec()
