"""Limits on the size of a body's parts. Each is checked before the work that it bounds."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, ValidationInfo

from toolq.core import file_parts, jsontext
from toolq.core.errors import Refused
from toolq.core.message import Message
from toolq.settings import Settings, variable_of

T = TypeVar("T")

Items = Annotated[list[T], Field(fail_fast=True)]
"""For every list in a body: a plain `list` would make an error of each of a million bad items."""


def at_most(setting: str) -> BeforeValidator:
    """Refuses a list that is longer than a setting allows, before any of its items is validated."""

    def check(items: Any, info: ValidationInfo) -> Any:
        if info.context and isinstance(items, list) and len(items) > (most := getattr(info.context, setting)):
            raise ValueError(f"it has {len(items):,} items, past {variable_of(setting)} ({most:,})")
        return items

    return BeforeValidator(check)


def check_reread_fields(fields: Mapping[str, Any], settings: Settings) -> None:
    """For fields that are read again at each step or attempt, in transactions that other jobs share."""
    texts = {name: jsontext.dumps(value) for name, value in fields.items() if value}
    for setting, measure in (("max_settings_bytes", len), ("max_settings_values", count_values)):
        sizes = {name: measure(text) for name, text in texts.items()}
        if (total := sum(sizes.values())) > (most := getattr(settings, setting)):
            message = (
                f"{max(sizes, key=sizes.__getitem__)}: it is too large. The fields that are read at each "
                f"step or attempt come to {total:,}, past {variable_of(setting)} ({most:,})."
            )
            raise Refused(422, "invalid_request", message)


def check_files(messages: Sequence[Message], settings: Settings) -> None:
    files = [part for message in messages for part in message.parts if part["type"] != "text"]
    if len(files) > (most := settings.max_message_parts):
        message = f"input: it has {len(files):,} files, past TOOLQ_MAX_MESSAGE_PARTS ({most:,})."
        raise Refused(422, "invalid_request", message)
    encoded = ((file_parts.data_of(part) or "").rpartition(",")[2].rstrip("=") for part in files)
    if max(map(len, encoded), default=0) * 3 // 4 > (most := settings.max_file_bytes):
        raise Refused(413, "file_too_large", f"input: a file is over TOOLQ_MAX_FILE_BYTES ({most:,}).")


def count_values(text: str) -> int:
    """How many values a JSON text holds, without building them."""
    outside_strings = "s".join(_without_escapes(text).split('"')[::2])
    return _count_separators(outside_strings) - outside_strings.count("[]") - outside_strings.count("{}")


def has_more_values(text: str, most: int) -> bool:
    if _count_separators(text) <= most:
        return False
    # A value has four quotes at most, with its key. Past that, even splitting at them is too much work.
    return _without_escapes(text).count('"') > 4 * most or count_values(text) > most


def _without_escapes(text: str) -> str:
    return text.replace("\\\\", "").replace('\\"', "")


def _count_separators(text: str) -> int:
    return 1 + text.count(",") + text.count("[") + text.count("{")
