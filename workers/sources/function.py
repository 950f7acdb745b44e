"""Runs a Python function as a tool."""

import asyncio
import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from contextvars import copy_context
from dataclasses import dataclass, replace
from types import AsyncGeneratorType
from typing import Any, TypeVar

from toolq.core import jsontext
from toolq.core.cap import Cap
from toolq.core.codes import Code
from toolq.core.definition import ToolDefinition
from toolq.core.outcome import Deferral, Effect, Failure, NeedsApproval, Success, Verdict
from toolq.core.text import clip
from toolq.core.values import comparable
from toolq.threads import Threads
from toolq.tools.decorator import ApprovalRequired, Declaration, Deferred, ToolContext, ToolError
from toolq.tools.options import check_caps, check_name, check_once_per, check_run_at
from toolq.tools.signature import Bound, InvalidArguments, Signature
from toolq.tools.tasks import as_request, is_task
from toolq.workers.sources.caps import capped_values
from toolq.workers.sources.failures import failure_of, is_cancel, logger
from toolq.workers.sources.results import outcome_of, outcome_of_async
from toolq.workers.sources.runnable import Runnable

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
        name, check, wrap = declaration.name, declaration.check, wrap or (lambda function: function)
        check_name(name)
        signature = Signature(function, declaration)
        policy, once_per = (
            replace(declaration.policy, takes_files=signature.takes_files),
            declaration.once_per,
        )
        if policy.cache_ttl and signature.takes_context:
            policy = replace(policy, cache_by_metadata=True)
        self._checks: list[_UsersCode] = []
        if check:
            self._checks.append(
                _Check(name, wrap(check), signature.binder_for(check), loop, max_result_bytes)
            )
        if once_per:
            policy = replace(policy, once_per=signature.properties_taken_by(once_per))
            bind = signature.binder_for(once_per, "once_per")
            self._checks.append(_OncePer(name, wrap(once_per), bind, loop, max_result_bytes))
        elif (names := policy.once_per) and signature.converts(names):
            policy = replace(policy, once_by="validators")

            def validated(arguments: dict[str, Any], context: ToolContext) -> Bound:
                return [self.definition, arguments, signature.values(arguments, names)], {}

            self._checks.append(_Derived(name, _named_by_validators, validated, loop, max_result_bytes))
        elif (
            policy.once_per is None
            and policy.is_guarded
            and not policy.read_only
            and signature.has_validators
        ):
            policy = replace(policy, has_validators=True)

            def all_validated(arguments: dict[str, Any], context: ToolContext) -> Bound:
                return [name, signature.values(arguments, list(signature.schema["properties"]))], {}

            self._checks.append(_Derived(name, _signed_by_validators, all_validated, loop, max_result_bytes))
        self.definition = ToolDefinition(name, signature.description, signature.schema, policy)
        check_once_per(self.definition)
        check_run_at(self.definition)
        check_caps(self.definition)
        if policy.caps:
            capped = [each for cap in policy.caps for each in Cap.from_stored(cap).parameters]

            def for_caps(arguments: dict[str, Any], context: ToolContext) -> Bound:
                return [self.definition, signature.values(arguments, capped), context.user], {}

            if signature.has_validators and signature.converts(capped):
                self.definition = replace(self.definition, policy=replace(policy, converts_capped=True))
            self._checks.append(_Derived(name, _capped, for_caps, loop, max_result_bytes))
        self._verify = None
        if verify := declaration.verify:
            self._verify = _Verify(
                name, wrap(verify), signature.binder_for(verify, "verify"), loop, max_result_bytes
            )
        task = function if is_task(function) else None
        self._tool = _Tool(name, wrap(function), signature.bind, loop, max_result_bytes, task)

    def prepare(self) -> None:
        """A function is ready once it is loaded."""

    def run(self, arguments: dict[str, Any], context: ToolContext) -> Verdict:
        return self._tool.call(arguments, context)

    async def run_async(self, arguments: dict[str, Any], context: ToolContext, threads: Threads) -> Verdict:
        return await self._tool.call_async(arguments, context, threads)

    def check(self, arguments: dict[str, Any], context: ToolContext) -> Verdict:
        verdict: Verdict = Success(None)
        for each in self._checks:
            if not isinstance(verdict, Failure):
                verdict = _combined(verdict, each.call(arguments, context))
        return verdict

    async def check_async(self, arguments: dict[str, Any], context: ToolContext, threads: Threads) -> Verdict:
        verdict: Verdict = Success(None)
        for each in self._checks:
            if not isinstance(verdict, Failure):
                verdict = _combined(verdict, await each.call_async(arguments, context, threads))
        return verdict

    def verify(self, arguments: dict[str, Any], context: ToolContext) -> Verdict:
        return (self._verify.call if self._verify else super().verify)(arguments, context)

    async def verify_async(
        self, arguments: dict[str, Any], context: ToolContext, threads: Threads
    ) -> Verdict:
        return await (self._verify.call_async if self._verify else super().verify_async)(
            arguments, context, threads
        )


def _combined(earlier: Verdict, later: Verdict) -> Verdict:
    """The check's request for approval stands, and gains the values that are worked out after it."""
    if isinstance(earlier, NeedsApproval | Success) and isinstance(later, Success):
        named = earlier if later.value is None and later.signature is None else later
        return replace(earlier, value=named.value, signature=named.signature, capped=later.capped)
    return later


def _named_by_validators(tool: ToolDefinition, arguments: dict[str, Any], values: dict[str, Any]) -> Success:
    return Success(comparable(values), signature=tool.signature(arguments | comparable(values, exact=True)))


def _signed_by_validators(name: str, values: dict[str, Any]) -> Success:
    try:
        return Success(None, signature=jsontext.fingerprint(name, comparable(values, exact=True)))
    except ValueError:  # a validator gave an object that has no JSON form, so only the arguments are compared
        return Success(None)


def _capped(tool: ToolDefinition, values: dict[str, Any], user: str | None) -> Success:
    return Success(None, capped=capped_values(tool, values, user))


@dataclass(frozen=True)
class _UsersCode(ABC):
    """Calls a function of any kind, and turns whatever it returns or raises into a verdict."""

    tool_name: str
    function: Callable[..., Any]
    bind: Callable[[dict[str, Any], ToolContext], Bound]
    loop: ProcessLoop
    max_bytes: float
    task: Any = None
    """The Celery task that `function` calls, if there is one."""

    @abstractmethod
    def returned(self, value: Any) -> Verdict | Awaitable[Verdict]: ...

    @abstractmethod
    def raised(self, error: BaseException, context: ToolContext) -> Verdict: ...

    def call(self, arguments: dict[str, Any], context: ToolContext) -> Verdict:
        # A copy keeps what this call sets, such as Django's time zone and language, from the next call.
        return copy_context().run(self._call, arguments, context)

    def _call(self, arguments: dict[str, Any], context: ToolContext) -> Verdict:
        begun = self._begin(arguments, context)
        try:
            return self.loop.wait(self._end(begun, context)) if isinstance(begun, Awaitable) else begun
        except BaseException as error:
            return self.raised(error, context)

    async def call_async(self, arguments: dict[str, Any], context: ToolContext, threads: Threads) -> Verdict:
        if inspect.iscoroutinefunction(self.function):
            begun = self._begin(arguments, context)
        else:
            begun = await threads.run(self._begin, arguments, context)
        return await self._end(begun, context) if isinstance(begun, Awaitable) else begun

    def _begin(self, arguments: dict[str, Any], context: ToolContext) -> Verdict | Awaitable[Verdict]:
        """Returns the verdict, or an awaitable of it, since a plain function may wrap an async one."""
        try:
            positional, keywords = self.bind(arguments, context)
            with (
                nullcontext()
                if self.task is None
                else as_request(self.task, context.call_id, context.attempt)
            ):
                value = self.function(*positional, **keywords)
            return self._awaited(value) if inspect.isawaitable(value) else self.returned(value)
        except BaseException as error:
            return self.raised(error, context)

    async def _awaited(self, value: Any) -> Verdict:
        while inspect.isawaitable(value):
            value = await value
        ended = self.returned(value)
        return await ended if isinstance(ended, Awaitable) else ended

    async def _end(self, rest: Awaitable[Verdict], context: ToolContext) -> Verdict:
        try:
            return await rest
        except BaseException as error:
            if is_cancel(error):
                raise
            return self.raised(error, context)


class _Tool(_UsersCode):
    def returned(self, value: Any) -> Verdict | Awaitable[Verdict]:
        read = outcome_of_async if isinstance(value, AsyncGeneratorType) else outcome_of
        return read(value, self.max_bytes)

    def raised(self, error: BaseException, context: ToolContext) -> Verdict:
        if isinstance(error, ApprovalRequired):
            message = (
                f"`{self.tool_name}` raised ApprovalRequired while it ran, which is too late to ask anyone. "
                "Raise it in a function of its own, and give that as `@tool(check=...)`."
            )
            logger.error("%s", message)
            return Failure(Code.TOOL_FAILED, message, effect=Effect.UNKNOWN)
        return Deferral() if isinstance(error, Deferred) else _failure(self.tool_name, error, context)


class _Check(_UsersCode):
    def returned(self, value: Any) -> Verdict:
        if value is None:
            return Success(None)
        # To go on would let a `return False` through, and its author surely meant no.
        message = (
            f"Not run: the check of `{self.tool_name}` returned a {type(value).__name__}. A check returns "
            "None to allow a call, and raises ToolError to refuse it."
        )
        logger.error("%s", message)
        return Failure(Code.TOOL_FAILED, message)

    def raised(self, error: BaseException, context: ToolContext) -> Verdict:
        if isinstance(error, ApprovalRequired):
            return NeedsApproval(clip(str(error), 2000), role=error.role, approvals=error.approvals)
        return _failure(self.tool_name, error, context)


class _OncePer(_UsersCode):
    """Works out the value that names a call's effect."""

    def returned(self, value: Any) -> Verdict:
        if value is not None:
            return Success(comparable(value, exact=True))
        # A forgotten `return` would make all calls one effect, and to ignore it would stop no repeat.
        message = (
            f"Not run: the once_per function of `{self.tool_name}` returned None. It must return the value "
            "that names the call's effect."
        )
        logger.error("%s", message)
        return Failure(Code.TOOL_FAILED, message)

    def raised(self, error: BaseException, context: ToolContext) -> Verdict:
        return _failure(self.tool_name, error, context)


class _Derived(_UsersCode):
    """Works out a verdict from the tool's values. The only code of the user's that runs is the validators."""

    def returned(self, value: Success) -> Verdict:
        return value

    def raised(self, error: BaseException, context: ToolContext) -> Verdict:
        return _failure(self.tool_name, error, context)


class _Verify(_UsersCode):
    def returned(self, value: Any) -> Verdict:
        if value is not None and value is not False:  # whoever returns False surely does not mean "paid"
            return outcome_of(value, self.max_bytes)
        message = (
            f"The verify of `{self.tool_name}` returned {value}. It returns the call's result, or raises "
            "ToolError if the call did not happen."
        )
        logger.error("%s", message)
        return Failure(Code.TOOL_FAILED, message, effect=Effect.UNKNOWN)

    def raised(self, error: BaseException, context: ToolContext) -> Verdict:
        failure = _failure(self.tool_name, error, context)
        is_denial = isinstance(error, ToolError) and not failure.retry
        return failure if is_denial else replace(failure, effect=Effect.UNKNOWN)


def _failure(name: str, error: BaseException, context: ToolContext) -> Failure:
    if isinstance(error, InvalidArguments):
        return Failure(error.code, clip(str(error), 4000))
    return failure_of(name, error, context)
