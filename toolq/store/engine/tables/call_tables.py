"""Calls, and what their gates keep: holds, caps, pauses, the cache and limits."""

from sqlalchemy import (
    CheckConstraint,
    Column,
    Double,
    Index,
    Integer,
    Table,
    Text,
    exists,
    text,
)

from toolq.core.statuses import FINAL, CallStatus
from toolq.database.sql import Json
from toolq.store.engine.tables.columns import Key, metadata, one_of, partial_index, required

# SQLite uses a partial index only for a query that repeats its words.
FOLLOWS_HOLDER = "waits_for IN ('duplicate', 'paused_duplicate', 'holders_approval', 'holders_settlement')"
RESOLVABLE = "waits_for = 'settlement'"
BEING_VERIFIED = "waits_for IN ('to_verify', 'verifying', 'to_verify_again')"
OUTCOME_MAY_BE_UNKNOWN = f"({RESOLVABLE} OR {BEING_VERIFIED} OR (answer IS NOT NULL AND finished_at IS NULL))"
AWAITS_APPROVAL = "status = 'awaiting_approval'"
CHILD_OUTLIVES_CALL = "waits_for = 'agents_end'"

# A value has a column if a query searches by it, or if it may be large. The others are in `details`.
calls = Table(
    "toolq_calls",
    metadata,
    Column("id", Key, primary_key=True),
    required("job_id", Key),
    required("tenant", Key),
    required("step", Integer),
    required("position", Integer),
    required("model_call_id", Json),
    required("name", Key),
    required("route", Key),
    required("signature", Text),
    Column("options", Json),
    required("status", Key, "queued"),
    Column("waits_for", Key),
    Column("due_at", Double),
    Column("queue", Key),
    Column("queued_at", Double),
    Column("published_at", Double),
    Column("worker", Key),
    required("attempts", Json, []),
    Column("decision", Json),
    Column("duplicate_of", Key),
    Column("child_job_id", Key),
    Column("detach_at", Double),
    Column("unreported_in", Key),
    Column("details", Json),
    required("created_at", Double),
    Column("finished_at", Double),
    required("arguments", Json),
    Column("raw_arguments", Json),
    Column("result", Json),
    Column("late_result", Json),
    Column("error", Json),
    Column("answer", Json),
    CheckConstraint(one_of("status", CallStatus), name="toolq_calls_status"),
    CheckConstraint(f"({one_of('status', FINAL)}) = (finished_at IS NOT NULL)", name="toolq_calls_end"),
    Index("toolq_calls_by_job", "job_id", "step", "position"),
    Index("toolq_calls_by_tenant", "tenant", "id"),
    Index("toolq_calls_by_name", "tenant", "name", "job_id"),
    Index("toolq_calls_by_status", "status", "tenant", "id"),
    partial_index("toolq_calls_waiting_for", "waits_for", "name", "id", where="waits_for IS NOT NULL"),
    partial_index("toolq_calls_running", "worker", where="worker IS NOT NULL"),
    partial_index("toolq_calls_to_remind", "published_at", where=AWAITS_APPROVAL),
    partial_index("toolq_calls_due", "due_at", where="due_at IS NOT NULL"),
    partial_index("toolq_calls_resolvable", "tenant", "id", where=RESOLVABLE),
    partial_index("toolq_calls_unknown", "signature", where=OUTCOME_MAY_BE_UNKNOWN),
    partial_index("toolq_calls_detaching", "detach_at", where="detach_at IS NOT NULL"),
    partial_index("toolq_calls_unreported", "unreported_in", where="unreported_in IS NOT NULL"),
    partial_index(
        "toolq_calls_to_report", "job_id", where="unreported_in IS NOT NULL AND finished_at IS NOT NULL"
    ),
    partial_index("toolq_calls_leaving_child", "id", where=CHILD_OUTLIVES_CALL),
    partial_index("toolq_calls_following", "duplicate_of", "id", where=FOLLOWS_HOLDER),
    partial_index("toolq_calls_limited", "name", text("(tenant || '')"), "id", where="waits_for = 'limit'"),
)

# Hashes only, so that a hold may outlive the deletion of everything else.
effects = Table(
    "toolq_effects",
    metadata,
    Column("key", Key, primary_key=True),
    required("call_id", Key),
    required("fingerprint", Text),
    Column("expires_at", Double),
    partial_index("toolq_effects_expiring", "expires_at", where="expires_at IS NOT NULL"),
)

# Amounts are decimals in text, which both databases keep exactly. Like holds, these outlive their calls.
cap_sums = Table("toolq_cap_sums", metadata, Column("key", Key, primary_key=True), required("amount", Text))

cap_shares = Table(
    "toolq_cap_shares",
    metadata,
    Column("key", Key, primary_key=True),
    Column("call_id", Key, primary_key=True),
    required("amount", Text),
    Column("expires_at", Double),
    partial_index("toolq_cap_shares_by_sum", "key", "expires_at", where="expires_at IS NOT NULL"),
    partial_index("toolq_cap_shares_expiring", "expires_at", where="expires_at IS NOT NULL"),
)

pauses = Table(
    "toolq_pauses",
    metadata,
    Column("tool", Key, primary_key=True),
    Column("tenant", Key, primary_key=True),
    Column("resumed_at", Double),
)
pause_patterns = Table(
    "toolq_pause_patterns",
    metadata,
    Column("pattern", Key, primary_key=True),
    Column("tenant", Key, primary_key=True),
    required("paused_at", Double),
)
ALL_TENANTS = ""
BY_DEPLOY = "a deploy"
"""Stands for the tenant in the pause that a deploy has caused. No tenant's name has a space."""
IS_PAUSED = exists().where(
    pauses.c.tool == calls.c.name,
    pauses.c.tenant.in_([calls.c.tenant, ALL_TENANTS, BY_DEPLOY]),
    pauses.c.resumed_at.is_(None),
)

# An entry points at the call that has the result, so a deleted result is gone from the cache too.
cache = Table(
    "toolq_cache",
    metadata,
    Column("key", Key, primary_key=True),
    required("call_id", Key),
    required("scope", Key),
    required("valid_at", Double),
    required("expires_at", Double),
    Index("toolq_cache_expiring", "expires_at"),
)

# The row of a limited tool is the lock under which its running calls and recent starts are counted.
limits = Table("toolq_limits", metadata, Column("name", Key, primary_key=True), Column("last_tenant", Key))

starts = Table(
    "toolq_starts",
    metadata,
    Column("id", Key, primary_key=True),
    required("name", Key),
    required("expires_at", Double),
    Index("toolq_starts_by_tool", "name", "expires_at"),
)
