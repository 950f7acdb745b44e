"""Pictures and documents, as tools and clients hold them."""

import base64
import hashlib
import mimetypes
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from toolq.core import jsontext

FILE_ID = re.compile(r"file_[0-9a-f]{24}")
"""Any other id in an input is a provider's own."""
MEDIA_TYPE = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,100}", re.ASCII)
UNKNOWN_TYPE = "application/octet-stream"
SCHEMA_FORMAT = "file-id"

_SIGNATURES = {b"%PDF-": "application/pdf", b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg"}


class File:
    """A picture or a document, which a tool can take and return, and a client can put in an input.

    Args:
        data: Its bytes.
        media_type: Such as `image/png`. By default it is told from the name, or else from the first bytes.
        name: Such as `invoice.pdf`.
    """

    def __init__(self, data: bytes, media_type: str | None = None, name: str | None = None) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"File takes bytes, not {type(data).__name__}. For a path, use File.from_path().")
        self.data, self.name = bytes(data), jsontext.well_formed(name)[:255] if name else None
        self.media_type = (media_type or self._guess_type()).partition(";")[0].strip().lower()
        if not MEDIA_TYPE.fullmatch(self.media_type):
            raise ValueError(f"media_type is {self.media_type[:100]!r}. Give one such as `application/pdf`.")

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], media_type: str | None = None) -> Self:
        """Read a file from the disk. Its name is the last part of the path."""
        return cls(Path(path).read_bytes(), media_type, Path(path).name)

    def _guess_type(self) -> str:
        by_name, compression = mimetypes.guess_type(f"file{Path(self.name or '').suffix}")
        by_start = (kind for start, kind in _SIGNATURES.items() if self.data.startswith(start))
        return by_name if by_name and not compression else next(by_start, UNKNOWN_TYPE)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.data)

    def __repr__(self) -> str:
        return f"File(<{len(self.data):,} bytes>, media_type={self.media_type!r}, name={self.name!r})"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        serializer = core_schema.plain_serializer_function_ser_schema(describe_returned, when_used="json")
        return core_schema.no_info_plain_validator_function(_given_file, serialization=serializer)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        description = "The id of a file in this conversation. It begins with file_."
        return {"type": "string", "format": SCHEMA_FORMAT, "description": description}


@dataclass(frozen=True)
class OwnedFile:
    """A file that is about to be stored. Equal ones share an id, so a request that is sent again is equal."""

    file: File
    tenant: str
    user: str | None
    from_tool: bool = False

    @cached_property
    def content_key(self) -> str:
        return jsontext.fingerprint(self.tenant, hashlib.sha256(self.file.data).hexdigest())

    @cached_property
    def id(self) -> str:
        details = (self.user, self.from_tool, self.file.media_type, self.file.name)
        return f"file_{jsontext.fingerprint(self.content_key, *details)[:24]}"

    def as_base64(self) -> str:
        return base64.b64encode(self.file.data).decode()


def base64_size(size: int) -> int:
    """Return the bytes that a file adds to a request. They are never 0, so any file shows in a sum."""
    return size // 3 * 4 + 4


def ids_in(arguments: Mapping[str, Any]) -> list[str]:
    return list(dict.fromkeys(FILE_ID.findall(jsontext.dumps(arguments))))


class UnknownFile(ValueError):
    """An argument names a file that the call's conversation does not have."""


@dataclass(slots=True)
class CallFiles:
    """The files of one run of a tool. They are in a context variable, where Pydantic's hooks find them."""

    tenant: str
    user: str | None
    given: Mapping[str, File] = field(default_factory=dict)
    returned: dict[str, OwnedFile] = field(default_factory=dict)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[CallFiles | None] = ContextVar("toolq_files", default=None)


def describe_returned(file: File) -> dict[str, Any]:
    """Note a file of the running tool's result, and return what stands for it there."""
    files = _current.get() or CallFiles("default", None)
    owned = OwnedFile(file, files.tenant, files.user, from_tool=True)
    files.returned[owned.id] = owned
    return describe_file(owned.id, file.media_type, file.name, len(file.data))


def describe_file(file_id: str, media_type: str, name: str | None, size: int) -> dict[str, Any]:
    return {"type": "file", "file_id": file_id, "media_type": media_type, "name": name, "bytes": size}


def _given_file(value: object) -> File:
    if isinstance(value, File):
        return value
    if not isinstance(value, str):
        raise ValueError("give a file's id, as a string")
    if (files := _current.get()) and value in files.given:
        return files.given[value]
    raise UnknownFile(f"this conversation has no file {value[:100]!r}. Use the id of an attached file")
