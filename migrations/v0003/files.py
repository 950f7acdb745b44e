"""The tables of files. The files inside earlier messages move there, so that later forks copy none."""

import base64
import hashlib
import json
import re
from typing import Any

import sqlalchemy as sa
from alembic import op

from toolq.migrations.v0003.changes import KEY, add_columns, batches, commit, create_index, run

_DATA_URL = re.compile(r"data:([\w.+-]{1,100}/[\w.+-]{1,100})(?:;[\w=.+-]{1,50}){0,5};base64,", re.ASCII)
_DATA_FIELDS = {"image_url": "url", "file": "file_data"}


def expand() -> None:
    _create_tables()
    for bounds in batches("toolq_messages", "conversation_key"):
        # Only a job names the tenant, so a message whose job was pruned keeps its files inside it.
        found = run(
            """SELECT m.conversation_key AS key, m.position, j.tenant, j."user", j.created_at,
                CASE WHEN m.conversation_key = j.id THEN j.conversation_key ELSE m.conversation_key END
                    AS link
            FROM toolq_messages m JOIN toolq_jobs j ON j.id = m.job_id
            WHERE m.conversation_key > :after AND m.conversation_key <= :last
                AND m.file_bytes IS NULL AND m.message LIKE '%;base64,%'""",
            **bounds,
        )
        for row in found.all():
            _move_files(row)


def contract() -> None:
    """Nothing is replaced."""


def _create_tables() -> None:
    """They are kept if they exist, since they may hold the only copy of what an earlier run moved."""

    def required(name: str, kind: Any = KEY) -> sa.Column[Any]:
        return sa.Column(name, kind, nullable=False)

    def key(name: str) -> sa.Column[Any]:
        return sa.Column(name, KEY, primary_key=True)

    add_columns("toolq_messages", sa.Column("file_bytes", sa.BigInteger()))
    op.create_table("toolq_file_contents", key("key"), required("data", sa.Text()), if_not_exists=True)
    op.create_table("toolq_file_links", key("conversation_key"), key("file_id"), if_not_exists=True)
    op.create_table(
        "toolq_files",
        key("id"),
        required("tenant"),
        sa.Column("owner", KEY),
        required("content_key"),
        required("media_type", sa.Text()),
        sa.Column("name", sa.Text()),
        required("size", sa.Integer()),
        required("from_tool", sa.Boolean()),
        required("created_at", sa.Double()),
        sa.Column("expires_at", sa.Double()),
        if_not_exists=True,
    )
    create_index("toolq_files_by_content", "toolq_files", "content_key")
    create_index("toolq_files_expiring", "toolq_files", "expires_at", where="expires_at IS NOT NULL")
    create_index("toolq_files_unused_by_owner", "toolq_files", "owner", where="expires_at IS NOT NULL")
    create_index("toolq_file_links_by_file", "toolq_file_links", "file_id")
    commit()


def _move_files(row: Any) -> None:
    where, at = "conversation_key = :key AND position = :position", {"key": row.key, "position": row.position}
    message = json.loads(run(f"SELECT message FROM toolq_messages WHERE {where}", **at).scalar_one())
    parts = message["content"] if isinstance(message.get("content"), list) else []
    if size := sum(_move_file(row, part) for part in parts if isinstance(part, dict)):
        text = json.dumps(message, separators=(",", ":"))
        run(
            f"UPDATE toolq_messages SET message = :text, file_bytes = :size WHERE {where}",
            text=text,
            size=size,
            **at,
        )
        commit()


def _move_file(row: Any, part: dict[str, Any]) -> int:
    """Change the part in place, and return the size of the base64 that it has lost."""
    kind = str(part.get("type"))
    holder: Any = part.get(kind) if kind in _DATA_FIELDS else None
    if not (isinstance(holder, dict) and (url := _DATA_URL.match(str(holder.get(_DATA_FIELDS[kind]))))):
        return 0
    encoded = url.string[url.end() :]
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return 0
    if base64.b64encode(data).decode() != encoded:
        return 0
    user, name = row.user and json.loads(row.user), holder.get("filename")
    name, media_type = name[:255] if name and isinstance(name, str) else None, url[1].lower()
    content_key = _fingerprint(row.tenant, hashlib.sha256(data).hexdigest())
    file_id = f"file_{_fingerprint(content_key, user, False, media_type, name)[:24]}"
    _insert("toolq_file_contents", key=content_key, data=encoded)
    _insert("toolq_file_links", conversation_key=row.link, file_id=file_id)
    _insert(
        "toolq_files",
        id=file_id,
        tenant=row.tenant,
        owner=None if user is None else _fingerprint(row.tenant, user),
        content_key=content_key,
        media_type=media_type,
        name=name and json.dumps(name),
        size=len(data),
        from_tool=False,
        created_at=row.created_at,
    )
    holder[_DATA_FIELDS[kind]], part["toolq_file"] = url[0], file_id
    return len(encoded) + 4


def _insert(table: str, /, **values: Any) -> None:
    names, places = ", ".join(values), ", ".join(f":{name}" for name in values)
    run(f"INSERT INTO {table} ({names}) VALUES ({places}) ON CONFLICT DO NOTHING", **values)


def _fingerprint(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:40]
