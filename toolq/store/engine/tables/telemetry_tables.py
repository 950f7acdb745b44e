"""Metrics and spending."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    Table,
)

from toolq.core.usage import COUNTS
from toolq.database.sql import Json
from toolq.store.engine.tables.columns import Key, metadata, required

# One row holds all that a transition measured, until it is added to the tables below.
facts = Table(
    "toolq_facts",
    metadata,
    Column("id", Key, primary_key=True),
    required("at", Double),
    required("items", Json),
)

totals = Table(
    "toolq_totals",
    metadata,
    Column("metric", Key, primary_key=True),
    Column("tool", Key, primary_key=True),
    Column("label", Key, primary_key=True),
    required("value", Double),
)

# A tenant's usage on one day, for one user, agent or model, or in all. `key` is a short form of `name`.
usage = Table(
    "toolq_usage",
    metadata,
    Column("tenant", Key, primary_key=True),
    Column("group_by", Key, primary_key=True),
    # The day comes first, so that a query reads only the days that it sums.
    Column("day", Key, primary_key=True),
    Column("key", Key, primary_key=True),
    Column("name", Json),
    *(required(name, BigInteger) for name in ("jobs", *COUNTS)),
)

tool_minutes = Table(
    "toolq_tool_minutes",
    metadata,
    Column("tenant", Key, primary_key=True),
    Column("at", Double, primary_key=True),
    Column("tool", Key, primary_key=True),
    required("attempts", Integer),
    required("errors", Integer),
    required("seconds", Double),
    required("longest", Double),
    Index("toolq_tool_minutes_by_age", "at"),
)
