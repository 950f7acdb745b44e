"""Runs a Python function as a tool."""

import asyncio
import inspect
import os
from collections.abc import Awaitable, Callable
from types import AsyncGeneratorType
from typing import Any, TypeVar

from toolq.core.codes import Code
from toolq.core.definition import ToolDefinition
from toolq.core.outcome import Failure, Outcome, Success
from toolq.tools.decorator import Declaration, ToolContext
from toolq.tools.options import check_name, check_once_per
from toolq.tools.signature import InvalidArguments, Signature
from toolq.workers.sources.failures import bounded, failure_of, is_cancel
from toolq.workers.sources.results import outcome_of, outcome_of_async
from toolq.workers.sources.runnable import Runnable
from toolq.workers.threads import Threads

T = TypeVar("T")
Wrap = Callable[[Callable[..., Any]], Callable[..., Any]]
"""Puts a framework's own work around a tool's function."""


class ProcessLoop:
    """One event loop for each process, so that an async client made in one call works in the next."""

    def __init__(self) -> None:
        # A parent's loop is kept after a fork: closing it would unregister the parent's own sockets.
        self._loops: dict[int, asyncio.AbstractEventLoop] = {}

    def wait(self, awaitable: Awaitable[T]) -> T:
        loop = self._loops.get(os.getpid())
        if loop is None or loop.is_closed():
            loop = self._loops[os.getpid()] = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        return loop.run_until_complete(awaitable)


class FunctionTool(Runnable):
    def __init__(
        self,
        function: Callable[..., Any],
        declaration: Declaration,
        loop: ProcessLoop,
        max_result_bytes: float,
        wrap: Wrap | None = None,
    ) -> None:
        check_name(declaration.name)
        self._signature = signature = Signature(function, declaration)
        self._function = wrap(function) if wrap else function
        self._is_async = inspect.iscoroutinefunction(self._function)
        self._loop, self._max_bytes = loop, max_result_bytes
        self.definition = ToolDefinition(
            declaration.name, signature.description, signature.schema, declaration.policy
        )
        check_once_per(self.definition)

    def prepare(self) -> None:
        """A function is ready once it is loaded."""

    def run(self, arguments: dict[str, Any], context: ToolContext) -> Outcome:
        begun = self._begin(arguments, context)
        try:
            return (
                begun if isinstance(begun, Success | Failure) else self._loop.wait(self._end(begun, context))
            )
        except BaseException as error:
            return failure_of(self.definition.name, error, context)

    async def run_async(self, arguments: dict[str, Any], context: ToolContext, threads: Threads) -> Outcome:
        if self._is_async:
            begun = self._begin(arguments, context)
        else:
            begun = await threads.run(self._begin, arguments, context)
        return begun if isinstance(begun, Success | Failure) else await self._end(begun, context)

    def _begin(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        """The outcome, or what is left for an event loop. A plain function may wrap an async one."""
        try:
            positional, keywords = self._signature.bind(arguments, context)
            value = self._function(*positional, **keywords)
            if inspect.isawaitable(value) or isinstance(value, AsyncGeneratorType):
                return value
            return outcome_of(value, self._max_bytes)
        except InvalidArguments as error:
            return Failure(Code.INVALID_ARGUMENTS, bounded(str(error), 4000))
        except BaseException as error:
            return failure_of(self.definition.name, error, context)

    async def _end(self, value: Any, context: ToolContext) -> Outcome:
        try:
            while inspect.isawaitable(value):
                value = await value
            if isinstance(value, AsyncGeneratorType):
                return await outcome_of_async(value, self._max_bytes)
            return outcome_of(value, self._max_bytes)
        except BaseException as error:
            if is_cancel(error):
                raise
            return failure_of(self.definition.name, error, context)
