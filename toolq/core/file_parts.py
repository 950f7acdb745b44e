"""The parts of a message that stand for stored files.

A part either names a file by its id, or came with the file inline. A stored inline part keeps only what came
before the base64, and has the file's id under one more key.
"""

import base64
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from toolq.core.files import FILE_ID, MEDIA_TYPE, File

Part = dict[str, Any]

_INLINE_ID = "toolq_file"
_DATA_URL = re.compile(rf"data:({MEDIA_TYPE.pattern})(?:;[\w=.+-]{{1,50}}){{0,5}};base64,", re.ASCII)
# The Chat Completions form nests the data one level deeper than the Responses form does.
_DATA_FIELDS = {"image_url": "url", "file": "file_data", "input_audio": "data"}
_FLAT_DATA_FIELDS = {"input_image": "image_url", "input_file": "file_data"}


@dataclass(frozen=True, slots=True)
class Inline:
    file: File
    opening: str
    """What came before the base64."""


def naming(file_id: str) -> Part:
    return {"type": "file", "file": {"file_id": file_id}}


def id_of(part: Any) -> str | None:
    match part:
        case {"toolq_file": str(file_id)} | {"type": "file", "file": {"file_id": str(file_id)}}:
            return file_id if FILE_ID.fullmatch(file_id) else None
    return None


def ids_of(parts: Iterable[Any]) -> list[str]:
    return [file_id for part in parts if (file_id := id_of(part))]


def was_inline(part: Part) -> bool:
    return _INLINE_ID in part and data_of(part) is not None


def data_of(part: Part) -> str | None:
    """Return the text of the field that holds a part's data or address."""
    holder, name = _place_of_data(part)
    return data if isinstance(data := holder.get(name), str) else None


def inline_in(part: Part) -> Inline | None:
    """Return the part's inline file. Base64 that would be written back differently gives None."""
    if not (data := data_of(part)):
        return None
    holder, _ = _place_of_data(part)
    if url := _DATA_URL.match(data):
        opening, media_type = url[0], url[1]
    elif part["type"] == "input_audio":
        opening, media_type = "", "audio/mpeg" if holder.get("format") == "mp3" else "audio/wav"
    else:
        return None
    try:
        content = base64.b64decode(encoded := data[len(opening) :])
    except ValueError:
        return None
    name = given if isinstance(given := holder.get("filename"), str) else None
    is_exact = base64.b64encode(content).decode() == encoded
    return Inline(File(content, media_type, name), opening) if is_exact else None


def without_data(part: Part, opening: str, file_id: str) -> Part:
    return with_data(part, opening) | {_INLINE_ID: file_id}


def with_data(part: Part, data: Any) -> Part:
    holder, name = _place_of_data(part)
    changed = holder | {name: data} if holder is part else part | {part["type"]: holder | {name: data}}
    return {key: value for key, value in changed.items() if key != _INLINE_ID}


def _place_of_data(part: Part) -> tuple[Part, str]:
    kind = part.get("type", "")
    if kind in _DATA_FIELDS and isinstance(part.get(kind), dict):
        return part[kind], _DATA_FIELDS[kind]
    return (part, _FLAT_DATA_FIELDS[kind]) if kind in _FLAT_DATA_FIELDS else ({}, "")
