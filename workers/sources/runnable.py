"""What a worker needs of a tool, be it a Python function or an MCP server's."""

from typing import Any, Protocol

from toolq.core.definition import ToolDefinition
from toolq.core.outcome import Failure, Outcome
from toolq.tools.decorator import ToolContext
from toolq.workers.threads import Threads


class Runnable(Protocol):
    """It lives in a tool process, and may have been made before that was forked."""

    @property
    def definition(self) -> ToolDefinition: ...

    def prepare(self) -> Failure | None:
        """Does what the tool's timeout should not count, such as starting its server, or says why it cannot.

        It limits its own time and never raises. `run` works without it.
        """

    def run(self, arguments: dict[str, Any], context: ToolContext) -> Outcome:
        """Never raises, and keeps no time limit: the worker enforces that from outside."""

    async def run_async(self, arguments: dict[str, Any], context: ToolContext, threads: Threads) -> Outcome:
        """As `run`, beside other calls on one event loop. It raises only when it is cancelled."""
