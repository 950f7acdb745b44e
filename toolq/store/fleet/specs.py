"""Reading a job's spec, and storing the versions of agents that it points to.

A version's id is a hash of its content. So it is stored once, never changes, and a process can keep it.
"""

import threading
from collections.abc import Mapping
from typing import Any

from cachetools import LRUCache
from sqlalchemy import select

from toolq.core.spec import OWN_COLUMNS, AgentVersion, JobSpec
from toolq.database.reader import Reader
from toolq.database.sql import Among, Sql, upsert
from toolq.store.engine.rows import Job
from toolq.store.engine.store import Store
from toolq.store.engine.tables import agent_versions, jobs
from toolq.store.engine.transaction import Transaction

SPEC_COLUMNS = jobs.c[("settings", *OWN_COLUMNS)]

_given = Among(agent_versions.c.id, "ids")
_STORED = Sql(select(agent_versions.c.id).where(_given))
_READ = Sql(select(agent_versions).where(_given))
_ADD = upsert(agent_versions, on_conflict={})

_known: LRUCache[str, AgentVersion] = LRUCache(2000)
_lock = threading.Lock()


def spec_of(tx: Transaction, job: Job) -> JobSpec:
    tx.large(job, "settings")
    return read_spec(tx, vars(job) | job.large)


def read_spec(reader: Reader, job: Mapping[str, Any]) -> JobSpec:
    """`job` is a row that has the `SPEC_COLUMNS`."""
    return _from_stored(reader, job["settings"] | {name: job[name] for name in OWN_COLUMNS})


def _from_stored(reader: Reader, stored: dict[str, Any]) -> JobSpec:
    return JobSpec.from_stored(stored, lambda ids: _versions(reader, ids))


def save_agents(store: Store, spec: JobSpec) -> None:
    """Store the versions that a spec points to, if they are new. This comes before any job is given it."""
    own = [spec.agent, *spec.agent.spec.team.values()] if spec.agent else []
    missing = {version.id: version for version in (*own, *spec.team.values())}
    for row in store.rows(_STORED(ids=list(missing))) if missing else ():
        del missing[row["id"]]
    if missing:
        store.run(_add, [missing[key] for key in sorted(missing)])


def _add(tx: Transaction, versions: list[AgentVersion]) -> None:
    for version in versions:
        tx.write(_ADD(id=version.id, content=version.to_stored()))


def _versions(reader: Reader, ids: list[str]) -> dict[str, AgentVersion]:
    with _lock:
        found = {key: _known[key] for key in ids if key in _known}
    missing = [key for key in ids if key not in found]
    for row in reader.rows(_READ(ids=missing)) if missing else ():
        content = row["content"]
        version = AgentVersion(row["id"], **content | {"spec": _from_stored(reader, content["spec"])})
        with _lock:
            found[version.id] = _known[version.id] = version
    return found
