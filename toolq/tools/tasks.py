"""Celery tasks as tools.

Celery's decorators give a proxy, and reading any attribute of it finalizes the user's application, perhaps
before that is configured. So nothing is read from a task until a worker loads it.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


def is_task(value: object) -> bool:
    return "celery" in sys.modules and issubclass(type(value), (_proxy(), import_module("celery").Task))


def task_with(task: Any, attributes: dict[str, Any]) -> Callable[..., Any]:
    """A proxy that is the task in every way, and has these attributes too."""
    forwarded = {name: vars(_proxy())[name] for name in ("__doc__", "__module__")}
    proxy: Callable[..., Any] = type("TaskTool", (_proxy(),), forwarded | attributes)(lambda: task)
    return proxy


@contextmanager
def as_request(task: Any, call_id: str, attempt: int) -> Iterator[None]:
    """Tasks use `self.request.id` as an idempotency key, and a plain call would leave it None for all."""
    task.push_request(id=call_id, retries=attempt - 1)
    try:
        yield
    finally:
        task.pop_request()


def _proxy() -> Any:
    return import_module("celery.local").Proxy
