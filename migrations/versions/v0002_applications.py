"""It only adds, so processes of schema 0001 go on working while they are replaced."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def flag(name: str) -> sa.Column[Any]:
    return sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.text("false"))


def counter(name: str) -> sa.Column[Any]:
    return sa.Column(name, sa.Integer(), nullable=False, server_default=sa.text("0"))


def add(table: str, *columns: sa.Column[Any]) -> None:
    for column in columns:
        op.add_column(table, column)


def partial_index(name: str, table: str, *columns: str | sa.TextClause, where: str) -> None:
    op.create_index(name, table, columns, postgresql_where=sa.text(where), sqlite_where=sa.text(where))


def upgrade() -> None:
    add("toolq_jobs", counter("paused_calls"), counter("claim_failures"))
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
    )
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
        "toolq_calls_limited",
        "toolq_calls",
        "name",
        sa.text("(tenant || '')"),
        "id",
        where="waits_for = 'limit'",
    )
