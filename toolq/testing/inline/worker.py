"""Runs the calls that are published, one at a time, in the caller's thread."""

import asyncio
import functools
import inspect
import os
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any, TypeVar

from toolq import logs
from toolq.broker.messages import Delivery
from toolq.core.files import CallFiles, ids_in
from toolq.core.outcome import Progress, Success, Verdict
from toolq.settings import Settings
from toolq.store.calls import attempts
from toolq.store.conversations import files
from toolq.store.engine.store import Store
from toolq.store.fleet import registry
from toolq.store.queries.files import load_for_job
from toolq.testing.frameworks import uses_django
from toolq.testing.inline.loops import loop_for_tools
from toolq.tools.agent import Agent
from toolq.tools.decorator import PROGRESS_LISTENERS, declaration_of
from toolq.workers.sources.agents import load_agents
from toolq.workers.sources.function import ProcessLoop
from toolq.workers.sources.loading import load_tools
from toolq.workers.sources.results import with_files, within_limit
from toolq.workers.sources.runnable import Runnable

T = TypeVar("T")

_ID = "inline"


class InlineWorker(ProcessLoop):
    """It is also the loop on which its tools' coroutines run."""

    def __init__(
        self, functions: Sequence[Callable[..., Any] | Agent], settings: Settings, store: Store
    ) -> None:
        self._store, self._max_bytes = store, settings.max_result_bytes
        self._max_file_bytes = settings.max_file_bytes
        self._interruption: BaseException | None = None
        sources = [_module_of(functions)] if functions else []
        self._tools = load_tools(sources, max_result_bytes=self._max_bytes, wrap=self._wrap, loop=self)
        definitions = [tool.definition for tool in self._tools.values()]
        agents = load_agents(sources, self._tools)
        store.run(
            registry.serve, _ID, "worker", settings.lease_seconds, definitions, published=agents, whole=False
        )

    def run(self, delivery: Delivery) -> None:
        tool, token = self._tools[delivery.tool], os.urandom(8).hex()
        if started := self._store.run(attempts.start, delivery.call_id, tool.definition, _ID, token):
            said: deque[Progress | None] = deque([None], maxlen=1)
            PROGRESS_LISTENERS[delivery.call_id] = said.append
            try:
                with logs.about(job_id=started.context.job_id, call_id=delivery.call_id):
                    outcome = self._outcome_of(tool, started)
            finally:
                del PROGRESS_LISTENERS[delivery.call_id]
            if self._interruption:
                raise self._interruption
            ended = attempts.Ended(delivery.call_id, token, outcome, progress=said[0])
            self._store.run(attempts.finish_and_start, _ID, [ended], [])

    def _outcome_of(self, tool: Runnable, started: attempts.Started) -> Verdict:
        context = started.context
        given = load_for_job(self._store, context.job_id, ids_in(started.arguments))
        its_files = CallFiles(context.tenant, context.user, given)
        with its_files.in_use():
            outcome = tool.perform(started.stage, started.arguments, context)
        outcome = within_limit(with_files(outcome, its_files, self._max_file_bytes), self._max_bytes)
        if isinstance(outcome, Success) and outcome.unstored:
            self._store.run(files.add_returned, context.job_id, outcome.unstored)
        return outcome

    def wait(self, awaitable: Awaitable[T]) -> T:
        with self._noting_interruptions():
            return loop_for_tools().wait(awaitable)

    def _wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if uses_django():
            from toolq.django.call_scope import InlineCalls

            function = InlineCalls().wrap(function)

        def call(*args: Any, **kwargs: Any) -> Any:
            with self._noting_interruptions():
                return function(*args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            with self._noting_interruptions():
                return await function(*args, **kwargs)

        return functools.wraps(function, updated=())(
            call_async if inspect.iscoroutinefunction(function) else call
        )

    @contextmanager
    def _noting_interruptions(self) -> Iterator[None]:
        """Ctrl-C and `pytest.fail` are meant for the test, where a worker would only retry the call."""
        try:
            yield
        except BaseException as error:
            if not isinstance(error, Exception | SystemExit | asyncio.CancelledError):
                self._interruption = error
            raise


def _module_of(functions: Sequence[Callable[..., Any] | Agent]) -> ModuleType:
    """So that they are loaded just as a worker loads its own."""
    module = ModuleType("The list given to run_inline")
    for number, function in enumerate(functions):
        if not isinstance(function, Agent) and not declaration_of(getattr(function, "__func__", function)):
            raise TypeError(f"{function!r} is not a tool. Put @tool above it, or pass tool(function).")
        setattr(module, f"tool_{number}", function)
    return module
