"""Puts stored files back into a message, in the form that a model takes, or a note where it takes none."""

import base64
from dataclasses import replace

from toolq.core import file_parts, jsontext
from toolq.core.file_parts import Part
from toolq.core.files import base64_size
from toolq.core.message import Message
from toolq.store.engine.store import Store
from toolq.store.queries import files
from toolq.store.queries.files import StoredFile

_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_TEXTS = ("text/", "application/json", "application/xml")
_ONLY_GOOGLE_TAKES = ("audio/", "video/", "image/heic", "image/heif")
_MOST_TEXT_CHARS = 100_000


def for_model(store: Store, message: Message, api: str, most_bytes: int, with_all_ids: bool) -> Message:
    """A file that came inline is sent as it came, and gets its id beside it only `with_all_ids`."""
    found = files.find(store, message.file_ids)
    # A tool's result names its files itself, unless it was cut.
    result = message.text if message.role == "tool" else ""
    parts: list[Part] = []
    for part in message.parts:
        if not (file_id := file_parts.id_of(part)):
            parts.append(part)
            continue
        if not (stored := found.get(file_id)):
            parts.append(_text(f"[The file {file_id} has been deleted.]"))
            continue
        is_inline = file_parts.was_inline(part)
        if file_id not in result and (with_all_ids or not is_inline):
            label = {"file_id": file_id, "media_type": stored.media_type, "name": stored.name}
            parts.append(_text(f"\n[Attached: {jsontext.for_model(label)}]"))
        if not (is_inline or _is_taken(stored.media_type, api)):
            parts.append(_text(f"\n[{file_id} is not shown, since you cannot read {stored.media_type}.]"))
        elif base64_size(stored.size) > most_bytes:
            parts.append(_text(f"\n[{file_id} is not shown, since the request would be too large.]"))
        else:
            most_bytes -= base64_size(stored.size)
            data = files.base64_of(store, stored) or ""
            opening = file_parts.data_of(part) or ""
            parts.append(file_parts.with_data(part, opening + data) if is_inline else _part(stored, data))
    return replace(message, body=message.body | {"content": parts}, file_bytes=0)


def _is_taken(media_type: str, api: str) -> bool:
    others = _ONLY_GOOGLE_TAKES if api == "google" else ()
    return media_type in (*_PICTURES, "application/pdf") or media_type.startswith((*_TEXTS, *others))


def _part(stored: StoredFile, data: str) -> Part:
    if stored.media_type.startswith(_TEXTS):
        text = base64.b64decode(data).decode(errors="replace")
        cut = f"\n[Cut: the first {_MOST_TEXT_CHARS:,} of {len(text):,} characters.]"
        return _text(f"\n{text[:_MOST_TEXT_CHARS]}{cut if len(text) > _MOST_TEXT_CHARS else ''}")
    url = f"data:{stored.media_type};base64,{data}"
    if stored.media_type in _PICTURES:
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": stored.name or f"{stored.id}.pdf", "file_data": url}}


def _text(text: str) -> Part:
    return {"type": "text", "text": text}
