"""Traces. This module is all that a process loads while they are off: the SDK is behind `tracer.py`.

A job's span is open for as long as the job is, in no process's memory. So every span is described
from stored rows once it has ended, and its ids are hashes that any process can work out.
"""

import importlib
import logging
import re
from typing import TYPE_CHECKING

from toolq.core.errors import SetupError
from toolq.tracing.spans import Span, SpanAddress
from toolq.tracing.variables import variable

if TYPE_CHECKING:
    from toolq.tracing.tracer import Tracer

__all__ = ["Span", "SpanAddress", "exporter_names", "open_tracer", "preload", "valid_traceparent"]

log = logging.getLogger("toolq.tracing")

_TRACEPARENT = re.compile(
    r"(?!ff)(?P<version>[0-9a-f]{2})"
    r"(?P<fields>-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(?P<more>-.*)?"
)


def valid_traceparent(header: str | None) -> str | None:
    """The header in the form of version 00. A bad one is ignored, as W3C Trace Context asks."""
    found = _TRACEPARENT.fullmatch(header.strip()) if header else None
    if found is None or (found["version"] == "00" and found["more"]):
        return None
    return f"00{found['fields']}"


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
