"""The schema. Times are seconds since 1970 on the database's clock.

`rows.py` says what the columns of conversations, jobs and calls mean. There are no foreign keys: each
would add a look-up and a row lock to every transition, and rows are only deleted a whole job at a time.
"""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TextClause,
    text,
)

from toolq.core.statuses import FINAL, CallStatus, JobStatus
from toolq.core.usage import COUNTS
from toolq.database.sql import Json

REVISION = "0002"
"""The migration that makes these tables."""

metadata = MetaData()

# Ids sort by age, whatever the database's locale.
Key = Text().with_variant(Text(collation="C"), "postgresql")

# SQLite uses a partial index only for a query that repeats its words.
FOLLOWS_HOLDER = "(waits_for = 'duplicate' OR provisional = true)"
CHILD_OUTLIVES_CALL = "child_state IS NOT NULL AND finished_at IS NOT NULL"
# A system or developer message, whose text begins with `{"role":"`.
INSTRUCTS = "substr(message, 10, 6) IN ('system', 'develo')"


def required(name: str, kind: Any, initial: Any = None) -> Column[Any]:
    return Column(name, kind, nullable=False, info={"initial": initial})


def added(name: str, kind: Any, initial: bool | int) -> Column[Any]:
    """A column with a default in the database, for the rows of processes that do not know it."""
    return Column(
        name, kind, nullable=False, info={"initial": initial}, server_default=text(str(initial).lower())
    )


def partial_index(name: str, *columns: str | TextClause, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, postgresql_where=text(where), sqlite_where=text(where))


def _one_of(column: str, values: Iterable[str]) -> str:
    return f"{column} IN ({', '.join(repr(str(value)) for value in values)})"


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
    added("watched", Boolean, False),
    added("event_count", Integer, 0),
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

responses = Table(
    "toolq_responses",
    metadata,
    Column("job_id", Key, primary_key=True),
    Column("step", Integer, primary_key=True),
    required("created_at", Double),
    required("request", Json),
    Column("input", Json),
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
    required("open_calls", Integer, 0),
    required("awaiting_calls", Integer, 0),
    required("unanswered", Boolean, False),
    required("message_count", Integer, 0),
    required("event_count", Integer, 0),
    required("watched", Boolean, False),
    required("webhooks", Boolean, False),
    required("action_timeout", Double),
    Column("user", Json),
    Column("traceparent", Text),
    Column("error", Json),
    required("created_at", Double),
    Column("retried_at", Double),
    Column("finished_at", Double),
    required("input_tokens", BigInteger, 0),
    required("output_tokens", BigInteger, 0),
    Column("model_error", Json),
    required("turn_start", Integer, 0),
    required("repairs", Integer, 0),
    Column("streaks", Json),
    required("conversation_id", Json),
    required("model", Json),
    Column("spent", Json),
    required("settings", Json),
    required("metadata", Json),
    required("preview", Json),
    Column("input", Json),
    Column("output", Json),
    Column("parsed", Json),
    required("truncated", Boolean, False),
    Column("idempotency_key", Key),
    Column("request_hash", Text),
    added("paused_calls", Integer, 0),
    added("claim_failures", Integer, 0),
    added("detached_calls", Integer, 0),
    Column("follows", Key),
    Column("driver", Key),
    Column("replay_of", Key),
    Column("history_hash", Key),
    Column("waiter", Json),
    Column("agent", Key),
    Column("agent_version", Text),
    Column("parent_call_id", Key),
    Column("root_job_id", Key),
    added("has_news", Boolean, False),
    added("cached_tokens", BigInteger, 0),
    added("reasoning_tokens", BigInteger, 0),
    added("priced_tokens", BigInteger, 0),
    added("nanodollars", BigInteger, 0),
    Column("paid_models", Json),
    Column("extra_payments", Json),
    Column("tried_models", Json),
    added("unread", Integer, 0),
    added("numbered_events", Integer, 0),
    added("in_feed", Boolean, False),
    CheckConstraint(_one_of("status", JobStatus), name="toolq_jobs_status"),
    CheckConstraint(f"({_one_of('status', FINAL)}) = (finished_at IS NOT NULL)", name="toolq_jobs_end"),
    Index("toolq_jobs_by_tenant", "tenant", "id"),
    Index("toolq_jobs_by_status", "status", "tenant", "id"),
    Index("toolq_jobs_by_conversation", "conversation_key", "turn"),
    # On `unindexed(tenant)`, so that a claim cannot be planned on the index of all of a tenant's jobs.
    partial_index("toolq_jobs_ready", text("(tenant || '')"), "id", where="ready_at IS NOT NULL"),
    # A whole id can be longer than an index entry may be.
    partial_index(
        "toolq_jobs_by_user",
        text("(tenant || '')"),
        text('substr("user", 1, 200)'),
        "id",
        where='"user" IS NOT NULL',
    ),
    partial_index("toolq_jobs_by_history", "history_hash", "created_at", where="history_hash IS NOT NULL"),
    partial_index("toolq_jobs_direct", "open_calls", where="driver IS NOT NULL AND finished_at IS NULL"),
    partial_index("toolq_jobs_by_agent", text("(tenant || '')"), "agent", "id", where="agent IS NOT NULL"),
    partial_index("toolq_jobs_by_root", "root_job_id", where="root_job_id IS NOT NULL"),
    partial_index("toolq_jobs_by_original", "replay_of", "id", where="replay_of IS NOT NULL"),
    partial_index("toolq_jobs_with_news", "parent_call_id", where="has_news = true"),
    partial_index("toolq_jobs_in_feed", text("(conversation_key || '')"), "turn", where="in_feed = true"),
    partial_index("toolq_jobs_claimed", "owner", where="owner IS NOT NULL"),
    partial_index("toolq_jobs_by_deadline", "deadline", where="deadline IS NOT NULL"),
    partial_index(
        "toolq_jobs_idempotent", "idempotency_key", where="idempotency_key IS NOT NULL", unique=True
    ),
)

calls = Table(
    "toolq_calls",
    metadata,
    Column("id", Key, primary_key=True),
    required("job_id", Key),
    required("tenant", Key),
    required("step", Integer),
    required("position", Integer),
    required("name", Key),
    required("status", Key, "queued"),
    Column("waits_for", Key),
    Column("due_at", Double),
    Column("queue", Key),
    Column("queued_at", Double),
    Column("published_at", Double),
    Column("worker", Key),
    Column("token", Text),
    required("attempts", Json, []),
    Column("options", Json),
    required("signature", Text),
    Column("effect", Key),
    Column("duplicate_of", Key),
    Column("decision", Json),
    required("answered", Boolean, False),
    required("resolvable", Boolean, False),
    Column("error", Json),
    required("created_at", Double),
    Column("finished_at", Double),
    required("cached", Boolean, False),
    required("model_call_id", Json),
    required("arguments", Json),
    Column("raw_arguments", Json),
    Column("resolution", Json),
    Column("result", Json),
    Column("answer", Json),
    Column("route", Key),
    added("paused", Boolean, False),
    added("provisional", Boolean, False),
    added("checked", Boolean, False),
    added("check_failures", Integer, 0),
    Column("approval_reason", Json),
    Column("former_effects", Json),
    Column("late_result", Json),
    Column("detach_at", Double),
    added("detached", Boolean, False),
    Column("unreported_in", Key),
    Column("followed_by", Key),
    Column("report", Json),
    Column("callback", Json),
    Column("progress", Json),
    Column("child_job_id", Key),
    Column("child_state", Key),
    Column("child_usage", Json),
    CheckConstraint(_one_of("status", CallStatus), name="toolq_calls_status"),
    CheckConstraint(f"({_one_of('status', FINAL)}) = (finished_at IS NOT NULL)", name="toolq_calls_end"),
    CheckConstraint("(status = 'queued') = (waits_for IS NOT NULL)", name="toolq_calls_waiting"),
    Index("toolq_calls_by_job", "job_id", "step", "position"),
    Index("toolq_calls_by_tenant", "tenant", "id"),
    Index("toolq_calls_by_name", "tenant", "name", "job_id"),
    Index("toolq_calls_by_status", "status", "tenant", "id"),
    partial_index("toolq_calls_waiting_for", "waits_for", "name", "id", where="waits_for IS NOT NULL"),
    partial_index("toolq_calls_running", "worker", where="worker IS NOT NULL"),
    partial_index("toolq_calls_due", "due_at", where="due_at IS NOT NULL"),
    partial_index("toolq_calls_resolvable", "tenant", "id", where="resolvable = true"),
    partial_index("toolq_calls_detaching", "detach_at", where="detach_at IS NOT NULL"),
    partial_index("toolq_calls_unreported", "unreported_in", where="unreported_in IS NOT NULL"),
    partial_index("toolq_calls_leaving_child", "id", where=CHILD_OUTLIVES_CALL),
    partial_index("toolq_calls_following", "duplicate_of", "id", where=FOLLOWS_HOLDER),
    partial_index("toolq_calls_limited", "name", text("(tenant || '')"), "id", where="waits_for = 'limit'"),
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

# An entry points at the call that has the result, so a deleted result is gone from the cache too.
cache = Table(
    "toolq_cache",
    metadata,
    Column("key", Key, primary_key=True),
    required("call_id", Key),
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

processes = Table(
    "toolq_processes",
    metadata,
    Column("id", Key, primary_key=True),
    required("role", Text),
    # The digest of each tool's definition that a worker serves, by name.
    required("tools", Json),
    required("lease", Double),
    required("seen_at", Double),
    # Since when its heartbeats have come with no gap, which shows that the database was there too.
    required("steady_since", Double),
    # The schema that its code was written for. Those of 0001 do not say.
    Column("revision", Text),
    Column("broker", Text),
    Column("agents", Json),
)

tools = Table(
    "toolq_tools",
    metadata,
    Column("name", Key, primary_key=True),
    Column("digest", Key, primary_key=True),
    required("description", Json),
    required("parameters", Json),
    required("options", Json),
    required("first_seen_at", Double),
    required("last_seen_at", Double),
)

agents = Table(
    "toolq_agents",
    metadata,
    Column("name", Key, primary_key=True),
    Column("digest", Key, primary_key=True),
    required("definition", Json),
    required("published_at", Double),
)

# One row holds all that a transition measured, until it is added to the tables below.
facts = Table(
    "toolq_facts",
    metadata,
    Column("id", Key, primary_key=True),
    required("at", Double),
    required("items", Json),
)

totals = Table(
    "toolq_totals",
    metadata,
    Column("metric", Key, primary_key=True),
    Column("tool", Key, primary_key=True),
    Column("label", Key, primary_key=True),
    required("value", Double),
)

# A tenant's usage on one day, for one user, agent or model, or in all. `key` is a short form of `name`.
usage = Table(
    "toolq_usage",
    metadata,
    Column("tenant", Key, primary_key=True),
    Column("group_by", Key, primary_key=True),
    # The day comes first, so that a query reads only the days that it sums.
    Column("day", Key, primary_key=True),
    Column("key", Key, primary_key=True),
    Column("name", Json),
    *(required(name, BigInteger) for name in ("jobs", *COUNTS)),
)

tool_minutes = Table(
    "toolq_tool_minutes",
    metadata,
    Column("tenant", Key, primary_key=True),
    Column("at", Double, primary_key=True),
    Column("tool", Key, primary_key=True),
    required("attempts", Integer),
    required("errors", Integer),
    required("seconds", Double),
    required("longest", Double),
    Index("toolq_tool_minutes_by_age", "at"),
)

# It has one row.
access = Table(
    "toolq_access",
    metadata,
    Column("token_secret", Key, primary_key=True),
    required("version", Integer),
)

keys = Table(
    "toolq_keys",
    metadata,
    Column("digest", Key, primary_key=True),
    required("name", Key),
    required("tenant", Key),
    required("scopes", Json),
    required("created_at", Double),
    Column("revoked_at", Double),
)

tenants = Table(
    "toolq_tenants",
    metadata,
    Column("name", Key, primary_key=True),
    Column("tools", Json),
    Column("monthly_budget", BigInteger),
)
