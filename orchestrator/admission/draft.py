"""A job as it was asked for, before its agent and the defaults have filled in the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from toolq.core.message import Message
from toolq.core.spec import ClientLoop, Setup
from toolq.store.engine.rows import new_id


@dataclass(frozen=True, slots=True)
class Idempotency:
    key: str
    request: Any
    """What must be the same for the key to give the same job."""


@dataclass(frozen=True, slots=True)
class DirectCall:
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class ClientAdditions:
    """What the client of an OpenAI endpoint adds to a job's settings, where a native job replaces them."""

    instructions: str | None = None
    """They follow the agent's."""
    model_params: Mapping[str, Any] = field(default_factory=dict)
    functions: Sequence[dict[str, Any]] = ()
    """Each hides any other tool of the same name."""
    allowed_tools: Sequence[str] | None = None
    protocol: ClientLoop = ClientLoop.TOOLS
    first_step: int = 0
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The endpoint's own, for settings that the agent does not give."""


@dataclass(frozen=True, slots=True, kw_only=True)
class JobDraft:
    job_id: str = field(default_factory=lambda: new_id("job"))
    messages: Sequence[Message] = ()
    call: DirectCall | None = None
    """The job is this one call, and has no model."""
    conversation_id: str | None = None
    agent: str | None = None
    user: str | None = None
    private: bool | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    if_busy: str | None = None
    run_at: float | None = None
    schedule: str | None = None
    """The schedule that is firing. `run_at` is then the firing's time."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    """Those that were given, with None for the agent's value or else the default. `tools` holds names, and
    the definitions of the client's functions."""
    additions: ClientAdditions | None = None
    earlier: Setup | None = None
    """For a retry or a replay, what the job ran with. `settings` then changes that."""

    replay_of: str | None = None
    preview: str | None = None
    """By default the start of the last user message."""
    by_token: bool = False
    """Whether a browser token sent it, which may steer only a job that has no overrides."""
    idempotency: Idempotency | None = None
    traceparent: str | None = None
