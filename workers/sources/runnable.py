"""What a worker needs of a tool, be it a Python function or an MCP server's."""

from typing import Any, Protocol

from toolq.core.codes import Code
from toolq.core.definition import ToolDefinition
from toolq.core.outcome import Failure, Verdict
from toolq.tools.decorator import ToolContext
from toolq.workers.threads import Threads


class Runnable(Protocol):
    """A runnable lives in a tool process, but may have been made before that process was forked."""

    definition: ToolDefinition

    def prepare(self) -> Failure | None:
        """Does what the tool's timeout should not count, such as starting its server, or says why it cannot.

        It limits its own time and never raises. `run` works without it.
        """

    def run(self, arguments: dict[str, Any], context: ToolContext) -> Verdict:
        """Never raises, and keeps no time limit: the worker enforces that from outside."""

    async def run_async(self, arguments: dict[str, Any], context: ToolContext, threads: Threads) -> Verdict:
        """As `run`, beside other calls on one event loop. It raises only when it is cancelled."""

    def check(self, arguments: dict[str, Any], context: ToolContext) -> Verdict:
        """Whether the call may go on. It is asked only where the tool's policy has a check."""
        return Failure(Code.TOOL_FAILED, f"`{self.definition.name}` has no check to run.")

    async def check_async(self, arguments: dict[str, Any], context: ToolContext, threads: Threads) -> Verdict:
        """As `check`, beside other calls on one event loop."""
        return await threads.run(self.check, arguments, context)
