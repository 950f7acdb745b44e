"""Logs, plain or JSON, that carry the ids of the job and the call in hand."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from toolq.settings import Settings

_ids: ContextVar[dict[str, str] | None] = ContextVar("toolq_log_ids", default=None)
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,200}:)[^\s/]{1,500}@")
# Some versions of redis-py list a connection's options in an error, such as when no Sentinel answers.
_OPTION_PASSWORD = re.compile(r"(?<=[(,]password=)[^\s,)]+")
# These log URLs, which may hold keys, or a line for each message.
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
        secrets = [*settings.webhook_secrets, *settings.broker_passwords]
        if settings.openai_api_key:
            secrets.append(settings.openai_api_key.get_secret_value())
        # A short key is a local server's placeholder, and masking "none" would only garble the log.
        self._secrets = [s for s in (*secrets, *(key.secret for key in settings.keys)) if len(s) >= 8]

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        ids, message = _ids.get() or {}, self._masked(record.getMessage())
        trace = record.exc_info and self._masked(record.exc_text or self.formatException(record.exc_info))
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

    def _masked(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return _URL_PASSWORD.sub(r"\1***@", _OPTION_PASSWORD.sub("***", text))


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings))
    logging.basicConfig(level=settings.log_level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _QUIET:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.root.level))
