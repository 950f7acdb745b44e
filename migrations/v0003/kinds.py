"""Gives a job one `kind` and one `cause_id`, in place of a column for each thing that can start it."""

import sqlalchemy as sa

from toolq.migrations.v0003 import changes
from toolq.migrations.v0003.changes import KEY, run

_FILL = """
    UPDATE toolq_jobs SET cause_id = coalesce(replay_of, follows, parent_call_id), kind = CASE
        WHEN driver IS NOT NULL THEN 'direct'
        WHEN replay_of IS NOT NULL THEN 'replay'
        WHEN follows IS NOT NULL THEN 'follow_up'
        ELSE 'child' END
    WHERE id > :after AND id <= :last AND kind = 'request'
        AND coalesce(driver, replay_of, follows, parent_call_id) IS NOT NULL"""
_INDEXES = {
    "toolq_jobs_direct": (["id"], "kind = 'direct' AND finished_at IS NULL AND waits_for IS NULL"),
    "toolq_jobs_by_original": (["cause_id", "id"], "kind = 'replay'"),
    "toolq_jobs_with_news": (["cause_id"], "has_news = true"),
}


def expand() -> None:
    kind = sa.Column("kind", KEY, nullable=False, server_default="request")
    changes.add_columns("toolq_jobs", kind, sa.Column("cause_id", KEY))
    for bounds in changes.batches("toolq_jobs"):
        run(_FILL, **bounds)


def contract() -> None:
    for name, (columns, condition) in _INDEXES.items():
        run(f"DROP INDEX IF EXISTS {name}")
        changes.create_index(name, "toolq_jobs", *columns, where=condition)
    changes.drop_columns("toolq_jobs", "driver", "replay_of", "follows", "parent_call_id")
