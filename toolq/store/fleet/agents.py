"""The agents that workers have published. Only the current ones matter: a job has an `AgentVersion`."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass

from sqlalchemy import delete, select

from toolq.core import jsontext
from toolq.core.agent import AgentDefinition, reachable
from toolq.core.errors import Refused, not_found
from toolq.database.sql import Among, Arg, Now, Sql, arguments_for, upsert
from toolq.store.engine.store import Store
from toolq.store.engine.tables import agents, processes
from toolq.store.engine.transaction import Transaction
from toolq.store.fleet import stamp
from toolq.store.fleet.process import Process, select_processes


@dataclass(frozen=True, slots=True)
class Version:
    name: str
    digest: str
    published_at: float


_KEPT_SECONDS = 24 * 3600
_VERSION_CHARS = 16

_given = (agents.c.name == Arg("name"), agents.c.digest == Arg("digest"))
_PUBLISH = upsert(
    agents,
    on_conflict={"published_at": Now()},
    values={**arguments_for(agents, "name", "digest", "definition"), "published_at": Now()},
)
VERSIONS = Sql(
    select(*agents.c["name", "digest", "published_at"]).order_by(agents.c.name, agents.c.digest), Version
)
_DEFINITIONS = Sql(select(agents.c.digest, agents.c.definition).where(Among(agents.c.digest, "digests")))
_PUBLISHERS = Sql(select_processes.where(processes.c.agents.is_not(None)), Process)
# The age protects a version that another worker is publishing at this moment.
_DROP_OLD = Sql(delete(agents).where(*_given, agents.c.published_at < Now() - _KEPT_SECONDS))
_REMOVE = Sql(delete(agents).where(agents.c.name == Arg("name")).returning(agents.c.name))


@dataclass(frozen=True, slots=True)
class RegisteredAgent:
    definition: AgentDefinition
    version: str
    """A hash of its definition, and of those of all the agents below it."""
    workers: int


def publish(tx: Transaction, served: Iterable[AgentDefinition]) -> dict[str, str] | None:
    """Store a worker's agents, and return their digests by name for the worker's own row."""
    stored = {agent.name: asdict(agent) for agent in served}
    if not stored:
        return None
    digests = {name: jsontext.fingerprint(stored[name]) for name in sorted(stored)}
    versions, publishers = tx.read(VERSIONS(), _PUBLISHERS())
    in_use, unused = _served_by(publishers), defaultdict(list)
    for version in versions:
        if not in_use[version.name, version.digest]:
            unused[version.name].append(version.digest)
    for name, digest in digests.items():
        tx.write(_PUBLISH(name=name, digest=digest, definition=stored[name]))
        for old in unused.get(name, ()):
            tx.write(_DROP_OLD(name=name, digest=old))
    return digests


def remove(tx: Transaction, name: str) -> None:
    publishers, removed = tx.read(_PUBLISHERS(), _REMOVE(name=name))
    if not removed:
        raise not_found("agent", name)
    if any(process.alive and name in (process.agents or ()) for process in publishers):
        message = f"A live worker publishes `{name}`. Stop it, or deploy it without the agent, first."
        raise Refused(409, "agent_in_use", message)
    stamp.renew(tx)


def forget_others(tx: Transaction, kept: Iterable[str]) -> None:
    for name in sorted({version.name for version in tx.rows(VERSIONS())} - set(kept)):
        tx.write(_REMOVE(name=name))


def current(
    store: Store, versions: list[Version], living: list[Process], definitions: dict[str, AgentDefinition]
) -> dict[str, RegisteredAgent]:
    """Choose each agent's latest version from a live worker, or else from any worker.

    A worker publishes all of its agents at once, so in a deploy they change together.
    """
    workers = _served_by(living)
    ranked = sorted(versions, key=lambda v: (workers[v.name, v.digest] > 0, v.published_at))
    digests = {version.name: version.digest for version in ranked}
    if missing := [digest for digest in digests.values() if digest not in definitions]:
        for row in store.rows(_DEFINITIONS(digests=missing)):
            definitions[row["digest"]] = AgentDefinition(**row["definition"])
    found = {name: definitions[digests[name]] for name in sorted(digests) if digests[name] in definitions}

    def version_of(name: str) -> str:
        team = reachable([name], lambda each: filter(found.__contains__, found[each].tool_names))
        return jsontext.fingerprint([digests[each] for each in team])[:_VERSION_CHARS]

    return {
        name: RegisteredAgent(definition, version_of(name), workers[name, digests[name]])
        for name, definition in found.items()
    }


def _served_by(publishers: list[Process]) -> Counter[tuple[str, str]]:
    return Counter(version for process in publishers for version in (process.agents or {}).items())
