"""Uploads and downloads, in the form of OpenAI's. A browser token's routes share these functions."""

import asyncio
import base64
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote

from fastapi import Response
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.responses import StreamingResponse

from toolq import models
from toolq.core.errors import Refused, not_found
from toolq.core.files import UNKNOWN_TYPE, File, OwnedFile
from toolq.orchestrator.api.routing import ApiRequest, needs, new_router, reply
from toolq.settings import MIB
from toolq.store.conversations import files as storage
from toolq.store.engine.large import read_texts
from toolq.store.queries import files
from toolq.store.queries.files import StoredFile

_FORM_BYTES = 64 * 1024
_PIECE_CHARS = 4 * MIB
# A browser can run none of these. Any other type is sent as plain bytes, or a page could load it as a script.
_HARMLESS = ("application/pdf", "image/png", "image/jpeg", "image/gif", "image/webp", "audio/", "video/")
_FORM = {
    "type": "object",
    "required": ["file"],
    "properties": {
        "file": {"type": "string", "format": "binary"},
        "user": {"type": "string", "description": "Only this user's jobs may name the file."},
        "purpose": {"type": "string", "description": "It is accepted for OpenAI's clients, and ignored."},
    },
}
_UPLOAD = {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}}
_BYTES: dict[int | str, dict[str, Any]] = {200: {"content": {UNKNOWN_TYPE: {}}}}

router = new_router("files")


@router.post("/files", response_model=models.FileInfo, openapi_extra=needs("submit") | _UPLOAD)
async def upload_file(request: ApiRequest) -> Response:
    """Stores a file for inputs and direct calls to name. One that nothing uses goes after a day."""
    file, user = await read_upload(request)
    return await store_upload(request, OwnedFile(file, request.caller.tenant, user))


@router.get("/files/{file_id}", response_model=models.FileInfo)
async def get_file(request: ApiRequest, file_id: str) -> Response:
    return send_info(await own_file(request, file_id))


@router.get("/files/{file_id}/content", response_class=Response, responses=_BYTES)
async def download_file(request: ApiRequest, file_id: str) -> Response:
    """Always a download, never a page."""
    return send_content(request, await own_file(request, file_id))


@router.delete("/files/{file_id}", response_model=models.DeletedFile, openapi_extra=needs("submit"))
async def delete_file(request: ApiRequest, file_id: str) -> Response:
    """Removes an upload that no conversation has."""
    await own_file(request, file_id)
    await request.service.threads.run(storage.drop_uploads, [file_id])
    if await request.service.threads.call(files.find, [file_id]):
        raise Refused(409, "file_in_use", "A conversation has the file. It goes with the last that does.")
    return reply({"id": file_id, "object": "file", "deleted": True})


async def own_file(request: ApiRequest, file_id: str) -> StoredFile:
    stored = (await request.service.threads.call(files.find, [file_id])).get(file_id)
    if stored is None or stored.tenant != request.caller.tenant:
        raise not_found("file", file_id)
    return stored


async def read_upload(request: ApiRequest) -> tuple[File, str | None]:
    """The form's file and `user`."""
    most = request.service.settings.max_file_bytes
    too_large = Refused(413, "file_too_large", f"The file is over TOOLQ_MAX_FILE_BYTES ({most:,}).")
    advice = "Send a multipart form with one `file`, as `curl -F file=@invoice.pdf` does."
    headers, chunks = Headers({"content-type": request.label}), request.chunks(most + _FORM_BYTES, too_large)
    parser = MultiPartParser(headers, chunks, max_files=1, max_fields=10)
    parser.spool_max_size = most + _FORM_BYTES  # or users' files would be written to this machine's disk
    try:
        form = await parser.parse()
        given, user = form.get("file"), form.get("user")
        if not isinstance(given, UploadFile) or isinstance(user, UploadFile):
            raise ValueError
        # Clients send this label for whatever they do not know, and the name may say more.
        media_type = None if given.content_type == UNKNOWN_TYPE else given.content_type
        # Browsers and HTTP libraries write a quotation mark in a file's name as %22.
        file = File(await given.read(), media_type, (given.filename or "").replace("%22", '"'))
        await form.close()
    except (MultiPartException, ValueError):
        raise Refused(422, "invalid_request", f"file: the form cannot be read. {advice}") from None
    if len(file.data) > most:
        raise too_large
    if user == "":
        raise Refused(422, "invalid_request", "user: it cannot be empty. Leave it out for no user.")
    return file, user


async def store_upload(request: ApiRequest, new: OwnedFile, most_unused_bytes: int | None = None) -> Response:
    file_id = await asyncio.to_thread(lambda: new.id)  # hashing a large file would hold up the event loop
    await request.service.threads.run(storage.upload, new, most_unused_bytes)
    return send_info(await own_file(request, file_id))


def send_info(stored: StoredFile) -> Response:
    return reply(
        {
            "id": stored.id,
            "object": "file",
            "filename": stored.name or "",
            "media_type": stored.media_type,
            "bytes": stored.size,
            "purpose": "assistants_output" if stored.from_tool else "user_data",
            "status": "processed",
            "created_at": int(stored.created_at),
            "expires_at": stored.expires_at and int(stored.expires_at),
        }
    )


def send_content(request: ApiRequest, stored: StoredFile) -> Response:
    service, content = request.service, stored.content

    async def pieces() -> AsyncIterator[bytes]:
        for start in range(0, len(content), _PIECE_CHARS):
            async with service.large_reads:
                [text] = await service.threads.call(read_texts, [content[start : start + _PIECE_CHARS]])
            yield base64.b64decode(text)

    headers = {
        "content-type": stored.media_type if stored.media_type.startswith(_HARMLESS) else UNKNOWN_TYPE,
        "content-length": str(stored.size),
        "content-disposition": f"attachment; filename*=UTF-8''{quote(stored.name or stored.id, safe='')}",
        "content-security-policy": "default-src 'none'; sandbox",
        "x-content-type-options": "nosniff",
        "cache-control": "no-store",
    }
    return StreamingResponse(pieces(), headers=headers)
