"""Tells the application's own monitoring of its tools: logging, Sentry, and Celery's signals.

Sentry and Celery are used only where the tools' modules have imported them.
"""

import logging
import os
import socket
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from toolq.core.redaction import redacted_value
from toolq.tools.decorator import ToolContext

log = logging.getLogger("toolq.worker")


@contextmanager
def process() -> Iterator[None]:
    """Sends Celery's worker signals as a tool process starts and ends."""
    log.disabled = False  # as Django's LOGGING leaves it, unless it sets disable_existing_loggers to False
    if signals := sys.modules.get("celery.signals"):
        conf = sys.modules["celery"].current_app.conf
        signals.celeryd_init.send(f"toolq@{socket.gethostname()}", instance=None, conf=conf, options={})
        # Celery's Django support would call it a misconfiguration that no Celery worker is the sender.
        warnings.filterwarnings("ignore", "DjangoFixup.on_worker_init called without a sender")
        signals.worker_init.send(None)
        signals.worker_process_init.send(None)
    yield
    if signals:
        signals.worker_process_shutdown.send(None, pid=os.getpid(), exitcode=0)


@contextmanager
def sentry_scope(tool: str, context: ToolContext) -> Iterator[None]:
    """Keeps one call's breadcrumbs and user from the next call's events, and secrets from all."""
    if not (new_scope := getattr(sys.modules.get("sentry_sdk"), "isolation_scope", None)):
        yield
        return
    with new_scope() as scope:
        scope.clear_breadcrumbs()
        scope.add_event_processor(_redacted_event)
        for name, value in _ids(tool, context).items():
            scope.set_tag(name, value)
        yield


@contextmanager
def as_celery_task(tool: str, context: ToolContext) -> Iterator[None]:
    """Sends `task_prerun` and `task_postrun`, on which applications close their database sessions."""
    _signal_about_call("task_prerun", tool, context)
    yield
    _signal_about_call("task_postrun", tool, context, retval=None, state=None)


def report_bug(tool: str, error: BaseException, context: ToolContext) -> None:
    if sentry := sys.modules.get("sentry_sdk"):
        sentry.capture_exception(error)  # where it takes errors from the log too, it drops the repeat
    message = "Tool %s failed in attempt %d of call %s, in job %s."
    arguments = tool, context.attempt, context.call_id, context.job_id
    log.error(message, *arguments, exc_info=error, extra=_ids(tool, context))
    if "celery.signals" in sys.modules:
        from billiard.einfo import ExceptionInfo

        trace = error.__traceback__
        einfo = ExceptionInfo((type(error), error, trace)) if trace else None
        _signal_about_call("task_failure", tool, context, exception=error, traceback=trace, einfo=einfo)


def _redacted_event(event: dict[str, Any], _hint: object) -> Any:
    event = redacted_value(event)
    for each in (*event.get("breadcrumbs", {}).get("values", ()), *event.get("spans", ())):
        for name in ("http.query", "http.fragment", "url.query", "url.fragment"):
            (each.get("data") or {}).pop(name, None)  # Sentry keeps these apart from their URL
    return event


def _ids(tool: str, context: ToolContext) -> dict[str, str]:
    return {"tool": tool, "job_id": context.job_id, "call_id": context.call_id}


def _signal_about_call(name: str, tool: str, context: ToolContext, **more: Any) -> None:
    if (signal := getattr(sys.modules.get("celery.signals"), name, None)) and signal.receivers:
        task, arguments = _celery_task(tool), {"args": [context.call_id], "kwargs": _ids(tool, context)}
        task.push_request(id=context.call_id, task=task.name, retries=context.attempt - 1, **arguments)
        try:
            signal.send(task, task_id=context.call_id, task=task, **arguments, **more)
        finally:
            task.pop_request()


@cache
def _celery_task(tool: str) -> Any:
    from celery import Task
    from celery.utils.threads import LocalStack

    return type(tool, (Task,), {"name": f"tool.{tool}", "request_stack": LocalStack()})()
