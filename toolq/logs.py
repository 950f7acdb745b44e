"""Logs, plain or JSON, that carry the ids of the job and the call in hand."""

import io
import json
import logging
import os
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from toolq.core.redaction import redacted, redacted_output, unfinished_secret
from toolq.core.text import clip
from toolq.settings import Settings

_ids: ContextVar[dict[str, str] | None] = ContextVar("toolq_log_ids", default=None)
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST_LINE = 2**20
# These log a line for each request or message.
_QUIET = ("httpx2", "httpcore2", "mcp", "openai", "celery", "kombu", "alembic", "uvicorn", "watchfiles")


@contextmanager
def about(**ids: str) -> Iterator[None]:
    """Add these ids to all that is logged within, by a tool's own code too."""
    token = _ids.set(ids)
    try:
        yield
    finally:
        _ids.reset(token)


class _Formatter(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._json = settings.log_format == "json"

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        ids, message = _ids.get() or {}, record.getMessage()
        trace = record.exc_text
        if self._json:
            line = {
                "time": time,
                "level": record.levelname.lower(),
                "logger": record.name,
                "message": message,
            }
            return json.dumps(line | ids | ({"traceback": trace} if trace else {}))
        labels = "".join(f" {name}={value}" for name, value in ids.items())
        text = f"{time} {record.levelname:<7} {record.name}{labels} {message}" + (
            f"\n{trace}" if trace else ""
        )
        # Further lines are indented, so that no text can pass for a record of its own.
        return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text).replace("\n", "\n    ")


def redact(record: logging.LogRecord, secrets: Sequence[str] = ()) -> bool:
    """Takes the secrets out of a record's message and traceback. It is also a filter that passes all."""
    with suppress(Exception):  # the handler reports a message that does not fit its arguments
        message = record.getMessage()
        if (safe := redacted(message, secrets)) != message:
            record.msg, record.args = safe, ()
    if record.exc_info and (error := record.exc_info[1]) and not record.exc_text:
        # Formatters write this text in place of the exception's own.
        trace = "".join(traceback.format_exception(error)).rstrip()
        record.exc_text = clip(redacted(trace[:110_000], secrets), 100_000)
    return True


class _RedactedFile(io.FileIO):
    def __init__(self, descriptor: int, secrets: Sequence[str]) -> None:
        super().__init__(descriptor, "w", closefd=False)
        # A tool process later points the descriptor at a relay, which this output has no need to wait for.
        self._target = os.dup(descriptor)
        self._secrets = secrets
        self._held_back = b""

    def write(self, data: Any) -> int:
        safe = redacted_output(self._held_back + bytes(data), self._secrets)
        # A tool that streams its text can flush in the middle of a secret.
        self._held_back = unfinished_secret(safe, self._secrets)
        rest = safe.removesuffix(self._held_back)
        while rest:
            rest = rest[os.write(self._target, rest) :]
        return len(data)


def redact_printing(settings: Settings) -> None:
    """Redact standard output and error. They are written by lines, so that a secret is seen whole."""
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(
            io.BufferedWriter(_RedactedFile(descriptor, secrets_of(settings)), _LONGEST_LINE),
            "utf-8",
            "backslashreplace",
            line_buffering=True,
        )
        for descriptor in (1, 2)
    )


def secrets_of(settings: Settings) -> list[str]:
    return [*settings.webhook_secrets, *settings.broker_passwords, *(key.secret for key in settings.keys)]


def configure(settings: Settings) -> None:
    secrets = secrets_of(settings)

    def new_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        redact(record := logging.LogRecord(*args, **kwargs), secrets)
        return record

    # Redacting each record as it is made also covers the handlers that an application adds.
    logging.setLogRecordFactory(new_record)
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings))
    logging.basicConfig(level=settings.log_level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _QUIET:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.root.level))
