"""Conversations and what they hold."""

from sqlalchemy import (
    BigInteger,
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

INSTRUCTS = "role IN ('system', 'developer')"

conversations = Table(
    "toolq_conversations",
    metadata,
    Column("key", Key, primary_key=True),
    required("lookup", Key),
    required("turns", Integer),
    required("open_jobs", Integer),
    required("message_count", Integer),
    required("ownership", Key, "unclaimed"),
    Column("owner", Key),
    Column("forked_at", Double),
    required("watched", Boolean, False),
    required("event_count", Integer, 0),
    required("input_count", Integer, 0),
    required("notices", Integer, 0),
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

# A message not yet in the history has another `conversation_key`: see `store/conversations/inputs.py`.
messages = Table(
    "toolq_messages",
    metadata,
    Column("conversation_key", Key, primary_key=True),
    Column("position", Integer, primary_key=True),
    required("job_id", Key),
    required("message", Json),
    Column("raw", Json),
    required("role", Key),
    required("origin", Key),
    Column("tool_name", Json),
    Column("file_bytes", BigInteger),
    partial_index("toolq_messages_instructing", "conversation_key", "position", where=INSTRUCTS),
)

# `number` counts within the conversation. `position` is that of the input's first message: in the history
# once it has `joined`, and among the job's unread messages before. The prompt's bounds count from there.
inputs = Table(
    "toolq_inputs",
    metadata,
    Column("job_id", Key, primary_key=True),
    Column("number", Integer, primary_key=True),
    required("conversation_key", Key),
    required("kind", Key),
    required("size", Integer),
    required("joined", Boolean),
    required("position", Integer),
    required("message_count", Integer),
    required("prompt_start", Integer),
    required("prompt_end", Integer),
    Column("idempotency_key", Key),
    Column("request_hash", Text),
    required("created_at", Double),
    Index("toolq_inputs_by_conversation", "conversation_key", "number"),
    partial_index(
        "toolq_inputs_idempotent", "idempotency_key", where="idempotency_key IS NOT NULL", unique=True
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
