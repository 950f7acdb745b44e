"""A span as plain data, with no part of the SDK."""

from dataclasses import dataclass, field
from typing import Any

from toolq.core.outcome import Failure


@dataclass(frozen=True, slots=True)
class SpanAddress:
    """Where a span is in its job's trace."""

    job_id: str
    traceparent: str | None
    retried_at: float | None
    """Each run of a job has a span of its own."""
    child: str | None = None
    """The span's key among the job's children, or None for the job's own span."""


@dataclass(frozen=True, slots=True)
class Span:
    address: SpanAddress
    name: str
    started_at: float
    finished_at: float
    attributes: dict[str, Any]
    failure: Failure | None = None
    content: dict[str, Any] = field(default_factory=dict)
    """Attributes that hold what a user, a model or a tool said. They are sent only on request."""
