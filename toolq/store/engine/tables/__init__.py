"""The schema. Times are seconds since 1970 on the database's clock.

`rows/` says what the columns of conversations, jobs and calls mean. There are no foreign keys: each
would add a look-up and a row lock to every transition, and rows are only deleted a whole job at a time.
"""

from toolq.store.engine.tables.access_tables import access, audit, erased_users, keys, tenants
from toolq.store.engine.tables.call_tables import (
    CHILD_OUTLIVES_CALL,
    FOLLOWS_HOLDER,
    cache,
    calls,
    cap_shares,
    cap_sums,
    effects,
    limits,
    pause_patterns,
    pauses,
    starts,
)
from toolq.store.engine.tables.columns import metadata
from toolq.store.engine.tables.conversation_tables import (
    INSTRUCTS,
    conversations,
    inputs,
    messages,
    omissions,
    writers,
)
from toolq.store.engine.tables.file_tables import file_contents, file_links, files
from toolq.store.engine.tables.fleet_tables import (
    agent_versions,
    agents,
    catalog,
    predecessors,
    processes,
    tools,
)
from toolq.store.engine.tables.job_tables import events, jobs, steps, webhooks
from toolq.store.engine.tables.openai_tables import openai_requests, responses
from toolq.store.engine.tables.schedule_tables import schedules, submissions
from toolq.store.engine.tables.telemetry_tables import facts, tool_minutes, totals, usage

__all__ = [
    "CHILD_OUTLIVES_CALL",
    "FOLLOWS_HOLDER",
    "INSTRUCTS",
    "REVISION",
    "access",
    "agent_versions",
    "agents",
    "audit",
    "cache",
    "calls",
    "cap_shares",
    "cap_sums",
    "catalog",
    "conversations",
    "effects",
    "erased_users",
    "events",
    "facts",
    "file_contents",
    "file_links",
    "files",
    "inputs",
    "jobs",
    "keys",
    "limits",
    "messages",
    "metadata",
    "omissions",
    "openai_requests",
    "pause_patterns",
    "pauses",
    "predecessors",
    "processes",
    "responses",
    "schedules",
    "starts",
    "steps",
    "submissions",
    "tenants",
    "tool_minutes",
    "tools",
    "totals",
    "usage",
    "webhooks",
    "writers",
]

REVISION = "0003"
"""The migration that makes these tables."""
