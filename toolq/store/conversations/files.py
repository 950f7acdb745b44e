"""Storing files, and removing them with the last conversation that has them.

A conversation is linked to its files, and equal files of a tenant share one content. Whoever adds or removes
a file or a link first locks the content's row, so a deletion either sees a new link or comes before it.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from sqlalchemy import Double, delete, exists, func, or_, select, update

from toolq.core import file_parts, jsontext
from toolq.core.errors import Refused
from toolq.core.files import OwnedFile, base64_size
from toolq.core.message import Message
from toolq.database.reader import Reader
from toolq.database.sql import Among, Arg, Now, Query, Sql, arguments_for, insert_into, unindexed, upsert
from toolq.store.engine.locks import lock_job
from toolq.store.engine.rows import Job
from toolq.store.engine.tables import file_contents, file_links, files
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import BATCH

UNUSED_SECONDS = 24 * 3600

_given = Among(files.c.id, "ids")
_given_contents = Among(file_contents.c.key, "keys")
_locked = select(file_contents.c.key).order_by(file_contents.c.key).with_for_update()
_LOCK_CONTENTS = Sql(_locked.where(_given_contents), lambda key: str(key))
_LOCK_CONTENTS_OF = Sql(_locked.where(Among(file_contents.c.key, select(files.c.content_key).where(_given))))
_ADD_CONTENT = insert_into(file_contents)
_ADD = upsert(files, on_conflict=arguments_for(files, "expires_at"))
_LINK = Sql(
    lambda dialect: (
        dialect.insert(file_links)
        .from_select(list(file_links.c), select(Arg("key").label("key"), files.c.id).where(_given))
        .on_conflict_do_nothing()
    )
)
_is_unused = files.c.expires_at.is_not(None)
_END_UPLOADS = Sql(update(files).where(_given, _is_unused).values(expires_at=None))
_SIZES = Sql(select(*files.c["id", "size"]).where(_given, unindexed(files.c.tenant) == Arg("tenant")))
_USABLE = Sql(
    select(*files.c["id", "size"]).where(
        _given,
        unindexed(files.c.tenant) == Arg("tenant"),
        or_(files.c.owner.is_(None), unindexed(files.c.owner) == Arg("owner")),
    )
)
_of_conversations = Among(file_links.c.conversation_key, "keys")
_LINKED = Sql(select(file_links.c.file_id).distinct().where(_of_conversations), lambda file_id: str(file_id))
_UNLINK = Sql(delete(file_links).where(_of_conversations))
_DROP_FILES = Sql(
    delete(files).where(
        _given,
        func.coalesce(files.c.expires_at, 0) <= Arg("now", Double()),
        ~exists().where(file_links.c.file_id == files.c.id),
    )
)
_DROP_CONTENTS = Sql(
    delete(file_contents).where(_given_contents, ~exists().where(files.c.content_key == file_contents.c.key))
)
_END_EXPIRED = Sql(
    update(files).where(_given, files.c.expires_at <= Arg("now", Double())).values(expires_at=None)
)
_EXPIRED = Sql(select(files.c.id).where(files.c.expires_at <= Now()).limit(BATCH), lambda id: str(id))
_UNUSED_OF = Sql(select(*files.c["id", "size"]).where(files.c.owner == Arg("owner"), _is_unused))


def owner_of(tenant: str, user: str | None) -> str | None:
    return None if user is None else jsontext.fingerprint(tenant, user)


def upload(tx: Transaction, new: OwnedFile, most_unused_bytes: int | None = None) -> None:
    if most_unused_bytes:
        # Each counts for some bytes more, so that empty files cannot pile up without end.
        unused = tx.rows(_UNUSED_OF(owner=owner_of(new.tenant, new.user)))
        if sum(each["size"] + 100_000 for each in unused) >= most_unused_bytes:
            message = "The user has too many uploads that no job has used. Each goes after a day."
            raise Refused(429, "too_many_requests", message)
    _add(tx, [new], kept_for=UNUSED_SECONDS)


def add_returned(tx: Transaction, job_id: str, returned: Collection[OwnedFile]) -> None:
    """Store a tool's files before its outcome, so that their bytes hold up no commit that calls share."""
    if job := lock_job(tx, job_id):
        _add(tx, returned)
        link(tx, job.conversation_key, [each.id for each in returned])


def _add(tx: Transaction, added: Collection[OwnedFile], kept_for: float | None = None) -> None:
    """If two transactions add one content, the later fails on its key and is run again."""
    stored = set(tx.rows(_LOCK_CONTENTS(keys=[each.content_key for each in added])))
    for each in sorted(added, key=lambda each: each.content_key):
        if each.content_key not in stored:
            stored.add(each.content_key)
            tx.write(_ADD_CONTENT(key=each.content_key, data=each.as_base64()))
        tx.write(
            _ADD(
                id=each.id,
                tenant=each.tenant,
                owner=owner_of(each.tenant, each.user),
                content_key=each.content_key,
                media_type=each.file.media_type,
                name=each.file.name,
                size=len(each.file.data),
                from_tool=each.from_tool,
                created_at=tx.now,
                expires_at=kept_for and tx.now + kept_for,
            )
        )


def link(tx: Transaction, conversation_key: str, file_ids: Iterable[str]) -> None:
    """Give the conversation those of the files that still exist. It or one of its jobs must be locked."""
    if ids := list(set(file_ids)):
        tx.write(_LOCK_CONTENTS_OF(ids=ids))
        tx.write(_LINK(key=conversation_key, ids=ids))
        tx.write(_END_UPLOADS(ids=ids))


def still_exist(tx: Transaction, tenant: str, file_ids: Collection[str]) -> bool:
    """Whether the files exist. If they do, nobody can remove them until this transaction ends."""
    ids = list(file_ids)
    return not ids or len(tx.read(_LOCK_CONTENTS_OF(ids=ids), _SIZES(ids=ids, tenant=tenant))[1]) == len(ids)


def usable_by(tx: Transaction, job: Job, ids: list[str]) -> dict[str, int]:
    """Lock the files that are the job's user's, or its tenant's with no user, and return their sizes."""
    usable = _USABLE(ids=ids, tenant=job.tenant, owner=owner_of(job.tenant, job.user))
    return (
        {each["id"]: each["size"] for each in tx.read(_LOCK_CONTENTS_OF(ids=ids), usable)[1]} if ids else {}
    )


def keep_for(tx: Transaction, key: str, tenant: str, user: str | None, ids: list[str]) -> None:
    """Link files to something that will make jobs later. `release` takes the same key."""
    usable = tx.rows(_USABLE(ids=ids, tenant=tenant, owner=owner_of(tenant, user))) if ids else []
    if missing := set(ids) - {each["id"] for each in usable}:
        raise unknown(min(missing))
    link(tx, key, ids)


def unknown(file_id: str) -> Refused:
    message = (
        f"input: there is no file {file_id} that this user may send. Upload it again, with the job's `user`."
    )
    return Refused(422, "unknown_file", message)


def take_in(tx: Transaction, job: Job, messages: Sequence[Message]) -> list[Message]:
    """Link the messages' files to the job's conversation, and return the messages without the files' bytes.

    A message that has its `file_bytes` is from the store. Any other may name only files that the job may use.
    """
    fresh = {
        index: message.parts
        for index, message in enumerate(messages)
        if isinstance(message.body.get("content"), list) and not message.file_bytes
    }
    named = [file_id for parts in fresh.values() for file_id in file_parts.ids_of(parts)]
    sizes = usable_by(tx, job, named)
    if missing := [file_id for file_id in named if file_id not in sizes]:
        raise unknown(missing[0])
    added: dict[str, OwnedFile] = {}

    def stored(part: file_parts.Part) -> file_parts.Part:
        if not (inline := file_parts.inline_in(part)):
            return part
        new = OwnedFile(inline.file, job.tenant, job.user)
        added[new.id], sizes[new.id] = new, len(inline.file.data)
        return file_parts.without_data(part, inline.opening, new.id)

    taken = list(messages)
    for index, given in fresh.items():
        parts = [stored(part) for part in given]
        if size := sum(base64_size(sizes[file_id]) for file_id in file_parts.ids_of(parts)):
            taken[index] = replace(taken[index], body=taken[index].body | {"content": parts}, file_bytes=size)
    if added:
        _add(tx, added.values())
    link(tx, job.conversation_key, (file_id for message in taken for file_id in message.file_ids))
    return taken


def release(tx: Transaction, conversation_keys: list[str]) -> None:
    """Unlink conversations that are being deleted, and remove the files that no other has."""
    if conversation_keys and (ids := tx.rows(_LINKED(keys=conversation_keys))):
        _drop_unneeded(tx, ids, _UNLINK(keys=conversation_keys))


def drop_expired(tx: Transaction) -> None:
    if ids := tx.rows(_EXPIRED()):
        _drop_unneeded(tx, ids, _END_EXPIRED(ids=ids, now=tx.now))


def drop_uploads(tx: Transaction, ids: list[str]) -> None:
    """Remove those that no conversation has."""
    _drop_unneeded(tx, ids, _END_UPLOADS(ids=ids))


def unused_uploads_of(reader: Reader, tenant: str, user: str) -> list[str]:
    return [each["id"] for each in reader.rows(_UNUSED_OF(owner=owner_of(tenant, user)))]


def _drop_unneeded(tx: Transaction, ids: list[str], ending_the_need: Query) -> None:
    keys = [each["key"] for each in tx.rows(_LOCK_CONTENTS_OF(ids=ids))]
    for statement in (ending_the_need, _DROP_FILES(ids=ids, now=tx.now), _DROP_CONTENTS(keys=keys)):
        tx.write(statement)
