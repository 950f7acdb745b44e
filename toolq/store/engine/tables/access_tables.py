"""Keys, tenants, erased users and the audit log."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    Table,
    text,
)

from toolq.database.sql import Json
from toolq.store.engine.tables.columns import Key, metadata, partial_index, required

# It has one row.
access = Table(
    "toolq_access",
    metadata,
    Column("token_secret", Key, primary_key=True),
    required("version", Integer),
)

keys = Table(
    "toolq_keys",
    metadata,
    Column("digest", Key, primary_key=True),
    required("name", Key),
    required("tenant", Key),
    required("scopes", Json),
    required("created_at", Double),
    Column("revoked_at", Double),
    Column("roles", Json),
)

tenants = Table(
    "toolq_tenants",
    metadata,
    Column("name", Key, primary_key=True),
    Column("tools", Json),
    Column("monthly_budget", BigInteger),
)

erased_users = Table(
    "toolq_erased_users",
    metadata,
    Column("version", Integer, primary_key=True, autoincrement=False),
    required("writer", Key),
    required("expires_at", Double),
)

# A filter's index has the tenant as an expression, so that no plan can take the tenant's own index instead.
_TENANT = "(tenant || '')"

audit = Table(
    "toolq_audit",
    metadata,
    Column("id", Key, primary_key=True),
    required("tenant", Key),
    required("at", Double),
    required("kind", Key),
    Column("person", Json),
    Column("key", Json),
    Column("tool", Key),
    Column("call_id", Key),
    Column("job_id", Key),
    Column("user", Json),
    Column("agent", Key),
    Column("agent_version", Key),
    Column("arguments", Json),
    Column("reason", Json),
    Column("outcome", Json),
    # The `lookup` of the conversation whose deletion blanks the entry. It outlives the job.
    Column("conversation", Key),
    Index("toolq_audit_by_tenant", "tenant", "id"),
    Index("toolq_audit_by_kind", text(_TENANT), "kind", "id", "tool"),
    partial_index("toolq_audit_by_tool", text(_TENANT), "tool", "id", "kind", where="tool IS NOT NULL"),
    partial_index(
        "toolq_audit_by_version", text(_TENANT), "agent_version", "id", where="agent_version IS NOT NULL"
    ),
    partial_index(
        "toolq_audit_by_person",
        text(_TENANT),
        text("substr(person, 1, 200)"),
        "id",
        where="person IS NOT NULL",
    ),
    partial_index(
        "toolq_audit_by_user", text(_TENANT), text('substr("user", 1, 200)'), "id", where='"user" IS NOT NULL'
    ),
    partial_index("toolq_audit_by_call", "call_id", "id", where="call_id IS NOT NULL"),
    partial_index("toolq_audit_by_conversation", "conversation", where="conversation IS NOT NULL"),
)
