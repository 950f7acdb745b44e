"""The live processes, and the tools and agents that workers publish."""

from sqlalchemy import (
    Column,
    Double,
    Table,
    Text,
)

from toolq.database.sql import Json
from toolq.store.engine.tables.columns import Key, metadata, required

processes = Table(
    "toolq_processes",
    metadata,
    Column("id", Key, primary_key=True),
    required("role", Text),
    # The digest of each tool's definition that a worker serves, by name.
    required("tools", Json),
    required("lease", Double),
    required("seen_at", Double),
    # Since when its heartbeats have come with no gap, which shows that the database was there too.
    required("steady_since", Double),
    Column("broker", Text),
    Column("agents", Json),
)

tools = Table(
    "toolq_tools",
    metadata,
    Column("name", Key, primary_key=True),
    Column("digest", Key, primary_key=True),
    required("description", Json),
    required("parameters", Json),
    required("options", Json),
    required("first_seen_at", Double),
    required("last_seen_at", Double),
    # A removed tool keeps its rows, since another may still need its holds and sums.
    Column("removed_at", Double),
)

# A version, by its `name` and `digest`, that `tool` may replace. With a `loss`, the tool is paused.
predecessors = Table(
    "toolq_predecessors",
    metadata,
    Column("tool", Key, primary_key=True),
    Column("name", Key, primary_key=True),
    Column("digest", Key, primary_key=True),
    # Since when both tools have been served, with no sign that one replaces the other.
    Column("together_since", Double),
    Column("loss", Json),
)

agents = Table(
    "toolq_agents",
    metadata,
    Column("name", Key, primary_key=True),
    Column("digest", Key, primary_key=True),
    required("definition", Json),
    required("published_at", Double),
)

# Jobs point to these. A row is written once and is never removed.
agent_versions = Table(
    "toolq_agent_versions",
    metadata,
    Column("id", Key, primary_key=True),
    required("content", Json),
)

# Its one row gets a new stamp whenever a tool or an agent is published or removed.
catalog = Table(
    "toolq_catalog",
    metadata,
    Column("id", Key, primary_key=True),
    required("stamp", Key),
)
