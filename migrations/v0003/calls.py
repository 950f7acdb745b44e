"""One `waits_for` for a call and one for a job, and a call's `details` in place of its small columns."""

import json
import time
from collections import defaultdict

import sqlalchemy as sa
from alembic import op

from toolq.migrations.v0003.changes import add_columns, batches, create_index, drop_columns, on_postgres, run

# Each column's value as JSON, or NULL where it has its default.
_DETAILS = {
    **{
        name: name
        for name in ("former_effects", "approval", "resolution", "callback", "progress", "child_usage")
    },
    **{name: f"'\"' || {name} || '\"'" for name in ("token", "effect", "followed_by")},
    **{name: f"CASE WHEN {name} THEN 'true' END" for name in ("checked", "cached", "detached")},
    "check_failures": "CAST(nullif(check_failures, 0) AS TEXT)",
    # A report that has started its job is in that job's input.
    "report": "CASE WHEN unreported_in IS NOT NULL THEN report END",
}
_OPEN_WAIT = """CASE
    WHEN status = 'awaiting_approval' THEN 'approval'
    WHEN status = 'awaiting_result' THEN CASE WHEN attempts = '[]' THEN 'result' ELSE 'deferred' END
    WHEN status = 'in_progress' AND child_state IS NOT NULL THEN 'agent'
    ELSE CASE waits_for WHEN 'check' THEN 'worker' WHEN 'verdict' THEN 'check' ELSE waits_for END
END"""
_WAITS = f"'[[\"' || {_OPEN_WAIT} || '\",' || CAST(coalesce(queued_at, created_at) AS TEXT) || ']]'"
_MEMBERS = " || ".join(
    f"coalesce(',\"{name}\"\\:' || {value}, '')" for name, value in (_DETAILS | {"waits": _WAITS}).items()
)

_WAITS_FOR = f"""CASE
    WHEN resolvable THEN 'settlement'
    WHEN provisional THEN 'holders_settlement'
    WHEN child_state IS NOT NULL AND finished_at IS NOT NULL THEN 'agents_end'
    WHEN child_state = 'paused' THEN 'paused_agent'
    WHEN child_state = 'awaiting_approval' THEN 'agents_approval'
    WHEN child_state = 'awaiting_result' THEN 'agents_result'
    WHEN waits_for = 'duplicate' AND paused THEN 'paused_duplicate'
    ELSE coalesce(waits_for, {_OPEN_WAIT})
END"""
_HOLDS_JOB_FOR = """CASE
    WHEN waits_for IN ('approval', 'agents_approval') THEN 'approval'
    WHEN waits_for IN ('result', 'deferred', 'agents_result') THEN 'result'
    WHEN waits_for IN ('paused_duplicate', 'paused_agent') THEN 'paused'
    WHEN status = 'queued' AND decision IS NOT NULL AND duplicate_of IS NULL AND attempts = '[]' THEN 'paused'
    ELSE 'tool'
END"""
_INDEXES = {
    "toolq_calls_resolvable": (["tenant", "id"], "waits_for = 'settlement'"),
    "toolq_calls_leaving_child": (["id"], "waits_for = 'agents_end'"),
    "toolq_calls_following": (
        ["duplicate_of", "id"],
        "waits_for IN ('duplicate', 'paused_duplicate', 'holders_approval', 'holders_settlement')",
    ),
    "toolq_calls_unknown": (
        ["signature"],
        "(waits_for = 'settlement' OR waits_for IN ('to_verify', 'verifying', 'to_verify_again')"
        " OR (answer IS NOT NULL AND finished_at IS NULL))",
    ),
}


def expand() -> None:
    add_columns("toolq_calls", sa.Column("details", sa.Text()))
    add_columns("toolq_jobs", sa.Column("waits_for", sa.Text()))
    for bounds in batches("toolq_calls"):
        run(
            f"UPDATE toolq_calls SET details = '{{' || substr({_MEMBERS}, 2) || '}}' "
            f"WHERE id > :after AND id <= :last AND {_MEMBERS} != ''",
            **bounds,
        )


def contract() -> None:
    """`waits_for` changes its meaning, so it is rewritten here. Only open and unsettled calls have one."""
    for name in (*_INDEXES, "toolq_jobs_direct"):
        run(f"DROP INDEX IF EXISTS {name}")
    _drop_check("toolq_calls", "toolq_calls_waiting", "(status = 'queued') = (waits_for IS NOT NULL)")
    run(
        f"UPDATE toolq_calls SET waits_for = {_WAITS_FOR} "
        "WHERE finished_at IS NULL OR resolvable OR provisional OR child_state IS NOT NULL"
    )
    _count_waits_of_jobs()
    drop_columns("toolq_calls", *_DETAILS, "answered", "resolvable", "provisional", "paused", "child_state")
    drop_columns("toolq_jobs", "open_calls", "awaiting_calls", "paused_calls")
    for name, (columns, condition) in _INDEXES.items():
        create_index(name, "toolq_calls", *columns, where=condition)


def _count_waits_of_jobs() -> None:
    waits: dict[str, dict[str, int]] = defaultdict(dict)
    counted = (
        f"SELECT job_id, {_HOLDS_JOB_FOR} AS reason, count(*) AS count FROM toolq_calls "
        "WHERE NOT answered GROUP BY 1, 2"
    )
    for row in run(counted).mappings():
        waits[row["job_id"]][row["reason"]] = row["count"]
    if waits:
        op.get_bind().execute(
            sa.text("UPDATE toolq_jobs SET waits_for = :counts WHERE id = :id"),
            [{"id": job_id, "counts": json.dumps(counts)} for job_id, counts in waits.items()],
        )
    # An approved call that waits for a worker now stops its job's clock.
    run(
        "UPDATE toolq_jobs SET time_left = deadline - :now, deadline = NULL, "
        "has_news = parent_call_id IS NOT NULL WHERE deadline IS NOT NULL AND waits_for LIKE '%paused%'",
        now=time.time(),
    )


def _drop_check(table: str, name: str, condition: str) -> None:
    """SQLite cannot drop a constraint, so there the table is made again without it."""
    if on_postgres():
        op.drop_constraint(name, table)
        return
    schema = "SELECT sql FROM sqlite_master WHERE tbl_name = :table AND sql IS NOT NULL ORDER BY type DESC"
    create, *indexes = run(schema, table=table).scalars()
    before, _, after = create.partition(f"CONSTRAINT {name} CHECK ({condition})")
    run(f"ALTER TABLE {table} RENAME TO replaced")
    run(before.rstrip().removesuffix(",") + after)
    run(f"INSERT INTO {table} SELECT * FROM replaced")
    run("DROP TABLE replaced")
    for index in indexes:
        run(index)
