"""How an exception is told to a model and to the log."""

import asyncio
import logging
import sys
import traceback
from collections.abc import Iterable, Iterator

from toolq import logs
from toolq.core.codes import Code
from toolq.core.outcome import Effect, Failure
from toolq.core.redaction import redacted
from toolq.core.text import clip
from toolq.tools.decorator import ToolContext, ToolError
from toolq.workers import monitoring

logger = logging.getLogger("toolq.worker")
logger.addFilter(logs.redact)  # for `run_inline`, which leaves the test's logging as it is


class StoppedMidway(ToolError):
    """An ordinary failure that the tool did not raise itself, so it may have changed something."""


def type_of(error: BaseException) -> str:
    """All that a model is told of an exception, whose text may quote a secret or another customer's row."""
    return type(next(_leaves(error))).__name__


def describe(error: BaseException, secrets: Iterable[str] = ()) -> str:
    """Returns "Type: message" for an operator, redacted so that it can be stored."""
    error = next(_leaves(error))
    try:
        # Process pools and RPC clients put the other side's traceback in the message.
        message = str(error).partition("Traceback (most recent call last)")[0].strip()
    except Exception:
        message = ""
    name = type(error).__name__
    return clip(redacted(f"{name}: {message[:10_000]}", secrets), 1000) if message else name


def failure_of(name: str, error: BaseException, context: ToolContext) -> Failure:
    """What an exception from the tool of that name comes to."""
    errors = list(_leaves(error))
    if bugs := [each for each in errors if not isinstance(each, ToolError)]:
        monitoring.report_bug(name, error, context)
        # Celery's `Retry` says only "Task can be retried", so report what the task was handling.
        bug = (_is_celery_retry(bugs[0]) and (bugs[0].__cause__ or bugs[0].__context__)) or bugs[0]
        return Failure(
            Code.TOOL_FAILED,
            "The tool failed, and gave no reason." if _is_celery_retry(bug) else type_of(bug),
            retry=True,
            effect=Effect.UNKNOWN,
            own_retry=_task_asked_for_retry(error),
            detail=None if _is_celery_retry(bug) else describe(bug),
        )
    refusals = [each for each in errors if isinstance(each, ToolError)]
    first = min(refusals, key=lambda each: bool(each.retry))  # one that is final makes a retry useless
    return Failure(
        clip(str(getattr(first.code, "value", first.code)), 100),  # codes are often kept in an enum
        clip(str(getattr(first, "message", first)), 32_000),
        retry=bool(first.retry),
        # A group does not show the tasks that finished or were cancelled, which may have acted.
        effect=Effect.NONE if first is error and not isinstance(first, StoppedMidway) else Effect.UNKNOWN,
    )


def is_cancel(error: BaseException) -> bool:
    """Whether the running task is being cancelled. A tool may also let out its own task's cancel."""
    task = asyncio.current_task()
    return isinstance(error, asyncio.CancelledError) and task is not None and task.cancelling() > 0


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from _leaves(each)
    else:
        yield error


def _task_asked_for_retry(error: BaseException) -> bool:
    """Outside Celery's worker, `Task.retry` raises the task's own exception, so only the traceback tells."""
    tasks = sys.modules.get("celery.app.task")
    frames = traceback.walk_tb(error.__traceback__)
    return tasks is not None and any(frame.f_code is tasks.Task.retry.__code__ for frame, _ in frames)


def _is_celery_retry(error: BaseException) -> bool:
    return isinstance(error, getattr(sys.modules.get("celery.exceptions"), "Retry", ()))
