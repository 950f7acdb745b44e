"""How an exception is told to a model and to the log."""

import asyncio
import logging
import re
import sys
import traceback
from collections.abc import Iterator

from toolq.core.codes import Code
from toolq.core.outcome import Effect, Failure
from toolq.core.text import clip
from toolq.tools.decorator import ToolContext, ToolError
from toolq.workers import monitoring

logger = logging.getLogger("toolq.worker")

_URL_USER = re.compile(r"(?<=://)(?:[^\s/:@]*:[^\s]{0,500}|[^\s/?#]{1,500})@(?=[\w\[/.%-]|$)")
_URL_SECRET = re.compile(
    r"([?&;][\w.-]{0,40}(?:key|token|secret|password|passwd|pwd|sig|signature|credential|auth|appid)=)[^\s&#'\"]+",
    re.IGNORECASE,
)
_DATABASE_ERRORS = {"DatabaseError", "InterfaceError", "SQLAlchemyError", "PostgresError", "PyMongoError"}


class StoppedMidway(ToolError):
    """An ordinary failure that the tool did not raise itself, so it may have changed something."""


def masked(text: str) -> str:
    """The text without the credentials that URLs carry before their host and in their query."""
    return _URL_SECRET.sub(r"\1***", _URL_USER.sub("***@", text))


def describe(error: BaseException) -> str:
    """ "Type: message", fit to be stored and shown."""
    error = next(_leaves(error))
    try:
        # Process pools and RPC clients put the other side's traceback in the message.
        message = str(error).partition("Traceback (most recent call last)")[0].strip()
    except Exception:
        message = ""
    name = type(error).__name__
    return clip(masked(f"{name}: {message[:10_000]}"), 1000) if message else name


def for_model(error: BaseException) -> str:
    """As `describe`, but only types where a database is behind the error: its messages quote other rows."""
    error, seen = next(_leaves(error)), set()
    if _is_celery_retry(error):  # it says "Task can be retried", even after the last attempt
        reason = error.__cause__ or error.__context__
        if reason is None or _is_celery_retry(error := next(_leaves(reason))):
            return "The tool failed, and gave no reason."
    causes = [error]
    for cause in causes:
        if any(map(_is_database_error, type(cause).__mro__)):
            return type(error).__name__ + ("" if cause is error else f", caused by {type(cause).__name__}")
        if id(cause) not in seen:
            seen.add(id(cause))
            causes += [each for each in (cause.__cause__, cause.__context__) if each is not None]
            causes += _leaves(cause)
    return describe(error)


def failure_of(name: str, error: BaseException, context: ToolContext) -> Failure:
    """What an exception from the tool of that name comes to."""
    errors = list(_leaves(error))
    if bugs := [each for each in errors if not isinstance(each, ToolError)]:
        monitoring.report_bug(name, error, context)
        message, own_retry = for_model(bugs[0]), _task_asked_for_retry(error)
        return Failure(Code.TOOL_FAILED, message, retry=True, effect=Effect.UNKNOWN, own_retry=own_retry)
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


def _mask_traceback(record: logging.LogRecord) -> bool:
    """Any formatter, an application's own too, writes this text in place of the exception's."""
    if record.exc_info and (error := record.exc_info[1]):
        record.exc_text = masked(clip("".join(traceback.format_exception(error)).rstrip(), 100_000))
    return True


logger.addFilter(_mask_traceback)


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


def _is_database_error(kind: type) -> bool:
    """Every DB-API driver has an `Error` with a `DatabaseError` below it."""
    kinds = kind.__subclasses__() if kind.__name__ == "Error" else [kind]
    return any(each.__name__ in _DATABASE_ERRORS for each in kinds)
