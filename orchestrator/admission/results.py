"""A result that a client or a callback gives, and the files in it."""

from collections.abc import Iterator
from typing import Any

from toolq.core import file_parts, jsontext
from toolq.core.errors import Refused, not_found
from toolq.core.files import OwnedFile, describe_file
from toolq.core.outcome import Success
from toolq.settings import Settings
from toolq.store.engine.store import Store
from toolq.store.queries import files


def admit_result(store: Store, settings: Settings, tenant: str, call_id: str, value: Any) -> Success:
    """A file is given as a message's part, inline or by an upload's id. It ends up as a worker's would."""
    parts = list(_file_parts_in(value))
    if len(parts) > (most := settings.max_message_parts):
        message = f"The result has {len(parts):,} files, past TOOLQ_MAX_MESSAGE_PARTS ({most:,})."
        raise Refused(422, "invalid_request", message)
    sizes, unstored = _describe(store, settings, tenant, call_id, parts) if parts else (None, ())
    if len(jsontext.for_model(value).encode()) > (most := settings.max_result_bytes):
        raise Refused(413, "result_too_large", f"The result is over TOOLQ_MAX_RESULT_BYTES ({most:,}).")
    return Success(value, files=sizes, unstored=unstored)


def is_file(part: dict[str, Any]) -> bool:
    if not isinstance(part.get("type"), str):
        return False
    return bool(file_parts.id_of(part) or (file_parts.data_of(part) or "").startswith("data:"))


def _file_parts_in(value: Any) -> Iterator[file_parts.Part]:
    if isinstance(value, dict) and is_file(value):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _file_parts_in(item)


def _describe(
    store: Store, settings: Settings, tenant: str, call_id: str, parts: list[file_parts.Part]
) -> tuple[dict[str, int], tuple[OwnedFile, ...]]:
    """Rewrite each part in place. Return the files' sizes by their ids, and those that are not stored yet."""
    if not (job := store.first(files.USER_OF_CALL(id=call_id, tenant=tenant))):
        raise not_found("tool call", call_id)
    uploads, unstored = files.find(store, file_parts.ids_of(parts)), []
    for part in parts:
        if file_id := file_parts.id_of(part):
            if not ((upload := uploads.get(file_id)) and upload.may_be_named_by(tenant, job["user"])):
                message = f"There is no file {file_id} for this call. Upload it again, with its job's `user`."
                raise Refused(422, "unknown_file", message)
            described = describe_file(file_id, upload.media_type, upload.name, upload.size)
        elif inline := file_parts.inline_in(part):
            file = inline.file
            if len(file.data) > (most := settings.max_file_bytes):
                raise Refused(413, "file_too_large", f"A file is over TOOLQ_MAX_FILE_BYTES ({most:,}).")
            unstored.append(OwnedFile(file, tenant, job["user"], from_tool=True))
            described = describe_file(unstored[-1].id, file.media_type, file.name, len(file.data))
        else:
            message = "A file in the result is not in the form data:MEDIA_TYPE;base64,DATA."
            raise Refused(422, "invalid_request", message)
        part.clear()
        part.update(described)
    return {part["file_id"]: part["bytes"] for part in parts}, tuple(
        {each.id: each for each in unstored}.values()
    )
