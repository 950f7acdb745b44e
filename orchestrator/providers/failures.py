"""What went wrong with a model call, and whether another try can help."""

import html
import re
from collections.abc import Iterable
from typing import Any

from toolq.core.jsontext import well_formed
from toolq.core.model_failure import FailureKind
from toolq.core.text import clip
from toolq.orchestrator.providers.openai.wire import as_dict, parse_or_none
from toolq.orchestrator.providers.types import ModelFailure

MAX_MESSAGE_CHARS = 1000
_MAX_READ_CHARS = 20_000

_OVERFLOW = re.compile(
    r"context[_ ](length|window|size|limit)[_ ](has been |is |was )?exceeded|exceed_context_size"
    r"|maximum (context|model|prompt) (length|size)|max_model_len"
    r"|(exceed|(longer|greater|larger) than).{0,60}context[_ ](length|window|size|limit)"
    r"|context length (is|of) only|(prompt|input)( is)? too long|input \(\d+ tokens\) is longer"
    r"|input token count.{0,40}exceeds|input tokens exceed|reduce the length of the (messages|input|prompt)"
    r"|exceeded max context length|too large for model with"
    r"|exceeded model token limit|tokens \+ `max_new_tokens` must be",
    re.IGNORECASE,
)
_NO_QUOTA = re.compile(
    r"insufficient[_ ](quota|balance|credits|funds)|billing_(hard_limit|not_active)"
    r"|exceeded[ _](your )?current[ _]quota|credit[ _]balance([ _]exhausted| is too low)"
    r"|(spend|usage)_limit_(exceeded|reached)|reached .{0,60}(usage|spend(ing)?) limits?",
    re.IGNORECASE,
)
_NEVER_FITS = re.compile(r"request[ _](entity )?too[ _]large", re.IGNORECASE)
_RETRY_DELAY = re.compile(r"""retryDelay\\*["']: ?\\*["'](\d{1,5}(?:\.\d{1,9})?)s""")
# Gemini words its limit for a minute as OpenAI words an empty account.
_PASSING_QUOTA = re.compile(r"RESOURCE_EXHAUSTED|retry in \d")
_STALE_STATE = re.compile(
    r"bound to a different conversation|invalid `?signature`? in `?thinking|invalid_encrypted_content"
    r"|(corrupted|invalid) thought[ _]signature|thinking.{0,80}cannot be modified",
    re.IGNORECASE,
)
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
_BY_STATUS = {
    401: FailureKind.BAD_KEY,
    402: FailureKind.NO_QUOTA,
    403: FailureKind.NO_ACCESS,
    404: FailureKind.NO_ACCESS,
    408: FailureKind.UNAVAILABLE,
    409: FailureKind.UNAVAILABLE,
    413: FailureKind.TOO_LARGE,
    429: FailureKind.RATE_LIMITED,
}
# Tenants read a job's error, and have no business knowing the operator's account.
_ACCOUNT = re.compile(
    r"\b(?:org|proj)[-_](?=\w*[A-Z0-9])\w{6,}|\barn:aws[\w:/.@+=-]+"
    r"""|((?i:organi[sz]ation|project|team|account|workspace|subscription)s?(?:[ _](?i:id|number))?"""
    r"""[ :=/(`'"]{1,4})"""
    r"(?=[\w-]{0,100}\d)[\w-]{6,}"
)
# The last is a character reference that would make `html.unescape` raise.
_MARKUP = re.compile(r"<(style|script)\b.*?(</\1>|$)|<[^<>]*>|&#\d{8,};?", re.IGNORECASE | re.DOTALL)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]{1,2000}@")
_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def unusable(what: str, kind: FailureKind = FailureKind.UNAVAILABLE) -> ModelFailure:
    return ModelFailure(f"The model server {what}", kind)


def failure_from(body: Any, status: int = 200) -> ModelFailure:
    """The failure that an error's body tells of, be it text or parsed, and whatever its status."""
    said, labels = _read_error(body)
    # A rate limit may be named after its policy.
    check = next((each for each in labels if status != 429 and _FINAL.fullmatch(each[:100])), None)
    kind = _kind_by_words(" ".join([*labels, said]), labels, check, status) or _kind_by_status(status, labels)
    heading = "reported an error" if status == 200 else f"answered {status}"
    reason = said or " ".join(labels) or "no reason given"
    delay = _RETRY_DELAY.search(str(body)[:_MAX_READ_CHARS])  # Gemini gives its wait in the body
    return ModelFailure(
        f"The model server {heading}{f' ({check[:100]})' if check else ''}: {reason}",
        kind,
        status=status,
        retry_after=float(delay[1]) if delay else None,
    )


def _kind_by_words(words: str, labels: list[str], check: str | None, status: int) -> FailureKind | None:
    if _OVERFLOW.search(words) and "rate_limit_exceeded" not in labels:
        return FailureKind.TOO_LONG
    if _NO_QUOTA.search(words) and not _PASSING_QUOTA.search(words):
        return FailureKind.NO_QUOTA
    if check or (status == 403 and _FLAGGED.search(words)):
        return FailureKind.FLAGGED
    if _STALE_STATE.search(words):
        return FailureKind.STALE_STATE
    if _NEVER_FITS.search(words):
        return FailureKind.TOO_LARGE
    if _BAD_SAMPLE.search(" ".join(labels)):
        return FailureKind.BAD_REPLY
    if status < 429 and _BAD_KEY.search(words):
        return FailureKind.BAD_KEY
    return FailureKind.NO_ACCESS if "model_not_found" in labels and status < 429 else None


def _kind_by_status(status: int, labels: list[str]) -> FailureKind:
    if status < 300:
        # An error inside a 200 may hold the status that it should have had.
        named = " ".join(labels)
        implied = (
            429
            if "rate_limit" in named
            else 500
            if _PASSING.search(named) or not _LASTING.search(named)
            else 400
        )
        status = next((int(label) for label in labels if re.fullmatch(r"[45][0-9][0-9]", label)), implied)
    if status < 400:
        return FailureKind.BAD_KEY  # a redirect leads to a sign-in page, or shows a wrong address
    return _BY_STATUS.get(status, FailureKind.UNAVAILABLE if status >= 500 else FailureKind.INVALID)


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
            pending += [
                value[key]
                for key in ("message", "error", "errors", "detail", "msg", "Error", "Message")
                if key in value
            ]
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
    message = _ACCOUNT.sub(r"\1***", _URL_CREDENTIALS.sub("***@", message))
    failure.message = clip(well_formed(_CONTROLS.sub(" ", message)).strip(), MAX_MESSAGE_CHARS)
    failure.args = (failure.message,)
    return failure
