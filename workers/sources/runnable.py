"""What a worker needs of a tool, be it a Python function or an MCP server's."""

from typing import Any, Protocol

from toolq.core.codes import Code
from toolq.core.definition import ToolDefinition
from toolq.core.outcome import Effect, Failure, Stage, Success, Verdict
from toolq.threads import Threads
from toolq.tools.decorator import ToolContext
from toolq.workers.sources.caps import capped_values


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
        """Whether the call may go on, and the values that its hold and its caps go by."""
        values = self.definition.with_defaults(arguments)
        return Success(None, capped=capped_values(self.definition, values, context.user))

    async def check_async(self, arguments: dict[str, Any], context: ToolContext, threads: Threads) -> Verdict:
        return self.check(arguments, context)

    def verify(self, arguments: dict[str, Any], context: ToolContext) -> Verdict:
        """Whether the call happened. Only a failure with no effect says that it did not."""
        return Failure(Code.TOOL_FAILED, f"`{self.definition.name}` has no `verify`.", effect=Effect.UNKNOWN)

    async def verify_async(
        self, arguments: dict[str, Any], context: ToolContext, threads: Threads
    ) -> Verdict:
        return self.verify(arguments, context)

    def perform(self, stage: Stage, arguments: dict[str, Any], context: ToolContext) -> Verdict:
        work = {Stage.CHECK: self.check, Stage.RUN: self.run, Stage.VERIFY: self.verify}[stage]
        return work(arguments, context)

    async def perform_async(
        self, stage: Stage, arguments: dict[str, Any], context: ToolContext, threads: Threads
    ) -> Verdict:
        work = {Stage.CHECK: self.check_async, Stage.RUN: self.run_async, Stage.VERIFY: self.verify_async}[
            stage
        ]
        return await work(arguments, context, threads)
