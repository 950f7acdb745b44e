"""Which processes are alive, and which tools the workers among them serve."""

import os
import re
import socket
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from sqlalchemy import case, delete, null, select, update

from toolq.core.agent import AgentDefinition
from toolq.core.definition import ToolDefinition
from toolq.core.errors import Refused, not_found
from toolq.core.spec import READ_RESULT
from toolq.database.sql import Among, Arg, Now, Sql, arguments_for, upsert
from toolq.store.calls import predecessors
from toolq.store.engine.store import Store
from toolq.store.engine.tables import processes, tools
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.version import REVISION, STORED
from toolq.store.fleet import agents, pause_patterns, stamp, versions
from toolq.store.fleet.agents import RegisteredAgent
from toolq.store.fleet.process import Process, alive, select_processes

STOPPING_FOR_MIGRATION = (
    "`toolq migrate` is changing the schema, so this process stops. Start the new version."
)

steady = processes.c.seen_at + processes.c.lease / 2 > Now()

_BEAT = Sql(
    update(processes)
    .where(processes.c.id == Arg("id"))
    .values(seen_at=Now(), steady_since=case((steady, processes.c.steady_since), else_=Now()))
    .returning(STORED.scalar_subquery().label("schema"))
)
_JOIN = upsert(
    processes,
    on_conflict=arguments_for(processes, "tools", "agents"),
    values={
        **arguments_for(processes, "id", "role", "tools", "agents", "lease", "broker"),
        "seen_at": Now(),
        "steady_since": Now(),
    },
)
_PUBLISH_TOOL = upsert(
    tools,
    on_conflict={"last_seen_at": Now(), "removed_at": null()},
    values={
        **arguments_for(tools, "name", "digest", "description", "parameters", "options"),
        "first_seen_at": Now(),
        "last_seen_at": Now(),
    },
)
_LOCK_PROCESS = Sql(select_processes.where(processes.c.id == Arg("id")).with_for_update(), Process)
_SET_BROKER = Sql(update(processes).where(processes.c.id == Arg("id")).values(broker=Arg("broker")))
_LEAVE = Sql(delete(processes).where(processes.c.id == Arg("id")))
_TOOL_LAST_SEEN = Sql(
    update(tools)
    .where(tools.c.name == Arg("name"), tools.c.digest == Arg("digest"))
    .values(last_seen_at=Now())
)
PROCESSES = Sql(select_processes, Process)
_LIVING = Sql(select(processes.c.id).where(alive).order_by(processes.c.id))
_DEFINITIONS = Sql(select(tools).where(Among(tools.c.name, "names"), Among(tools.c.digest, "digests")))
_REMOVE_TOOL = Sql(
    update(tools)
    .where(tools.c.name == Arg("name"), tools.c.removed_at.is_(None))
    .values(removed_at=Now())
    .returning(tools.c.name)
)


def new_process_id() -> str:
    host = re.sub(r"[^\w.-]", "", socket.gethostname(), flags=re.ASCII)
    return f"{host}-{os.getpid()}-{os.urandom(3).hex()}"


def beat_interval(lease: float) -> float:
    return min(1.0, lease / 8)


def beat(
    tx: Transaction,
    process_id: str,
    role: str,
    lease: float,
    served: Iterable[ToolDefinition] = (),
    broker: str | None = None,
    published: Iterable[AgentDefinition] = (),
) -> bool:
    """Say that a process is alive, and register it if it is new or was taken for dead.

    Returns False if the process has to stop, because the schema is changing or has changed.
    """
    found = tx.rows(_BEAT(id=process_id))
    if not found:
        serve(tx, process_id, role, lease, served, broker, published)
        found = tx.rows(_BEAT(id=process_id))
    return all(each["schema"] == REVISION for each in found)


def serve(
    tx: Transaction,
    process_id: str,
    role: str,
    lease: float,
    served: Iterable[ToolDefinition],
    broker: str | None = None,
    published: Iterable[AgentDefinition] = (),
    whole: bool = True,
) -> None:
    """Set the tools that a process serves, and the agents that it publishes.

    `whole` is False for a test's worker, which has only the tools that the test needs.
    """
    _note_last_seen(tx, tx.rows(_LOCK_PROCESS(id=process_id)))
    served = sorted(served, key=lambda tool: tool.name)
    digests = {tool.name: versions.digest_of(tool) for tool in served}
    replaced = predecessors.find(tx, served, digests, whole)
    for tool in served:
        tx.write(_PUBLISH_TOOL(name=tool.name, digest=digests[tool.name], **versions.to_stored(tool)))
    its_agents = agents.publish(tx, published)
    tx.write(_JOIN(id=process_id, role=role, tools=digests, agents=its_agents, lease=lease, broker=broker))
    if role == "worker":
        stamp.lock(tx)
        pause_patterns.apply(tx, served)
        predecessors.review(tx, replaced, digests)
    stamp.renew(tx)


def leave(tx: Transaction, process_id: str, *, only_if_dead: bool = False) -> None:
    found = tx.rows(_LOCK_PROCESS(id=process_id))
    if found and not (only_if_dead and found[0].alive):
        _note_last_seen(tx, found)
        tx.write(_LEAVE(id=process_id))
        if found[0].tools:
            stamp.lock(tx)
            predecessors.review(tx)
        stamp.renew(tx)


def set_broker(tx: Transaction, process_id: str, broker: str) -> None:
    """Record where a worker listens. For its tools' waiting calls, that counts as its coming or going."""
    _note_last_seen(tx, tx.rows(_LOCK_PROCESS(id=process_id)))
    tx.write(_SET_BROKER(id=process_id, broker=broker))
    stamp.renew(tx)


def remove_tool(tx: Transaction, name: str) -> None:
    everyone, removed = tx.read(PROCESSES(), _REMOVE_TOOL(name=name))
    if not removed:
        raise not_found("tool", name)
    if any(process.alive and name in process.tools for process in everyone):
        raise Refused(
            409,
            "tool_in_use",
            f"A live worker serves `{name}`. Stop it, or deploy it without the tool, first.",
        )
    stamp.renew(tx)


def forget_others(tx: Transaction, kept: Iterable[str], kept_agents: Iterable[str]) -> None:
    """Remove all other tools and agents, because `toolq dev` offers only those that it has loaded."""
    agents.forget_others(tx, kept_agents)
    for name in sorted({version["name"] for version in tx.rows(versions.OUTLINES())} - set(kept)):
        tx.write(_REMOVE_TOOL(name=name))
    stamp.renew(tx)


def _note_last_seen(tx: Transaction, found: list[Process]) -> None:
    for process in found:
        for name, digest in sorted(process.tools.items()):
            tx.write(_TOOL_LAST_SEEN(name=name, digest=digest))


@dataclass(frozen=True, slots=True)
class RegisteredTool:
    definition: ToolDefinition
    workers: int
    last_seen_at: float
    """When a worker that served it last came or went."""
    loss: str | None = None
    """Why its deploy has paused it. This may name other tools, so it is for the operator."""


@dataclass(frozen=True, slots=True)
class Fleet:
    tools: dict[str, RegisteredTool]
    processes: Counter[str]
    """How many are alive, by role."""
    other_brokers: frozenset[str] = frozenset()
    """Where the workers listen that are alive but do not count."""
    agents: dict[str, RegisteredAgent] = field(default_factory=dict)
    patterns: list[str] | None = None
    """Those that it has been narrowed to."""
    withheld: dict[str, list[str]] = field(default_factory=dict)
    """The tools and sub-agents that the narrowing took from each remaining agent."""

    def permits(self, name: str) -> bool:
        return self.patterns is None or any(fnmatchcase(name, pattern) for pattern in self.patterns)

    def keeps(self, tool: object) -> bool:
        """Whether an item of a list of `tools` stays. A client's tool and the built-in one always do."""
        return not isinstance(tool, str) or tool == READ_RESULT or self.permits(tool)

    def narrowed_to(self, patterns: list[str]) -> "Fleet":
        """Return the fleet without any other tool or agent, even in the remaining agents' definitions."""
        fleet = replace(self, patterns=patterns)

        def narrowed(agent: RegisteredAgent) -> RegisteredAgent:
            if "tools" not in (settings := agent.definition.settings):
                return agent
            settings = settings | {"tools": list(filter(fleet.keeps, settings["tools"]))}
            return replace(agent, definition=replace(agent.definition, settings=settings))

        return replace(
            fleet,
            tools={name: tool for name, tool in self.tools.items() if fleet.permits(name)},
            agents={name: narrowed(agent) for name, agent in self.agents.items() if fleet.permits(name)},
            withheld={
                name: lost
                for name, agent in self.agents.items()
                if fleet.permits(name)
                and (lost := [tool for tool in agent.definition.tool_names if not fleet.keeps(tool)])
            },
        )

    def warnings_for(self, tenant: str) -> list[str]:
        """These are for the operator. The tenant must not learn the names of tools that it may not use."""
        return [
            f"The tenant {tenant!r} runs the agent {agent!r} without {', '.join(lost)}. "
            "To allow those, add them to `toolq tenants set --tools`."
            for agent, lost in self.withheld.items()
        ]

    def names_agent(self, name: str) -> bool:
        """Where a tool has the same name, the agent is meant only if it alone has a live worker."""
        agent, tool = self.agents.get(name), self.tools.get(name)
        return agent is not None and (tool is None or (agent.workers > 0 and not tool.workers))


def fleet_stamp(store: Store) -> object:
    """Return a value that is cheap to read, and changes whenever `read_fleet` could give another fleet."""
    return store.read(stamp.CURRENT(), _LIVING())


def read_fleet(
    store: Store,
    definitions: dict[tuple[str, str], ToolDefinition],
    agent_definitions: dict[str, AgentDefinition] | None = None,
) -> Fleet:
    """Read what is offered now. `definitions` caches the definitions, which never change."""
    everyone, outlines, agent_versions, losses = store.read_all(
        [PROCESSES(), versions.OUTLINES(), agents.VERSIONS(), predecessors.LOSSES()]
    )
    living = [process for process in everyone if process.alive and process.listens_on(store.broker)]
    elsewhere = frozenset(
        p.broker for p in everyone if p.alive and p.broker and not p.listens_on(store.broker)
    )
    workers = Counter(version for process in living for version in process.tools.items())
    by_name = defaultdict(list)
    for version in outlines:
        if version["removed_at"] is None:
            by_name[version["name"]].append(version)

    wanted, last_seen_at = {}, {}
    for name, known in by_name.items():
        live = sorted((v for v in known if workers[name, v["digest"]]), key=lambda v: v["first_seen_at"])
        latest = known[-1]
        wanted[name] = [(name, version["digest"]) for version in live or [latest]]
        last_seen_at[name] = latest["last_seen_at"]
    if missing := [key for keys in wanted.values() for key in keys if key not in definitions]:
        names, digests = zip(*missing, strict=True)
        for row in store.rows(_DEFINITIONS(names=names, digests=digests)):
            definitions[row["name"], row["digest"]] = versions.definition_of(row)

    merged = {name: _strictest([definitions[key] for key in keys]) for name, keys in wanted.items()}
    loss_of = {row["tool"]: row["loss"] for row in losses}
    offered = {
        name: RegisteredTool(
            tool, sum(workers[key] for key in wanted[name]), last_seen_at[name], loss_of.get(name)
        )
        for name, tool in versions.with_former_effects(merged, outlines).items()
    }
    current = agents.current(
        store, agent_versions, living, {} if agent_definitions is None else agent_definitions
    )
    return Fleet(offered, Counter(process.role for process in living), elsewhere, current)


def _strictest(live: list[ToolDefinition]) -> ToolDefinition:
    """Return the newest definition, with every safeguard that another live one has."""
    *older, newest = live
    for version in older:
        newest = replace(newest, policy=newest.policy.with_safeguards_of(version.policy))
    return newest
