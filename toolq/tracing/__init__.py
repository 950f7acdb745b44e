"""Traces. This module is all that a process loads while they are off: the SDK is behind `tracer.py`.

A job's span is open for as long as the job is, in no process's memory. So every span is described
from stored rows once it has ended, and its ids are hashes that any process can work out.
"""

import importlib
import logging
import os
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from toolq.core.errors import SetupError
from toolq.core.outcome import Failure

if TYPE_CHECKING:
    from toolq.tracing.tracer import Tracer

log = logging.getLogger("toolq.tracing")

_TRACEPARENT = re.compile(
    r"(?!ff)(?P<version>[0-9a-f]{2})"
    r"(?P<fields>-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(?P<more>-.*)?"
)


@dataclass(frozen=True, slots=True)
class Place:
    """Where a span is in its job's trace."""

    job_id: str
    traceparent: str | None
    retried_at: float | None
    """Each run of a job has a span of its own."""
    child: str | None = None
    """The span's key among the job's children, or None for the job's own span."""


@dataclass(frozen=True, slots=True)
class Span:
    place: Place
    name: str
    started_at: float
    finished_at: float
    attributes: dict[str, Any]
    failure: Failure | None = None
    content: dict[str, Any] = field(default_factory=dict)
    """Attributes that hold what a user, a model or a tool said. They are sent only on request."""


def valid_traceparent(header: str | None) -> str | None:
    """The header in the form of version 00. A bad one is ignored, as W3C Trace Context asks."""
    found = _TRACEPARENT.fullmatch(header.strip()) if header else None
    if found is None or (found["version"] == "00" and found["more"]):
        return None
    return f"00{found['fields']}"


def variable(*names: str) -> str:
    """The first of these variables that has a value."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def exporter_names() -> list[str]:
    """Empty while tracing is off, which it is until an endpoint or an exporter is named."""
    if variable("OTEL_SDK_DISABLED").lower() == "true":
        return []
    endpoint = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
    names = variable("OTEL_TRACES_EXPORTER").lower() or ("otlp" if endpoint else "")
    return [name for name in names.replace(",", " ").split() if name != "none"]


def preload() -> None:
    """Import the SDK, if it will be needed, once for all the processes that are forked from this one."""
    if exporter_names():
        importlib.import_module("toolq.tracing.tracer")


def open_tracer() -> "Tracer | None":
    """A mistake in the variables is logged, as jobs matter more than their traces."""
    if not (names := exporter_names()):
        return None
    from toolq.tracing.tracer import Tracer

    try:
        return Tracer(names)
    except (SetupError, ValueError) as error:
        log.error("No traces will be sent. %s", error)
        return None
