"""A call's `approval` in place of its `approval_reason`, and a cache that knows whose each entry is."""

import json

import sqlalchemy as sa

from toolq.migrations.v0003.changes import (
    KEY,
    add_columns,
    batches,
    commit,
    create_index,
    create_table,
    drop_columns,
    run,
)

_ASKED = """
    SELECT id, approval_reason, decision FROM toolq_calls
    WHERE id > :after AND id <= :last AND duplicate_of IS NULL AND options IS NOT NULL
      AND (approval_reason IS NOT NULL OR decision IS NOT NULL OR status = 'awaiting_approval')
"""


def expand() -> None:
    add_columns("toolq_calls", sa.Column("approval", sa.Text()))
    for bounds in batches("toolq_calls"):
        for call in run(_ASKED, **bounds).mappings().all():
            call_id, reason, decision = call["id"], call["approval_reason"], call["decision"]
            approval = json.dumps(_approval(reason and json.loads(reason), json.loads(decision or "{}")))
            run("UPDATE toolq_calls SET approval = :approval WHERE id = :id", id=call_id, approval=approval)
    run("UPDATE toolq_calls SET published_at = created_at WHERE status = 'awaiting_approval'")
    create_index("toolq_calls_to_remind", "toolq_calls", "published_at", where="status = 'awaiting_approval'")
    # The old entries go, since any of them may hold another account's answer.
    create_table(
        "toolq_cache",
        sa.Column("key", KEY, primary_key=True),
        *(sa.Column(name, KEY, nullable=False) for name in ("call_id", "scope")),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("valid_at", "expires_at")),
    )
    create_index("toolq_cache_expiring", "toolq_cache", "expires_at")
    commit()


def _approval(reason: str | None, decision: dict[str, object]) -> dict[str, object]:
    """An approval that was given covers the reason that was shown then."""
    terms = [reason, None, 1]
    given = {name: decision.get(name) for name in ("action", "by", "person", "key", "at")} | {"terms": terms}
    return {
        "terms": terms,
        "given": [given] if decision.get("action") == "approve" else [],
        "original_arguments": decision.get("original_arguments"),
    }


def contract() -> None:
    drop_columns("toolq_calls", "approval_reason")
