"""Uploads and downloads."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from toolq.client.connection import segment
from toolq.client.operations.base import Operations
from toolq.core.files import File
from toolq.models import (
    FileInfo,
)


class FileOperations(Operations):
    async def upload(self, file: File, *, user: str | int | UUID | None = None) -> FileInfo:
        """Store a file for inputs and calls to name. With `user`, only that user's jobs may."""
        form = {} if user is None else {"user": str(user)}
        return await self._api.fetch(FileInfo, "POST", "files", body=form, file=file)

    async def download(self, file: FileInfo | Mapping[str, Any] | str) -> File:
        """The file with this id, or the one that this part of a call's `result` stands for."""
        file_id = file["file_id"] if isinstance(file, Mapping) else file if isinstance(file, str) else file.id
        info = await self._api.fetch(FileInfo, "GET", path := f"files/{segment(file_id)}")
        return File((await self._api.send("GET", f"{path}/content")).content, info.media_type, info.filename)
