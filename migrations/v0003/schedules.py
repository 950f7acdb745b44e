"""Jobs that wait for a time, schedules, and submissions from applications' transactions."""

import sqlalchemy as sa
from alembic import op

from toolq.migrations.v0003.changes import KEY, add_columns, commit, create_index, create_table

_TENANT = sa.text("(tenant || '')")


def expand() -> None:
    add_columns("toolq_jobs", sa.Column("run_at", sa.Double()), sa.Column("schedule", KEY))
    waiting = "turn = 0 AND finished_at IS NULL"
    create_index("toolq_jobs_due", "toolq_jobs", "run_at", "id", where=waiting)
    create_index("toolq_jobs_due_by_tenant", "toolq_jobs", _TENANT, "run_at", "id", where=waiting)
    create_index("toolq_jobs_queued", "toolq_jobs", _TENANT, where="status = 'queued' AND turn > 0")
    create_index(
        "toolq_jobs_by_schedule", "toolq_jobs", _TENANT, "schedule", "id", where="schedule IS NOT NULL"
    )
    ended = "unreported_in IS NOT NULL AND finished_at IS NOT NULL"
    create_index("toolq_calls_to_report", "toolq_calls", "job_id", where=ended)

    create_table(
        "toolq_schedules",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("tenant", KEY, nullable=False),
        sa.Column("name", KEY, nullable=False),
        sa.Column("cron", sa.Text()),
        sa.Column("every", sa.Double()),
        sa.Column("timezone", sa.Text(), nullable=False),
        sa.Column("starts_at", sa.Double(), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("next_at", sa.Double()),
        sa.Column("writer", KEY),
        sa.Column("last_job_id", KEY),
        sa.Column("last_firing", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
    )
    active = "next_at IS NOT NULL"
    create_index("toolq_schedules_due", "toolq_schedules", "next_at", "id", where=active)
    create_index("toolq_schedules_due_by_tenant", "toolq_schedules", _TENANT, "next_at", "id", where=active)
    create_index("toolq_schedules_by_writer", "toolq_schedules", "writer", where="writer IS NOT NULL")

    # Applications write here as soon as it exists, so a migration that is run again must keep its rows.
    op.create_table(
        "toolq_submissions",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("key_digest", KEY),
        sa.Column("conversation_id", sa.Text()),
        sa.Column("user", sa.Text()),
        sa.Column("idempotency_key", sa.Text()),
        sa.Column("traceparent", sa.Text()),
        sa.Column("due_at", sa.Double()),
        sa.Column("same_as", KEY),
        sa.Column("body", sa.Text()),
        if_not_exists=True,
    )
    pending, key = "due_at IS NOT NULL", sa.text("(key_digest || '')")
    create_index("toolq_submissions_due", "toolq_submissions", "due_at", "id", where=pending)
    create_index("toolq_submissions_due_by_key", "toolq_submissions", key, "due_at", "id", where=pending)
    create_index("toolq_submissions_same", "toolq_submissions", "same_as", where="same_as IS NOT NULL")
    commit()


def contract() -> None:
    """This part only adds."""
