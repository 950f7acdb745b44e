"""toolq runs a language model's tool calls durably."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from toolq.core.cap import Cap
from toolq.core.files import File
from toolq.tools.agent import Agent
from toolq.tools.decorator import ApprovalRequired, Deferred, ToolContext, ToolError, tool

if TYPE_CHECKING:
    from toolq.client import ApiError, AsyncClient, Client
    from toolq.models import Event, Job, ToolCall

__all__ = [
    "Agent",
    "ApiError",
    "ApprovalRequired",
    "AsyncClient",
    "Cap",
    "Client",
    "Deferred",
    "Event",
    "File",
    "Job",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "tool",
]


def __getattr__(name: str) -> Any:
    # A file of tools should not pay for importing an HTTP client and Pydantic.
    if name in ("ApiError", "AsyncClient", "Client"):
        return getattr(import_module("toolq.client"), name)
    if name in ("Event", "Job", "ToolCall"):
        return getattr(import_module("toolq.models"), name)
    raise AttributeError(f"module 'toolq' has no attribute {name!r}")
