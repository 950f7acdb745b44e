"""What follows from a model's reply. The loop decides it, and the store carries it out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from toolq.core.outcome import Failure
from toolq.core.route import Route
from toolq.core.usage import Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class PlannedCall:
    model_call_id: str
    name: str
    arguments: dict[str, Any]
    signature: str
    route: Route
    written_signature: str | None = None
    raw_arguments: str | None = None
    options: dict[str, Any] | None = None
    effects: Sequence[str] = ()
    """The key of its hold, and then the keys that the same effect may have had before."""
    failure: Failure | None = None
    """Why it is refused."""
    result: Any = None
    """Of a built-in tool."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """With no calls, no `repair` and no `failure`, the job is complete."""

    message: dict[str, Any]
    raw: dict[str, Any] | None = None
    usage: Usage = field(default_factory=Usage)
    model: str | None = None
    """The entry that answered."""
    provider: str | None = None
    api: str | None = None
    served_model: str | None = None
    """The model's name at its provider."""
    calls: Sequence[PlannedCall] = ()
    detach_after: float | None = None
    repair: str | None = None
    """What to tell the model of a reply that it has to make again."""
    failure: Failure | None = None
    past_a_limit: Failure | None = None
    """Why a job with an answer could have no further step, should a message have come for it meanwhile."""
    answer: dict[str, Any] = field(default_factory=dict)
    """The `output`, `parsed` and `truncated` of a complete job."""

    @property
    def ends_job(self) -> bool:
        return bool(self.failure or self.answer)
