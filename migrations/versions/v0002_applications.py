"""It only adds, so processes of schema 0001 go on working while they are replaced.

On PostgreSQL each change is committed alone, so that no table stays locked while another is changed or an
index is built. So each must be safe to repeat, in case the migration is interrupted.
"""

import logging
import secrets
import time
from typing import Any

import psycopg
import sqlalchemy as sa
from alembic import op
from psycopg.sql import SQL, Identifier

revision = "0002"
down_revision = "0001"

log = logging.getLogger("toolq.store")

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def flag(name: str) -> sa.Column[Any]:
    return sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.text("false"))


def counter(name: str, kind: type[sa.Integer] = sa.Integer) -> sa.Column[Any]:
    return sa.Column(name, kind(), nullable=False, server_default=sa.text("0"))


def postgres() -> psycopg.Connection[Any] | None:
    driver = op.get_bind().connection.dbapi_connection
    return driver if isinstance(driver, psycopg.Connection) else None


def add(table: str, *columns: sa.Column[Any]) -> None:
    if not (driver := postgres()):
        for column in columns:
            op.add_column(table, column)
        return
    while True:
        try:
            with driver.transaction():
                # This lock stops no traffic, and waiting for it makes an autovacuum give way.
                driver.execute(SQL("LOCK TABLE {} IN SHARE UPDATE EXCLUSIVE MODE").format(Identifier(table)))
                # All of the table's traffic waits behind a request for this one.
                driver.execute("SET LOCAL lock_timeout = '200ms'")
                driver.execute(SQL("LOCK TABLE {}").format(Identifier(table)))
                for column in columns:
                    op.add_column(table, column, if_not_exists=True)
            return
        except psycopg.errors.LockNotAvailable:
            log.warning("Waiting for a transaction that holds %s, such as a backup.", table)
            time.sleep(1)


def partial_index(name: str, table: str, *columns: str | sa.TextClause, where: str) -> None:
    # An interrupted build leaves an index that is not valid.
    op.drop_index(name, if_exists=True, postgresql_concurrently=True)
    condition = sa.text(where)
    op.create_index(
        name, table, columns, postgresql_where=condition, sqlite_where=condition, postgresql_concurrently=True
    )


def add_access() -> None:
    op.create_table(
        "toolq_access",
        sa.Column("token_secret", KEY, primary_key=True),
        sa.Column("version", sa.Integer(), nullable=False),
        if_not_exists=True,
    )
    first_row = "INSERT INTO toolq_access SELECT :secret, 0 WHERE NOT EXISTS (SELECT 1 FROM toolq_access)"
    op.execute(sa.text(first_row).bindparams(secret=secrets.token_hex(32)))
    op.create_table(
        "toolq_keys",
        sa.Column("digest", KEY, primary_key=True),
        sa.Column("name", KEY, nullable=False),
        sa.Column("tenant", KEY, nullable=False),
        sa.Column("scopes", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("revoked_at", sa.Double()),
        if_not_exists=True,
    )
    op.create_table(
        "toolq_tenants",
        sa.Column("name", KEY, primary_key=True),
        sa.Column("tools", sa.Text()),
        sa.Column("monthly_budget", sa.BigInteger()),
        if_not_exists=True,
    )


def upgrade() -> None:
    if driver := postgres():
        driver.commit()
        driver.autocommit = True
    add("toolq_jobs", counter("paused_calls"), counter("claim_failures"))
    add("toolq_jobs", counter("detached_calls"), sa.Column("follows", KEY), sa.Column("driver", KEY))
    add("toolq_jobs", sa.Column("history_hash", KEY), sa.Column("waiter", sa.Text()))
    add(
        "toolq_calls",
        sa.Column("route", KEY),
        flag("paused"),
        flag("provisional"),
        flag("checked"),
        counter("check_failures"),
        sa.Column("approval_reason", sa.Text()),
        sa.Column("former_effects", sa.Text()),
        sa.Column("late_result", sa.Text()),
        sa.Column("detach_at", sa.Double()),
        flag("detached"),
        sa.Column("unreported_in", KEY),
        sa.Column("followed_by", KEY),
        sa.Column("report", sa.Text()),
        sa.Column("callback", sa.Text()),
        sa.Column("progress", sa.Text()),
    )
    add("toolq_jobs", counter("unread"), counter("numbered_events"), flag("in_feed"))
    in_feed = sa.text("(conversation_key || '')"), "turn"
    partial_index("toolq_jobs_in_feed", "toolq_jobs", *in_feed, where="in_feed = true")
    add("toolq_conversations", sa.Column("owner", KEY), sa.Column("forked_at", sa.Double()))
    add("toolq_conversations", flag("watched"), counter("event_count"))
    partial_index("toolq_conversations_forked", "toolq_conversations", "key", where="forked_at IS NOT NULL")
    add("toolq_events", sa.Column("conversation_key", KEY), sa.Column("last_in_conversation", sa.Integer()))
    partial_index(
        "toolq_events_by_conversation",
        "toolq_events",
        "conversation_key",
        "last_in_conversation",
        where="conversation_key IS NOT NULL",
    )
    op.create_table(
        "toolq_inbox",
        sa.Column("job_id", KEY, primary_key=True),
        sa.Column("event", sa.Integer(), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("message", sa.Text()),
        sa.Column("idempotency_key", KEY),
        sa.Column("request_hash", sa.Text()),
        if_not_exists=True,
    )
    has_key = sa.text("idempotency_key IS NOT NULL")
    op.create_index(
        "toolq_inbox_idempotent",
        "toolq_inbox",
        ["idempotency_key"],
        unique=True,
        postgresql_where=has_key,
        sqlite_where=has_key,
        if_not_exists=True,
    )
    op.create_table(
        "toolq_responses",
        sa.Column("job_id", KEY, primary_key=True),
        sa.Column("step", sa.Integer(), primary_key=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("request", sa.Text(), nullable=False),
        sa.Column("input", sa.Text()),
        if_not_exists=True,
    )
    op.create_table(
        "toolq_writers",
        sa.Column("conversation_key", KEY, primary_key=True),
        sa.Column("writer", KEY, primary_key=True),
        if_not_exists=True,
    )
    op.create_index(
        "toolq_writers_by_writer", "toolq_writers", ["writer", "conversation_key"], if_not_exists=True
    )
    op.create_table(
        "toolq_omissions",
        sa.Column("conversation_key", KEY, primary_key=True),
        sa.Column("kind", KEY, primary_key=True),
        sa.Column("budget", sa.Integer(), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("kept", sa.Integer()),
        sa.Column("summary", sa.Text()),
        if_not_exists=True,
    )
    instructs = "substr(message, 10, 6) IN ('system', 'develo')"
    partial_index(
        "toolq_messages_instructing", "toolq_messages", "conversation_key", "position", where=instructs
    )
    counts = ("cached_tokens", "reasoning_tokens", "priced_tokens", "nanodollars")
    add(
        "toolq_jobs",
        *(counter(name, sa.BigInteger) for name in counts),
        *(sa.Column(name, sa.Text()) for name in ("paid_models", "extra_payments", "tried_models")),
    )
    sums = ("jobs", "input_tokens", "output_tokens", *counts)
    op.create_table(
        "toolq_usage",
        *(sa.Column(name, KEY, primary_key=True) for name in ("tenant", "group_by", "day", "key")),
        sa.Column("name", sa.Text()),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in sums),
        if_not_exists=True,
    )
    add_access()
    add("toolq_jobs", sa.Column("replay_of", KEY))
    partial_index("toolq_jobs_by_original", "toolq_jobs", "replay_of", "id", where="replay_of IS NOT NULL")
    add("toolq_limits", sa.Column("last_tenant", KEY))
    add("toolq_processes", sa.Column("revision", sa.Text()), sa.Column("broker", sa.Text()))
    add("toolq_webhooks", sa.Column("without_results", sa.Boolean()))

    # Duplicates that were told of an unknown outcome are to hear of its settlement.
    op.execute(
        "UPDATE toolq_calls SET provisional = true WHERE status = 'failed' AND duplicate_of IS NOT NULL "
        """AND error LIKE '{"code":"outcome_unknown"%'"""
    )
    partial_index(
        "toolq_calls_following",
        "toolq_calls",
        "duplicate_of",
        "id",
        where="(waits_for = 'duplicate' OR provisional = true)",
    )
    partial_index(
        "toolq_jobs_by_history", "toolq_jobs", "history_hash", "created_at", where="history_hash IS NOT NULL"
    )
    partial_index(
        "toolq_calls_limited",
        "toolq_calls",
        "name",
        sa.text("(tenant || '')"),
        "id",
        where="waits_for = 'limit'",
    )
    partial_index("toolq_calls_detaching", "toolq_calls", "detach_at", where="detach_at IS NOT NULL")
    partial_index("toolq_calls_unreported", "toolq_calls", "unreported_in", where="unreported_in IS NOT NULL")
    partial_index(
        "toolq_jobs_direct", "toolq_jobs", "open_calls", where="driver IS NOT NULL AND finished_at IS NULL"
    )
    by_user = sa.text("(tenant || '')"), sa.text('substr("user", 1, 200)'), "id"
    partial_index("toolq_jobs_by_user", "toolq_jobs", *by_user, where='"user" IS NOT NULL')

    add("toolq_processes", sa.Column("agents", sa.Text()))
    op.create_table(
        "toolq_agents",
        sa.Column("name", KEY, primary_key=True),
        sa.Column("digest", KEY, primary_key=True),
        sa.Column("definition", sa.Text(), nullable=False),
        sa.Column("published_at", sa.Double(), nullable=False),
        if_not_exists=True,
    )
    add("toolq_jobs", sa.Column("agent", KEY), sa.Column("agent_version", sa.Text()))
    add("toolq_jobs", sa.Column("parent_call_id", KEY), sa.Column("root_job_id", KEY), flag("has_news"))
    add("toolq_calls", sa.Column("child_job_id", KEY), sa.Column("child_state", KEY))
    add("toolq_calls", sa.Column("child_usage", sa.Text()))
    by_agent = sa.text("(tenant || '')"), "agent", "id"
    partial_index("toolq_jobs_by_agent", "toolq_jobs", *by_agent, where="agent IS NOT NULL")
    partial_index("toolq_jobs_by_root", "toolq_jobs", "root_job_id", where="root_job_id IS NOT NULL")
    partial_index("toolq_jobs_with_news", "toolq_jobs", "parent_call_id", where="has_news = true")
    child_outlives_call = "child_state IS NOT NULL AND finished_at IS NOT NULL"
    partial_index("toolq_calls_leaving_child", "toolq_calls", "id", where=child_outlives_call)
