"""Conversations and what they hold."""

from sqlalchemy import (
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    Table,
    Text,
)

from toolq.database.sql import Json
from toolq.store.engine.tables.columns import Key, metadata, partial_index, required

# A system or developer message, whose text begins with `{"role":"`.
INSTRUCTS = "substr(message, 10, 6) IN ('system', 'develo')"


conversations = Table(
    "toolq_conversations",
    metadata,
    Column("key", Key, primary_key=True),
    required("lookup", Key),
    required("turns", Integer),
    required("open_jobs", Integer),
    required("message_count", Integer),
    Column("owner", Key),
    Column("forked_at", Double),
    required("watched", Boolean, False),
    required("event_count", Integer, 0),
    Index("toolq_conversations_by_lookup", "lookup", unique=True),
    partial_index("toolq_conversations_forked", "key", where="forked_at IS NOT NULL"),
)

# Who wrote in a conversation, where no job is left to say so.
writers = Table(
    "toolq_writers",
    metadata,
    Column("conversation_key", Key, primary_key=True),
    Column("writer", Key, primary_key=True),
    Index("toolq_writers_by_writer", "writer", "conversation_key"),
)

messages = Table(
    "toolq_messages",
    metadata,
    Column("conversation_key", Key, primary_key=True),
    Column("position", Integer, primary_key=True),
    required("job_id", Key),
    required("message", Json),
    Column("raw", Json),
    partial_index("toolq_messages_instructing", "conversation_key", "position", where=INSTRUCTS),
)

# A message that steers a job, by the event that told of it and its place among the job's unread ones.
# Once it is in the history, its row stays only for its idempotency key.
inbox = Table(
    "toolq_inbox",
    metadata,
    Column("job_id", Key, primary_key=True),
    Column("event", Integer, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("message", Json),
    Column("idempotency_key", Key),
    Column("request_hash", Text),
    partial_index(
        "toolq_inbox_idempotent", "idempotency_key", where="idempotency_key IS NOT NULL", unique=True
    ),
)

omissions = Table(
    "toolq_omissions",
    metadata,
    Column("conversation_key", Key, primary_key=True),
    Column("kind", Key, primary_key=True),
    Column("budget", Integer, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("kept", Integer),
    Column("summary", Json),
)
