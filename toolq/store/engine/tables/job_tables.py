"""Jobs, their steps and events, and the webhooks that tell of those."""

from sqlalchemy import (
    Boolean,
    CheckConstraint,
    Column,
    Double,
    Index,
    Integer,
    Table,
    Text,
    text,
)

from toolq.core.statuses import FINAL, JobStatus
from toolq.database.sql import Json
from toolq.store.engine.tables.columns import Key, metadata, one_of, partial_index, required

DIRECT_AND_ANSWERED = "kind = 'direct' AND finished_at IS NULL AND waits_for IS NULL"
WAITS_FOR_ITS_TIME = "turn = 0 AND finished_at IS NULL"
QUEUED_IN_TURN = "status = 'queued' AND turn > 0"

jobs = Table(
    "toolq_jobs",
    metadata,
    Column("id", Key, primary_key=True),
    required("tenant", Key),
    required("conversation_key", Key),
    required("turn", Integer),
    required("status", Key, "queued"),
    Column("blocked_by", Key),
    Column("ready_at", Double),
    Column("owner", Key),
    required("claim", Integer, 0),
    Column("claimed_at", Double),
    required("model_failures", Integer, 0),
    Column("deadline", Double),
    Column("time_left", Double),
    required("steps", Integer, 0),
    required("call_count", Integer, 0),
    Column("waits_for", Json),
    required("unanswered", Boolean, False),
    required("message_count", Integer, 0),
    required("event_count", Integer, 0),
    required("watched", Boolean, False),
    required("action_timeout", Double),
    Column("user", Json),
    Column("submitted_with", Json),
    Column("error", Json),
    required("created_at", Double),
    Column("retried_at", Double),
    Column("finished_at", Double),
    required("usage_counts", Json, []),
    required("turn_start", Integer, 0),
    required("repairs", Integer, 0),
    Column("streaks", Json),
    required("conversation_id", Json),
    required("model", Json),
    Column("spent", Json),
    required("settings", Json),
    required("metadata", Json),
    required("preview", Json),
    Column("output", Json),
    Column("parsed", Json),
    required("truncated", Boolean, False),
    required("detached_calls", Integer, 0),
    required("kind", Key, "request"),
    Column("cause_id", Key),
    Column("agent", Key),
    Column("agent_version", Text),
    Column("root_job_id", Key),
    required("has_news", Boolean, False),
    required("unread", Integer, 0),
    required("numbered_events", Integer, 0),
    required("in_feed", Boolean, False),
    Column("run_at", Double),
    Column("schedule", Key),
    CheckConstraint(one_of("status", JobStatus), name="toolq_jobs_status"),
    CheckConstraint(f"({one_of('status', FINAL)}) = (finished_at IS NOT NULL)", name="toolq_jobs_end"),
    Index("toolq_jobs_by_tenant", "tenant", "id"),
    Index("toolq_jobs_by_status", "status", "tenant", "id"),
    Index("toolq_jobs_by_conversation", "conversation_key", "turn"),
    # On `unindexed(tenant)`, so that a claim cannot be planned on the index of all of a tenant's jobs.
    # With `ready_at`, a claim passes over dead entries without reading their rows.
    partial_index("toolq_jobs_ready", text("(tenant || '')"), "id", "ready_at", where="ready_at IS NOT NULL"),
    # A whole id can be longer than an index entry may be.
    partial_index(
        "toolq_jobs_by_user",
        text("(tenant || '')"),
        text('substr("user", 1, 200)'),
        "id",
        where='"user" IS NOT NULL',
    ),
    partial_index(
        "toolq_jobs_open_by_user",
        text("""(substr("user", 1, 200) || '')"""),
        where='"user" IS NOT NULL AND finished_at IS NULL',
    ),
    partial_index("toolq_jobs_direct", "id", where=DIRECT_AND_ANSWERED),
    partial_index("toolq_jobs_by_agent", text("(tenant || '')"), "agent", "id", where="agent IS NOT NULL"),
    partial_index(
        "toolq_jobs_by_version",
        text("(tenant || '')"),
        "agent_version",
        "id",
        where="agent_version IS NOT NULL",
    ),
    partial_index("toolq_jobs_by_root", "root_job_id", where="root_job_id IS NOT NULL"),
    partial_index("toolq_jobs_by_original", "cause_id", "id", where="kind = 'replay'"),
    partial_index("toolq_jobs_with_news", "cause_id", where="has_news = true"),
    partial_index("toolq_jobs_in_feed", text("(conversation_key || '')"), "turn", where="in_feed = true"),
    partial_index("toolq_jobs_claimed", "owner", where="owner IS NOT NULL"),
    partial_index("toolq_jobs_due", "run_at", "id", where=WAITS_FOR_ITS_TIME),
    partial_index(
        "toolq_jobs_due_by_tenant", text("(tenant || '')"), "run_at", "id", where=WAITS_FOR_ITS_TIME
    ),
    partial_index("toolq_jobs_queued", text("(tenant || '')"), where=QUEUED_IN_TURN),
    partial_index(
        "toolq_jobs_by_schedule", text("(tenant || '')"), "schedule", "id", where="schedule IS NOT NULL"
    ),
    partial_index("toolq_jobs_by_deadline", "deadline", where="deadline IS NOT NULL"),
)

# `jobs/step_log.py` says what its columns mean.
steps = Table(
    "toolq_steps",
    metadata,
    Column("job_id", Key, primary_key=True),
    Column("claim", Integer, primary_key=True),
    Column("summary", Integer, primary_key=True),
    required("number", Integer),
    Column("model", Json),
    required("started_at", Double),
    required("finished_at", Double),
    Column("position", Integer),
    Column("usage_counts", Json),
    Column("error", Json),
    Column("retry_at", Double),
    Column("may_recover", Boolean),
)

# One row holds all of a transition's events for a job. `last` is the number of its last one.
events = Table(
    "toolq_events",
    metadata,
    Column("job_id", Key, primary_key=True),
    Column("last", Integer, primary_key=True),
    required("at", Double),
    required("items", Json),
    Column("conversation_key", Key),
    Column("last_in_conversation", Integer),
    partial_index(
        "toolq_events_by_conversation",
        "conversation_key",
        "last_in_conversation",
        where="conversation_key IS NOT NULL",
    ),
)

webhooks = Table(
    "toolq_webhooks",
    metadata,
    Column("id", Key, primary_key=True),
    required("job_id", Key),
    required("event", Json),
    required("created_at", Double),
    required("due_at", Double),
    required("tries", Integer),
    Column("without_results", Boolean),
    Index("toolq_webhooks_due", "due_at"),
    Index("toolq_webhooks_by_job", "job_id"),
)
