"""Completes the rows that processes of schema 0001 left, so that no code has to allow for them."""

from toolq.migrations.v0003.changes import batches, drop_columns, require_column, run


def expand() -> None:
    for bounds in batches("toolq_calls"):
        run(
            "UPDATE toolq_calls SET route = CASE WHEN options IS NULL THEN 'client' ELSE 'worker' END "
            "WHERE route IS NULL AND id > :after AND id <= :last",
            **bounds,
        )
    # Such a process deleted a conversation without its writers.
    run(
        "DELETE FROM toolq_writers "
        "WHERE NOT EXISTS (SELECT 1 FROM toolq_conversations WHERE key = conversation_key)"
    )


def contract() -> None:
    require_column("toolq_calls", "route")
    drop_columns("toolq_processes", "revision")
