"""Images, files and sounds in messages. A provider may refuse one, also long after it first took it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from toolq.core.model_failure import FailureKind
from toolq.orchestrator.providers.types import ModelFailure

NOTE = "[An attachment was here, but it could not be opened. If you need it, ask for it again.]"

# Not after a hyphen, where the word is part of a model's name.
_MENTION = re.compile(
    r"(?<![a-z-])(images?|files?|audio|pdf|media|attachments?|multimodal)(?![a-z])", re.IGNORECASE
)
_NOT_THE_REQUEST = (FailureKind.TOO_LONG, FailureKind.BAD_KEY, FailureKind.RATE_LIMITED, FailureKind.NO_QUOTA)
_TEXT = ("text", "refusal")


@dataclass(frozen=True, slots=True)
class Attached:
    count: int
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
    return Attached(len(attached), list(filter(None, map(_link, attached))), message | {"content": noted})


def _is_attachment(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type", "text") not in _TEXT


def _link(part: dict[str, Any]) -> str | None:
    match part:
        case {"image_url": {"url": str(link)}} | {"file": {"file_id": str(link)} | {"file_url": str(link)}}:
            return None if link.startswith("data:") else link.partition("?")[0]
    return None


def is_refusal(failure: ModelFailure) -> bool:
    """No provider has a code for it, and local servers answer 500, so this goes by their words."""
    return bool(failure.status and failure.kind not in _NOT_THE_REQUEST and _MENTION.search(failure.message))


def suspects(
    failure: ModelFailure, earlier: Mapping[int, Attached], own: Mapping[int, Attached]
) -> list[int]:
    """The positions of the messages to blame. An error seldom says, so the likeliest come first.

    A link that was once accepted can expire, and data that was once accepted is seldom refused later.
    """
    for messages in (own, earlier):
        if named := [at for at, each in messages.items() if any(x in failure.message for x in each.links)]:
            return named
    return [at for at, each in earlier.items() if each.links] or list(earlier) or list(own)
