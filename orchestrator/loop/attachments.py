"""Images, files and sounds in messages. A provider may refuse one, also long after it first took it."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import imagesize  # type: ignore[import-untyped]

from toolq.core import file_parts
from toolq.core.model_failure import FailureKind
from toolq.orchestrator.providers.types import ModelFailure

NOTE = "[An attachment was here, but it could not be opened. If you need it, ask for it again.]"

# Not after a hyphen, where the word is part of a model's name.
_MENTION = re.compile(
    r"(?<![a-z-])(images?|files?|audio|pdf|media|attachments?|multimodal)(?![a-z])", re.IGNORECASE
)
_NOT_THE_REQUEST = (FailureKind.TOO_LONG, FailureKind.BAD_KEY, FailureKind.RATE_LIMITED, FailureKind.NO_QUOTA)
_TEXT = ("text", "refusal")
# Providers scale a picture down, and charge for a page of a PDF as for its text and its picture.
_PIXELS_PER_TOKEN, _LEAST_TOKENS, _MOST_TOKENS, _PAGE_TOKENS, _UNKNOWN_TOKENS = 750, 85, 1600, 1500, 1000
_PDF_PAGE = re.compile(rb"/Type\s{0,9}/Page\b")


@dataclass(frozen=True, slots=True)
class Attached:
    tokens: int
    links: list[str]
    """The URLs, less their queries, and the file ids: what the provider has to fetch."""
    without: dict[str, Any]
    """The message with a note in the place of each."""


def found_in(message: dict[str, Any]) -> Attached | None:
    parts = message["content"]
    attached = [part for part in parts if _is_attachment(part)]
    if not attached:
        return None
    noted = [{"type": "text", "text": NOTE} if _is_attachment(part) else part for part in parts]
    return Attached(
        sum(map(_tokens, attached)), list(filter(None, map(_link, attached))), message | {"content": noted}
    )


def _is_attachment(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type", "text") not in _TEXT


def _tokens(part: dict[str, Any]) -> int:
    if not (inline := file_parts.inline_in(part)):
        return _UNKNOWN_TOKENS
    if inline.file.media_type == "application/pdf":
        return max(1, len(_PDF_PAGE.findall(inline.file.data))) * _PAGE_TOKENS
    # Other formats are left alone, since an SVG would be parsed as XML.
    is_plain = inline.file.data.startswith((b"\x89PNG", b"\xff\xd8", b"GIF8", b"RIFF"))
    width, height = imagesize.get(io.BytesIO(inline.file.data), exif_rotation=False) if is_plain else (0, 0)
    by_area = min(max(width * height // _PIXELS_PER_TOKEN, _LEAST_TOKENS), _MOST_TOKENS)
    return by_area if width > 0 else _UNKNOWN_TOKENS


def _link(part: dict[str, Any]) -> str | None:
    match part:
        case {"image_url": {"url": str(link)}} | {"file": {"file_id": str(link)} | {"file_url": str(link)}}:
            return None if link.startswith("data:") else link.partition("?")[0]
    return None


def is_refusal(failure: ModelFailure) -> bool:
    """Whether an error refuses an attachment. No provider has a code for that, so this reads its text."""
    return bool(failure.status and failure.kind not in _NOT_THE_REQUEST and _MENTION.search(failure.message))


def suspects(
    failure: ModelFailure, earlier: Mapping[int, Attached], own: Mapping[int, Attached]
) -> list[int]:
    """Return the positions of the messages that may be at fault, the likeliest first.

    A link that was once accepted can expire, and data that was once accepted is seldom refused later.
    """
    for messages in (own, earlier):
        if named := [at for at, each in messages.items() if any(x in failure.message for x in each.links)]:
            return named
    return [at for at, each in earlier.items() if each.links] or list(earlier) or list(own)
