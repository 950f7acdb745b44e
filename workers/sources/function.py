"""Runs a Python function as a tool."""

import asyncio
import inspect
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from toolq.core.definition import ToolDefinition
from toolq.core.outcome import Failure, Outcome
from toolq.tools.decorator import Declaration, ToolContext, ToolError
from toolq.tools.options import check_once_per
from toolq.tools.signature import InvalidArguments, Signature
from toolq.workers.sources.failures import bounded, unexpected
from toolq.workers.sources.results import outcome_of


class ProcessLoop:
    """One event loop for each process, so that an async client made in one call works in the next."""

    def __init__(self) -> None:
        # A parent's loop is kept after a fork: closing it would unregister the parent's own sockets.
        self._loops: dict[int, asyncio.AbstractEventLoop] = {}

    def wait(self, awaitable: Awaitable[Any]) -> Any:
        loop = self._loops.get(os.getpid())
        if loop is None or loop.is_closed():
            loop = self._loops[os.getpid()] = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        return loop.run_until_complete(awaitable)


class FunctionTool:
    def __init__(self, function: Callable[..., Any], declaration: Declaration, loop: ProcessLoop) -> None:
        self._function, self._loop = function, loop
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
            return outcome_of(self._finished(self._function(*positional, **keywords)))
        except InvalidArguments as error:
            return Failure("invalid_arguments", bounded(str(error), 4000))
        except ToolError as error:
            message = str(getattr(error, "message", error))
            code = str(getattr(error.code, "value", error.code))  # codes are often kept in an enum
            return Failure(code, bounded(message, 32_000), retry=bool(error.retry))
        except BaseException as error:
            return unexpected(self.definition.name, error, context)

    def _finished(self, value: Any) -> Any:
        """Goes by the value and not by the function, which may be a plain wrapper around an async one."""
        while inspect.isawaitable(value):
            value = self._loop.wait(value)
        if isinstance(value, AsyncGeneratorType):
            return self._loop.wait(_collected(value))
        return list(value) if isinstance(value, GeneratorType) else value


async def _collected(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]
