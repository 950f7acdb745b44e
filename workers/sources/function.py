"""Runs a Python function as a tool."""

import asyncio
import inspect
import os
from collections.abc import Awaitable, Callable
from types import AsyncGeneratorType
from typing import Any, TypeVar

from toolq.core.codes import Code
from toolq.core.definition import ToolDefinition
from toolq.core.outcome import Failure, Outcome
from toolq.tools.decorator import Declaration, ToolContext
from toolq.tools.options import check_name, check_once_per
from toolq.tools.signature import InvalidArguments, Signature
from toolq.workers.sources.failures import bounded, failure_of
from toolq.workers.sources.results import outcome_of, outcome_of_async

T = TypeVar("T")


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


class FunctionTool:
    def __init__(
        self,
        function: Callable[..., Any],
        declaration: Declaration,
        loop: ProcessLoop,
        max_result_bytes: float,
    ) -> None:
        check_name(declaration.name)
        self._function, self._loop, self._max_bytes = function, loop, max_result_bytes
        self._signature = signature = Signature(function, declaration)
        self.definition = ToolDefinition(
            declaration.name, signature.description, signature.schema, declaration.policy
        )
        check_once_per(self.definition)

    def prepare(self) -> None:
        """A function is ready once it is loaded."""

    def run(self, arguments: dict[str, Any], context: ToolContext) -> Outcome:
        try:
            positional, keywords = self._signature.bind(arguments, context)
            value = self._function(*positional, **keywords)
            # By the value and not by the function, which may be a plain wrapper around an async one.
            while inspect.isawaitable(value):
                value = self._loop.wait(value)
            if isinstance(value, AsyncGeneratorType):
                return self._loop.wait(outcome_of_async(value, self._max_bytes))
            return outcome_of(value, self._max_bytes)
        except InvalidArguments as error:
            return Failure(Code.INVALID_ARGUMENTS, bounded(str(error), 4000))
        except BaseException as error:
            return failure_of(self.definition.name, error, context)
