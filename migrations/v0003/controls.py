"""Adds the tables of caps and pauses, and what a deploy must remember of earlier tools."""

import sqlalchemy as sa

from toolq.migrations.v0003 import changes
from toolq.migrations.v0003.changes import KEY


def expand() -> None:
    changes.create_table(
        "toolq_cap_sums",
        sa.Column("key", KEY, primary_key=True),
        sa.Column("amount", sa.Text(), nullable=False),
    )
    changes.create_table(
        "toolq_cap_shares",
        sa.Column("key", KEY, primary_key=True),
        sa.Column("call_id", KEY, primary_key=True),
        sa.Column("amount", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double()),
    )
    has_ended = "expires_at IS NOT NULL"
    changes.create_index("toolq_cap_shares_by_sum", "toolq_cap_shares", "key", "expires_at", where=has_ended)
    changes.create_index("toolq_cap_shares_expiring", "toolq_cap_shares", "expires_at", where=has_ended)
    changes.create_table(
        "toolq_pauses",
        sa.Column("tool", KEY, primary_key=True),
        sa.Column("tenant", KEY, primary_key=True),
        sa.Column("resumed_at", sa.Double()),
    )
    changes.create_table(
        "toolq_pause_patterns",
        sa.Column("pattern", KEY, primary_key=True),
        sa.Column("tenant", KEY, primary_key=True),
        sa.Column("paused_at", sa.Double(), nullable=False),
    )
    changes.create_table(
        "toolq_predecessors",
        sa.Column("tool", KEY, primary_key=True),
        sa.Column("name", KEY, primary_key=True),
        sa.Column("digest", KEY, primary_key=True),
        sa.Column("together_since", sa.Double()),
        sa.Column("loss", sa.Text()),
    )
    changes.add_columns("toolq_tools", sa.Column("removed_at", sa.Double()))


def contract() -> None:
    """These tables replace nothing."""
