"""Gives each conversation that one user has written in to that user, and adds the table of erased users."""

import hashlib
import json
from collections import defaultdict

import sqlalchemy as sa
from alembic import op

from toolq.migrations.v0003 import changes
from toolq.migrations.v0003.changes import KEY, run

_IN_BATCH = "conversation_key > :after AND conversation_key <= :last"
_CLAIM = sa.text(
    "UPDATE toolq_conversations SET ownership = :ownership, owner = :owner WHERE key = :key AND owner IS NULL"
)


def expand() -> None:
    changes.create_table(
        "toolq_erased_users",
        sa.Column("version", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("writer", KEY, nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
    )
    changes.add_columns(
        "toolq_conversations", sa.Column("ownership", KEY, nullable=False, server_default="unclaimed")
    )
    # Schema 0001's processes left the writers of a conversation that they deleted.
    its_conversation = "SELECT 1 FROM toolq_conversations WHERE key = conversation_key"
    run(f"DELETE FROM toolq_writers WHERE NOT EXISTS ({its_conversation})")
    tenants = run("SELECT DISTINCT tenant FROM toolq_jobs UNION SELECT DISTINCT tenant FROM toolq_usage")
    anonymous = {_writer(tenant, None) for tenant in tenants.scalars()}
    for bounds in changes.batches("toolq_conversations", "key"):
        _give_owners(bounds, anonymous)
    changes.create_index(
        "toolq_jobs_open_by_user",
        "toolq_jobs",
        sa.text("""(substr("user", 1, 200) || '')"""),
        where='"user" IS NOT NULL AND finished_at IS NULL',
    )


def contract() -> None:
    """It drops nothing."""


def _give_owners(bounds: dict[str, str], anonymous: set[str]) -> None:
    run(
        "UPDATE toolq_conversations SET ownership = 'private'"
        " WHERE key > :after AND key <= :last AND owner IS NOT NULL AND ownership = 'unclaimed'",
        **bounds,
    )
    writers = defaultdict(set)
    of_jobs = f'SELECT DISTINCT conversation_key, tenant, "user" FROM toolq_jobs WHERE {_IN_BATCH}'
    for job in run(f'{of_jobs} AND "user" IS NOT NULL', **bounds):
        writers[job.conversation_key].add(_writer(job.tenant, json.loads(job.user)))
    for row in run(f"SELECT conversation_key, writer FROM toolq_writers WHERE {_IN_BATCH}", **bounds):
        if row.writer not in anonymous:
            writers[row.conversation_key].add(row.writer)
    claims = [
        {"key": key, "ownership": "shared" if others else "owned", "owner": None if others else first}
        for key, (first, *others) in writers.items()
    ]
    if claims:
        op.get_bind().execute(_CLAIM, claims)


def _writer(tenant: str, user: str | None) -> str:
    return hashlib.sha256(json.dumps([tenant, user]).encode()).hexdigest()[:40]
