"""The Celery task of each tool. Flower shows its argument and result, so they hold ids and codes only."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from celery import Celery, Task
from celery.exceptions import InvalidTaskError, Retry
from celery.worker.request import Request

from toolq.broker.messages import Delivery, queues_of, task_of
from toolq.core.definition import ToolDefinition
from toolq.core.outcome import Failure, Verdict
from toolq.workers.pool import wait_for


@dataclass(eq=False, slots=True)
class Call:
    """A call that a task has handed to a runner."""

    tool: ToolDefinition
    delivery: Delivery
    received_at: float = field(default_factory=monotonic)
    outcome: asyncio.Future[Verdict | None] = field(default_factory=asyncio.Future)
    """The stored outcome, or None if the call needed no attempt. It is cancelled if the call is requeued."""


class AttemptFailed(Exception):
    """Its argument is the failure's code."""


class CallRequest(Request):  # type: ignore[misc]
    acknowledged = True  # the intake acknowledges each message as it arrives

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        match self.args:
            case [str(call_id)] if call_id.isascii() and call_id.isprintable():
                return
        raise InvalidTaskError("A tool's task takes one argument, the id of a call.")


def register_task(app: Celery, tool: ToolDefinition, run: Callable[[Call], None]) -> None:
    usual_queue, bulk_queue = queues_of(tool.name)

    def attempt(task: Task, call_id: str) -> str:
        request = task.request
        queue = bulk_queue if request.delivery_info["routing_key"] == bulk_queue else usual_queue
        published_at, tenant = float(request.get("published_at", 0)), str(request.get("tenant") or "") or None
        call = Call(tool, Delivery(queue, tool.name, call_id, published_at, tenant))
        run(call)
        try:
            outcome = wait_for(call.outcome)
        except asyncio.CancelledError:
            raise Retry("This worker had no free slot, so the call went back to its queue.") from None
        if isinstance(outcome, Failure):
            raise AttemptFailed(str(outcome.code))
        return "completed" if outcome else "dropped"

    options = {"bind": True, "shared": False, "lazy": False, "throws": (AttemptFailed,)}
    app.task(attempt, name=task_of(tool.name), Request=CallRequest, **options)
