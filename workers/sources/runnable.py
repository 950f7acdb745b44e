"""What a worker needs of a tool, be it a Python function or an MCP server's."""

from typing import Any, Protocol

from toolq.core.definition import ToolDefinition
from toolq.core.outcome import Failure, Outcome
from toolq.tools.decorator import ToolContext


class Runnable(Protocol):
    """Made in the worker's main process, and run in its forked children, one call at a time."""

    @property
    def definition(self) -> ToolDefinition: ...

    def prepare(self) -> Failure | None:
        """Does what the tool's timeout should not count, such as starting its server, or says why it cannot.

        It limits its own time and never raises. `run` works without it.
        """

    def run(self, arguments: dict[str, Any], context: ToolContext) -> Outcome:
        """Never raises, and keeps no time limit: the worker enforces that from outside."""
