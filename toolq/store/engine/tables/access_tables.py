"""Keys and tenants."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Integer,
    Table,
)

from toolq.database.sql import Json
from toolq.store.engine.tables.columns import Key, metadata, required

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
)

tenants = Table(
    "toolq_tenants",
    metadata,
    Column("name", Key, primary_key=True),
    Column("tools", Json),
    Column("monthly_budget", BigInteger),
)
