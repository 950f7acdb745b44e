"""Tells the clients which of Django's connections are in the application's own atomic blocks."""

from collections.abc import Callable
from typing import Any

from asgiref.sync import sync_to_async
from django.db import connections, transaction


def with_atomic(action: Callable[[list[Any]], bool]) -> bool:
    return action([each for each in connections.all(initialized_only=True) if _is_atomic(each)])


# A coroutine that `async_to_sync` runs has its caller's atomic block, in its caller's thread.
with_atomic_async = sync_to_async(with_atomic)


def _is_atomic(connection: Any) -> bool:
    """A test's own transaction does not count. Django lets a durable block open only in that one."""
    if not connection.in_atomic_block:
        return False
    try:
        with transaction.atomic(connection.alias, savepoint=False, durable=True):
            return False
    except RuntimeError:
        return True
