"""What went wrong with a model call, and whether another try can help."""

import html
import re
from collections.abc import Iterable
from typing import Any

from toolq.core.codes import Code
from toolq.core.jsontext import well_formed
from toolq.core.text import clip
from toolq.orchestrator.providers.openai.wire import as_dict, parse_or_none
from toolq.orchestrator.providers.types import ModelFailure

MAX_MESSAGE_CHARS = 1000
NO_QUOTA = "insufficient_quota"
_MAX_READ_CHARS = 20_000

_OVERFLOW = re.compile(
    r"context[_ ](length|window|size|limit)[_ ](has been |is |was )?exceeded|exceed_context_size"
    r"|maximum (context|model|prompt) (length|size)|max_model_len"
    r"|(exceed|(longer|greater|larger) than).{0,60}context[_ ](length|window|size|limit)"
    r"|context length (is|of) only|(prompt|input)( is)? too long|input \(\d+ tokens\) is longer"
    r"|input token count.{0,40}exceeds|input tokens exceed|reduce the length of the (messages|input|prompt)"
    r"|exceeded model token limit|tokens \+ `max_new_tokens` must be",
    re.IGNORECASE,
)
_NO_QUOTA = re.compile(
    r"insufficient[_ ](quota|balance|credits|funds)|billing_(hard_limit|not_active)"
    r"|exceeded your current quota|credit balance is too low",
    re.IGNORECASE,
)
# Gemini words its limit for a minute as OpenAI words an empty account.
_PASSING_QUOTA = re.compile(r"RESOURCE_EXHAUSTED|retry in \d")
# Groq answers 400 where the model wrote a call or JSON badly, which the next sample may not.
_BAD_SAMPLE = re.compile(r"tool_use_failed|output_parse_failed|json_validate_failed")
_LASTING = re.compile(
    r"invalid_(request|api_key|argument)|authentication|permission|not_?found|bad_?request",
    re.IGNORECASE,
)
# A safety stop or an unusable image. To ask again would be to sample until the check is passed.
_FINAL = re.compile(
    r"\w*(policy|content_filter|moderation|safety|guardrail|data_residency|invalid_prompt|image)\w*",
    re.IGNORECASE,
)
_PASSING = re.compile(r"rate_limit|overloaded|server_error|timeout", re.IGNORECASE)
# Gemini answers 400 to a key that it no longer takes, and others say so inside a 200.
_BAD_KEY = re.compile(r"API key (not valid|expired)|(incorrect|invalid)[ _-](x-)?api[ _-]key", re.IGNORECASE)
_FLAGGED = re.compile(r"moderation|flagged", re.IGNORECASE)
# The last is a character reference that would make `html.unescape` raise.
_MARKUP = re.compile(r"<(style|script)\b.*?(</\1>|$)|<[^<>]*>|&#\d{8,};?", re.IGNORECASE | re.DOTALL)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]{1,2000}@")
_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def unusable(what: str) -> ModelFailure:
    return ModelFailure(f"The model server {what}", retryable=True)


def failure_from(body: Any, status: int = 200) -> ModelFailure:
    """The failure that an error's body tells of, be it text or parsed, and whatever its status."""
    said, labels = _read_error(body)
    everything = " ".join([*labels, said])
    heading = "reported an error" if status == 200 else f"answered {status}"
    reason = said or " ".join(labels) or "no reason given"
    if _OVERFLOW.search(everything) and "rate_limit_exceeded" not in labels:
        return ModelFailure(f"The model server {heading}: {reason}", Code.CONTEXT_LENGTH)
    final = next((label for label in labels if _FINAL.fullmatch(label[:100])), None)
    if _NO_QUOTA.search(everything) and not _PASSING_QUOTA.search(everything):
        final = NO_QUOTA
    elif status == 429:
        final = None  # a rate limit may be named after its policy
    if final:
        return ModelFailure(f"The model server {heading} ({final[:100]}): {reason}")
    return ModelFailure(f"The model server {heading}: {reason}", retryable=_may_pass(status, labels))


def status_and_label(message: str) -> tuple[int, str | None]:
    """What `failure_from` wrote at the start of a message, which is all that a job keeps of a failure."""
    found = re.match(r"The model server (?:answered (\d+)|reported an error)(?: \((\w+)\))?:", message)
    return (int(found[1] or 200), found[2]) if found else (0, None)


def blames_provider(failure: ModelFailure) -> bool:
    """Whether it is an outage, a rate limit, a spent quota or a refused key, and no fault of the request."""
    status, label = status_and_label(failure.message)
    if failure.code != Code.MODEL_ERROR or label:
        return label == NO_QUOTA
    if failure.retryable:
        return status != 400  # there, the model wrote a bad sample
    refused = status in (401, 402, 403) and not _FLAGGED.search(failure.message)
    return refused or 300 <= status < 400 or _BAD_KEY.search(failure.message) is not None


def _may_pass(status: int, labels: list[str]) -> bool:
    named = " ".join(labels)
    if _BAD_SAMPLE.search(named):
        return True
    if status < 300:
        # An error inside a 200 may hold the status that it should have had.
        status = next((int(label) for label in labels if re.fullmatch(r"[45][0-9][0-9]", label)), 0)
        if not status:
            return bool(_PASSING.search(named)) or not _LASTING.search(named)
    return status in (408, 409, 429) or status >= 500


def _read_error(body: Any) -> tuple[str, list[str]]:
    """An error's words, and its codes and types, however proxies have wrapped it."""
    words: list[str] = []
    labels: list[str] = []
    pending = [body]
    for _ in range(50):
        if not pending:
            break
        value = pending.pop(0)
        if isinstance(value, str):
            if isinstance(inner := parse_or_none(value.removeprefix("data:")), dict | list):
                pending.append(inner)
            elif text := _plain(value[:_MAX_READ_CHARS]):
                words.append(text)
        elif isinstance(value, list):
            pending += value[:5]
        elif isinstance(value, dict):
            codes = (value.get(key) for key in ("code", "type", "status"))
            labels += [str(code)[:_MAX_READ_CHARS] for code in codes if code and isinstance(code, str | int)]
            pending += [value[key] for key in ("message", "error", "errors", "detail", "msg") if key in value]
            pending.append(as_dict(value.get("metadata")).get("raw"))  # OpenRouter's upstream error
    if not words and not labels and isinstance(body, str):
        words = [body[:_MAX_READ_CHARS].strip()]
    return ": ".join(dict.fromkeys(words)), labels


def _plain(text: str) -> str:
    text = text.strip()
    return html.unescape(_MARKUP.sub(" ", text)).strip() if text.startswith("<") else text


def presentable(failure: ModelFailure, secrets: Iterable[str]) -> ModelFailure:
    """The failure with its message on one bounded line that holds no secret."""
    message = failure.message
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        # A local server's key is often a stand-in such as "x", which is also part of ordinary words.
        pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
        message = re.sub(pattern, "***", message)
    message = well_formed(_CONTROLS.sub(" ", _URL_CREDENTIALS.sub("***@", message))).strip()
    message = clip(message, MAX_MESSAGE_CHARS)
    return ModelFailure(message, failure.code, retryable=failure.retryable, retry_after=failure.retry_after)
