"""Schedules, and the submissions that applications commit in their own transactions."""

from sqlalchemy import Boolean, Column, Double, Table, Text, text

from toolq.database.sql import Json
from toolq.store.engine.tables.columns import Key, metadata, partial_index, required

# `jobs/schedules.py` says what its columns mean.
schedules = Table(
    "toolq_schedules",
    metadata,
    Column("id", Key, primary_key=True),
    required("tenant", Key),
    required("name", Key),
    Column("cron", Text),
    Column("every", Double),
    required("timezone", Text),
    required("starts_at", Double),
    required("paused", Boolean),
    Column("next_at", Double),
    Column("writer", Key),
    Column("last_job_id", Key),
    Column("last_firing", Json),
    required("created_at", Double),
    required("updated_at", Double),
    required("job", Json),
    partial_index("toolq_schedules_due", "next_at", "id", where="next_at IS NOT NULL"),
    partial_index(
        "toolq_schedules_due_by_tenant", text("(tenant || '')"), "next_at", "id", where="next_at IS NOT NULL"
    ),
    partial_index("toolq_schedules_by_writer", "writer", where="writer IS NOT NULL"),
)

# `toolq/client/transactions.py` writes it, so a column may be added but never changed.
submissions = Table(
    "toolq_submissions",
    metadata,
    Column("id", Key, primary_key=True),
    Column("key_digest", Key),
    Column("conversation_id", Json),
    Column("user", Json),
    Column("idempotency_key", Json),
    Column("traceparent", Json),
    Column("due_at", Double),
    Column("same_as", Key),
    Column("body", Text),
    partial_index("toolq_submissions_due", "due_at", "id", where="due_at IS NOT NULL"),
    partial_index(
        "toolq_submissions_due_by_key", text("(key_digest || '')"), "due_at", "id", where="due_at IS NOT NULL"
    ),
    partial_index("toolq_submissions_same", "same_as", where="same_as IS NOT NULL"),
)
