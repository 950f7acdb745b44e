"""Uploads each `File` that a caller gives, and puts its id in its place."""

import base64
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from toolq.core.file_parts import naming
from toolq.core.files import CallFiles, File
from toolq.models import FileInfo

Input = str | File | Sequence[str | File | Mapping[str, Any]]
Upload = Callable[[File], Awaitable[FileInfo]]


async def input_with_ids(given: Input, upload: Upload | None) -> Any:
    """A list of texts and files is one user's message. A message's `content` may be such a list too.

    With no `upload`, each file stays in its message, and toolq stores it when it admits the job.
    """
    items: Any = [given] if isinstance(given, File) else given
    if not isinstance(items, list | tuple):
        return items
    if any(isinstance(item, str | File) for item in items):
        items = [{"role": "user", "content": items}]
    return [await _message(item, upload) for item in items]


async def _message(message: Any, upload: Upload | None) -> Any:
    if not (isinstance(message, Mapping) and isinstance(content := message.get("content"), list | tuple)):
        return message
    return {**message, "content": [await _part(part, upload) for part in content]}


async def _part(part: Any, upload: Upload | None) -> Any:
    if isinstance(part, File):
        return naming((await upload(part)).id) if upload else _inline(part)
    return {"type": "text", "text": part} if isinstance(part, str) else part


def _inline(file: File) -> dict[str, Any]:
    if file.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": _data_url(file)}}
    return {"type": "file", "file": {"file_data": _data_url(file), "filename": file.name or "file"}}


def _data_url(file: File) -> str:
    return f"data:{file.media_type};base64,{base64.b64encode(file.data).decode()}"


def result_with_files(result: Any) -> Any:
    """A result's files travel inside it, since whoever answers a call may not know the job's user."""
    in_models = CallFiles("", None)

    def inline(value: Any) -> Any:
        match value:
            case File():
                return {"type": "file", "file": {"file_data": _data_url(value), "filename": value.name}}
            case BaseModel():
                return inline(to_jsonable_python(value))
            case {"file_id": str(file_id)} if file_id in in_models.returned:
                return inline(in_models.returned[file_id].file)
            case Mapping():
                return {name: inline(item) for name, item in value.items()}
            case list() | tuple():
                return [inline(item) for item in value]
        return value

    with in_models.in_use():
        return inline(result)


async def arguments_with_ids(value: Any, upload: Upload) -> Any:
    if isinstance(value, File):
        return (await upload(value)).id
    if isinstance(value, Mapping):
        return {name: await arguments_with_ids(item, upload) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [await arguments_with_ids(item, upload) for item in value]
    return value
