"""Reading stored files."""

import base64
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select

from toolq.core import file_parts
from toolq.core.files import FILE_ID, File
from toolq.database.sql import Among, Arg, Sql, unindexed
from toolq.store.conversations.files import owner_of
from toolq.store.engine.large import LargeText, LargeValue
from toolq.store.engine.store import Store
from toolq.store.engine.tables import calls, file_contents, file_links, files, jobs


@dataclass(frozen=True, slots=True)
class StoredFile:
    id: str
    tenant: str
    owner: str | None
    content_key: str
    media_type: str
    name: str | None
    size: int
    from_tool: bool
    created_at: float
    expires_at: float | None

    @property
    def content(self) -> LargeValue:
        """Its base64, which is still in the database."""
        length = (self.size + 2) // 3 * 4
        return LargeValue(file_contents.c.data, {"key": self.content_key}, length, 0, length)

    def may_be_named_by(self, tenant: str, user: str | None) -> bool:
        return self.tenant == tenant and self.owner in (None, owner_of(tenant, user))

    def was_sent_by(self, tenant: str, user: str) -> bool:
        """A browser token reaches only such files, since it sees no tool's result."""
        return self.owner == owner_of(tenant, user) and not self.from_tool


_FILES = Sql(select(files).where(Among(files.c.id, "ids")), StoredFile)
_CONTENT = Sql(select(file_contents.c.data).where(file_contents.c.key == Arg("key")), lambda data: str(data))
_parent_job = (
    select(calls.c.job_id)
    .where(calls.c.id == jobs.c.cause_id, jobs.c.root_job_id.is_not(None))
    .scalar_subquery()
)
_JOB = Sql(select(jobs.c.conversation_key, _parent_job.label("parent")).where(jobs.c.id == Arg("id")))
USER_OF_CALL = Sql(
    select(jobs.c.user, jobs.c.id).where(
        calls.c.id == Arg("id"), jobs.c.id == calls.c.job_id, unindexed(jobs.c.tenant) == Arg("tenant")
    )
)
_LINKED = Sql(
    select(file_links.c.file_id).where(
        file_links.c.conversation_key == Arg("key"), Among(file_links.c.file_id, "ids")
    ),
    lambda file_id: str(file_id),
)


def find(store: Store, ids: Collection[str]) -> dict[str, StoredFile]:
    """Return those of the files that exist, whichever tenant they belong to."""
    possible = list(filter(FILE_ID.fullmatch, ids))
    return {each.id: each for each in store.rows(_FILES(ids=possible))} if possible else {}


def base64_of(store: Store, stored: StoredFile) -> str | None:
    return store.first(_CONTENT(key=stored.content_key))


def load(store: Store, ids: Collection[str]) -> dict[str, File]:
    return {
        each.id: File(base64.b64decode(data), each.media_type, each.name)
        for each in find(store, ids).values()
        if (data := base64_of(store, each)) is not None
    }


def load_for_job(store: Store, job_id: str, ids: list[str]) -> dict[str, File]:
    """Load those of the files that belong to the job's conversation, or to that of a job above it."""
    reached: set[str] = set()
    while ids and job_id and (job := store.first(_JOB(id=job_id))):
        reached.update(store.rows(_LINKED(key=job["conversation_key"], ids=ids)))
        job_id = job["parent"]
    return load(store, reached)


def as_sent(store: Store, message: dict[str, Any]) -> dict[str, Any]:
    """Put a stored message's inline files back in it, as text that is read only while it is sent."""
    parts = message.get("content")
    if not isinstance(parts, list):
        return message
    found = find(store, file_parts.ids_of(filter(file_parts.was_inline, parts)))

    def restored(part: file_parts.Part) -> file_parts.Part:
        if not (file_parts.was_inline(part) and (stored := found.get(file_parts.id_of(part) or ""))):
            return part
        return file_parts.with_data(part, LargeText(file_parts.data_of(part) or "", stored.content))

    return message | {"content": [restored(part) for part in parts]}
