"""The audit log, the roles of keys, and the index of agents' versions."""

import sqlalchemy as sa

from toolq.migrations.v0003.changes import KEY, add_columns, commit, create_index, create_table


def expand() -> None:
    add_columns("toolq_keys", sa.Column("roles", sa.Text()))
    create_table(
        "toolq_audit",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("tenant", KEY, nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("kind", KEY, nullable=False),
        *(
            sa.Column(name, KEY)
            for name in ("tool", "call_id", "job_id", "agent", "agent_version", "conversation")
        ),
        *(sa.Column(name, sa.Text()) for name in ("person", "key", "user", "arguments", "reason", "outcome")),
    )
    table, tenant = "toolq_audit", sa.text("(tenant || '')")
    create_index("toolq_audit_by_tenant", table, "tenant", "id")
    create_index("toolq_audit_by_kind", table, tenant, "kind", "id", "tool")
    create_index("toolq_audit_by_tool", table, tenant, "tool", "id", "kind", where="tool IS NOT NULL")
    for name, column in (("person", "person"), ("user", '"user"')):
        start = sa.text(f"substr({column}, 1, 200)")
        create_index(f"toolq_audit_by_{name}", table, tenant, start, "id", where=f"{column} IS NOT NULL")
    create_index("toolq_audit_by_call", table, "call_id", "id", where="call_id IS NOT NULL")
    create_index("toolq_audit_by_conversation", table, "conversation", where="conversation IS NOT NULL")
    for each in (table, "toolq_jobs"):
        create_index(
            f"{each}_by_version", each, tenant, "agent_version", "id", where="agent_version IS NOT NULL"
        )
    commit()


def contract() -> None:
    """Nothing is replaced."""
