"""What happens around each call of a tool or a check, in place of what Django does around a request."""

import functools
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.apps import apps
from django.core.exceptions import ObjectDoesNotExist
from django.db import close_old_connections, connections, reset_queries
from django.db.models import QuerySet

from toolq.workers.sources.failures import StoppedMidway


class Calls:
    """On a worker. Django keeps a connection for each thread, and runs a coroutine's queries in a thread."""

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with _not_found(), self.connected():
                value = function(*args, **kwargs)
                _fetch_querysets(value)
            # By the value, since a plain function may wrap any of these.
            if inspect.isawaitable(value):
                return self._await(value)
            if inspect.isasyncgen(value):
                return self._iterate_async(value)
            return self._iterate(value) if inspect.isgenerator(value) else value

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await self._await(function(*args, **kwargs))

        return functools.wraps(function, updated=())(
            call_async if inspect.iscoroutinefunction(function) else call
        )

    @contextmanager
    def connected(self) -> Iterator[None]:
        reset_queries()
        close_old_connections()
        try:
            yield
        finally:
            close_old_connections()

    @asynccontextmanager
    async def connected_async(self) -> AsyncIterator[None]:
        """A thread for each call, as under ASGI, so that no call closes another's connection."""
        async with ThreadSensitiveContext():
            try:
                yield
            finally:
                await sync_to_async(connections.close_all)()

    async def _await(self, awaitable: Awaitable[Any]) -> Any:
        with _not_found():
            async with self.connected_async():
                value = await awaitable
                await sync_to_async(_fetch_querysets)(value)
                return value

    def _iterate(self, items: Generator[Any, Any, Any]) -> Iterator[Any]:
        with _not_found(), self.connected():
            yield from items

    async def _iterate_async(self, items: AsyncGenerator[Any, Any]) -> AsyncIterator[Any]:
        with _not_found():
            async with self.connected_async(), aclosing(items):
                async for item in items:
                    await sync_to_async(_fetch_querysets)(item)
                    yield item


class InlineCalls(Calls):
    """In a test, whose connections hold its transaction: every call uses them, and none closes them."""

    def __init__(self) -> None:
        self._connections = connections.all()

    @contextmanager
    def connected(self) -> Iterator[None]:
        yield

    @asynccontextmanager
    async def connected_async(self) -> AsyncIterator[None]:
        for connection in self._connections:
            connection.inc_thread_sharing()
        try:
            async with ThreadSensitiveContext():
                await sync_to_async(self._adopt_connections)()
                yield
        finally:
            for connection in self._connections:
                connection.dec_thread_sharing()

    def _adopt_connections(self) -> None:
        for connection in self._connections:
            connections[connection.alias] = connection


@contextmanager
def _not_found() -> Iterator[None]:
    try:
        yield
    except ObjectDoesNotExist as error:
        if not apps.is_installed("toolq.django"):
            raise
        raise StoppedMidway(type(error).__qualname__, "not_found") from error


def _fetch_querysets(result: Any) -> None:
    """Run a result's queries as part of the call, so that they are retried and cleaned up as its own are."""
    pending, seen = [result], set()
    while pending:
        value = pending.pop()
        if isinstance(value, QuerySet):
            len(value)
        elif isinstance(value, dict | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            pending += value.values() if isinstance(value, dict) else value
