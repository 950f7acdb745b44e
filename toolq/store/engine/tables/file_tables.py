"""Pictures and documents. `toolq/store/conversations/files.py` says how long they stay."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Table, Text

from toolq.database.sql import Json
from toolq.store.engine.tables.columns import Key, metadata, partial_index, required

# `key` is a hash of the tenant and the bytes. `data` is base64, the form in which models and replies need it.
file_contents = Table(
    "toolq_file_contents", metadata, Column("key", Key, primary_key=True), required("data", Text)
)

# `owner` is a hash of the tenant and the user. Only an upload that is still unused has an `expires_at`.
files = Table(
    "toolq_files",
    metadata,
    Column("id", Key, primary_key=True),
    required("tenant", Key),
    Column("owner", Key),
    required("content_key", Key),
    required("media_type", Text),
    Column("name", Json),
    required("size", Integer),
    required("from_tool", Boolean),
    required("created_at", Double),
    Column("expires_at", Double),
    Index("toolq_files_by_content", "content_key"),
    partial_index("toolq_files_expiring", "expires_at", where="expires_at IS NOT NULL"),
    partial_index("toolq_files_unused_by_owner", "owner", where="expires_at IS NOT NULL"),
)

file_links = Table(
    "toolq_file_links",
    metadata,
    Column("conversation_key", Key, primary_key=True),
    Column("file_id", Key, primary_key=True),
    Index("toolq_file_links_by_file", "file_id"),
)
