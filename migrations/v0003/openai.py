"""What only the OpenAI endpoints need leaves the jobs, for a table of its own."""

import sqlalchemy as sa
from alembic import op

from toolq.migrations.v0003 import changes
from toolq.migrations.v0003.changes import KEY

_TABLE = "toolq_openai_requests"
# A request that said `store: false` is the only one whose input was not kept. Jobs that have ended stay.
_UNSTORED = """(finished_at IS NULL AND EXISTS (
    SELECT 1 FROM toolq_responses WHERE job_id = toolq_jobs.id AND toolq_responses.input IS NULL
))"""
_LEGACY = """settings LIKE '%"protocol":"functions"%'"""
_FILL = f"""
INSERT INTO {_TABLE} (job_id, step, event, created_at, history_hash, unstored, idempotency_key, prune_in)
SELECT id, 0, 0, created_at, CASE WHEN {_LEGACY} THEN history_hash END, {_UNSTORED},
    CASE WHEN {_UNSTORED} THEN idempotency_key END, CASE WHEN {_UNSTORED} THEN conversation_key END
FROM toolq_jobs
WHERE id > :after AND id <= :last AND history_hash IS NOT NULL AND ({_LEGACY} OR {_UNSTORED})
"""


def expand() -> None:
    changes.create_table(
        _TABLE,
        sa.Column("job_id", KEY, primary_key=True),
        sa.Column("step", sa.Integer(), primary_key=True),
        sa.Column("event", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("fingerprint", KEY),
        sa.Column("retry", sa.Integer()),
        sa.Column("waiter", KEY),
        sa.Column("history_hash", KEY),
        sa.Column("unstored", sa.Boolean(), nullable=False),
        sa.Column("idempotency_key", KEY),
        sa.Column("prune_in", KEY),
    )
    for bounds in changes.batches("toolq_jobs"):
        changes.run(_FILL, **bounds)
    for name, columns, where in (
        ("equal", ("fingerprint", "created_at"), "fingerprint IS NOT NULL"),
        ("by_history", ("history_hash", "created_at"), "history_hash IS NOT NULL"),
        ("by_key", ("idempotency_key",), "idempotency_key IS NOT NULL"),
        ("to_prune", ("job_id",), "prune_in IS NOT NULL"),
        ("pruned", ("created_at",), "unstored = true AND prune_in IS NULL"),
    ):
        changes.create_index(f"{_TABLE}_{name}", _TABLE, *columns, where=where)


def contract() -> None:
    op.drop_index("toolq_jobs_by_history", "toolq_jobs")
    changes.drop_columns("toolq_jobs", "history_hash", "waiter")
