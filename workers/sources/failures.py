"""How an exception is told to a model and to the log."""

import logging
import re
import traceback

from toolq.core.outcome import Effect, Failure
from toolq.tools.decorator import ToolContext

logger = logging.getLogger("toolq.worker")

_URL_USER = re.compile(r"(?<=://)(?:[^\s/:@]*:[^\s]{0,500}|[^\s/?#]{1,500})@(?=[\w\[/.%-]|$)")
_URL_SECRET = re.compile(
    r"([?&;][\w.-]{0,40}(?:key|token|secret|password|passwd|pwd|sig|signature|credential|auth|appid)=)[^\s&#'\"]+",
    re.IGNORECASE,
)


def masked(text: str) -> str:
    """The text without the credentials that URLs carry before their host and in their query."""
    return _URL_SECRET.sub(r"\1***", _URL_USER.sub("***@", text))


def bounded(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def describe(error: BaseException) -> str:
    """ "Type: message", fit to be stored and shown."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    try:
        # Process pools and RPC clients put the other side's traceback in the message.
        message = str(error).partition("Traceback (most recent call last)")[0].strip()
    except Exception:
        message = ""
    name = type(error).__name__
    return bounded(masked(f"{name}: {message[:10_000]}"), 1000) if message else name


def unexpected(name: str, error: BaseException, context: ToolContext) -> Failure:
    trace = masked(bounded("".join(traceback.format_exception(error)).rstrip(), 100_000))
    logger.error("Tool %s failed in attempt %d of call %s\n%s", name, context.attempt, context.call_id, trace)
    return Failure("tool_failed", describe(error), retry=True, effect=Effect.UNKNOWN)
