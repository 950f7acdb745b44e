"""The real store with no processes around it. A test plays the API, the loops and the workers."""

import json
import traceback
from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace

from sqlalchemy import Double, delete, select, update

from tests.harness import unique
from toolq.broker.publishers import Broker
from toolq.core.agent import as_tool
from toolq.core.cap import Cap
from toolq.core.decider import Decider
from toolq.core.definition import Policy, ToolDefinition
from toolq.core.message import Message, Origin
from toolq.core.outcome import Effect, Failure, Success
from toolq.core.spec import AgentVersion, JobSpec
from toolq.core.statuses import VERIFICATION
from toolq.core.usage import Usage
from toolq.database.connection import Conflict
from toolq.database.postgres import PostgresConnection
from toolq.database.sql import Among, Arg, Sql, insert_into, update_by_id
from toolq.orchestrator.catalog import Catalog
from toolq.orchestrator.loop.decision import Offer, decide
from toolq.orchestrator.providers.types import Reply, RequestedCall
from toolq.orchestrator.sweeper import Sweeper
from toolq.settings import Settings
from toolq.store.calls import attempts
from toolq.store.engine import tables
from toolq.store.engine.rows import new_id
from toolq.store.engine.rows.call import CallColumns, Detail
from toolq.store.engine.store import Store
from toolq.store.jobs import creation, steps, submission
from toolq.store.work_handlers import WORK_HANDLERS

# Every span of time is many minutes, so that only `pass_time` ever ends one.
LEASE, BACKOFF, LIFETIME, ACTION_TIMEOUT, FOR_EVER = 1000, 400, 5000, 3000, 10**9
TENANT = "acme"
ANN, BOB, CY = (Decider(name, name, frozenset({"finance"})) for name in ("ann", "bob", "cy"))

_PARAMETERS = {
    "type": "object",
    "properties": {"order": {"type": "integer"}, "amount": {"type": "integer"}},
    "required": ["order"],
}
_POLICIES = {
    "plain": {},
    "post": {"idempotent": False},
    "pay": {"idempotent": False, "approval": True},
    "book": {"idempotent": False, "once_per": ["order"], "once_by": "validators"},
    "send": {"at_most_once": True},
    "refund": {"at_most_once": True, "once_per": ["order"]},
    "reserve": {"once_per": ["order"]},
    "remind": {"once_per": ["order"], "once_ttl": LIFETIME},
    "wire": {"approval": True},
    "payout": {"approval": True, "at_most_once": True, "once_per": ["order"]},
    "credit": {"check": True, "at_most_once": True, "once_per": ["order"], "effect": "refund"},
    "transfer": {
        "verify": True,
        "once_per": ["order"],
        "caps": [Cap(10, of="amount", within=LIFETIME).to_stored()],
    },
    "lookup": {"cache_ttl": LIFETIME},
    "scarce": {"max_concurrency": 1},
    "metered": {"rate_limit": "2/h"},
}
_RETRIED = {"retries": 1, "backoff": BACKOFF}
TOOLS = {
    name: ToolDefinition(
        name, "", _PARAMETERS, Policy(**({} if "idempotent" in options else _RETRIED), **options)
    )
    for name, options in _POLICIES.items()
}
OFFER = Offer(TOOLS, {"ask": ToolDefinition("ask", "", _PARAMETERS)})
# As a loop knew the tools before a deploy gave them their safeguards.
OUTDATED_OFFER = Offer({name: replace(TOOLS["plain"], name=name) for name in TOOLS}, OFFER.clients)

_HELPER = AgentVersion.of(
    "",
    "1",
    JobSpec(
        model="scripted",
        action_timeout=ACTION_TIMEOUT,
        timeout=LIFETIME,
        max_steps=3,
        max_repeats=2,
        sub_agents=["helper"],
    ),
)
_TEAM = {"sub_agents": ["helper"], "team": {"helper": _HELPER}, "levels_below": 2}

DONE = Success("done")
TOOL_ERROR = Failure("tool_failed", "No such order.")
CRASH = Failure("tool_failed", "It raised.", retry=True, effect=Effect.UNKNOWN)
WORKER_LOST = Failure("worker_lost", "The worker is gone.", retry=True, effect=Effect.UNKNOWN)

_KEYS = {
    "conversations": "key",
    "jobs": "id",
    "calls": "id",
    "effects": "key",
    "webhooks": "id",
    "audit": "id",
    "messages": "conversation_key",
    "events": "job_id",
    "steps": "job_id",
    "inputs": "job_id",
    "omissions": "conversation_key",
}
_READ_ALL = [Sql(select(t).order_by(*t.primary_key))() for t in (getattr(tables, name) for name in _KEYS)]
_EMPTY_ALL = [Sql(delete(table))() for table in tables.metadata.sorted_tables]
_EMPTY_ALL.append(insert_into(tables.agent_versions)(id=_HELPER.id, content=_HELPER.to_stored()))
_seconds = Arg("seconds", Double())
_SHIFTS = [
    Sql(update(table).values({c.name: c - _seconds for c in times}))
    for table in tables.metadata.sorted_tables
    if (
        times := [
            c
            for c in table.c
            if c.name.endswith(("_at", "_since"))
            and not c.primary_key
            and c is not tables.processes.c.seen_at
        ]
    )
]
_SHIFT_DEADLINES = Sql(update(tables.jobs).values(deadline=tables.jobs.c.deadline - _seconds))
_SHIFT_HEARTBEATS = Sql(
    update(tables.processes)
    .where(Among(tables.processes.c.id, "ids"))
    .values(seen_at=tables.processes.c.seen_at - _seconds)
)
_OPEN_ATTEMPTS = Sql(select(*tables.calls.c["id", "attempts"]).where(tables.calls.c.worker.is_not(None)))
_BEING_VERIFIED = Sql(
    select(*tables.calls.c["id", "details"]).where(tables.calls.c.waits_for.in_(VERIFICATION))
)
_SET_DETAILS = update_by_id(tables.calls, "details")
_SET_ATTEMPTS = update_by_id(tables.calls, "attempts")


class Deadlocks:
    """Counts them where they are seen. The store would run the transaction again, and say nothing."""

    def __init__(self, monkeypatch):
        self.seen = []
        exchange = PostgresConnection.exchange

        def watched(connection, *arguments, **options):
            try:
                return exchange(connection, *arguments, **options)
            except Conflict as conflict:
                if "deadlock" in str(conflict):
                    self.seen.append("".join(traceback.format_stack(limit=8)))
                raise

        monkeypatch.setattr(PostgresConnection, "exchange", watched)


class Queues(Broker):
    """Only collects what is published. The test delivers it, or does not."""

    carries_notices = False

    def __init__(self):
        super().__init__()
        self.waiting = []

    def _send(self, deliveries, notices):
        self.waiting.extend(deliveries)

    def check(self, thoroughly=False):
        pass

    def oldest(self, queue):
        return next((message.published_at for message in self.waiting if message.queue == queue), None)


def reply(*calls, text="Done."):
    """A model's reply. Each call is (name, order) or (name, order, amount)."""
    asked = [
        RequestedCall(
            unique(),
            name,
            {"input": str(values)}
            if name == "helper"
            else dict(zip(("order", "amount"), values, strict=False)),
        )
        for name, *values in calls
    ]
    message = {"role": "assistant", "content": None if calls else text}
    if calls:
        message["tool_calls"] = [
            {
                "id": c.id,
                "type": "function",
                "function": {"name": c.name, "arguments": json.dumps(c.arguments)},
            }
            for c in asked
        ]
    return Reply(message, text="" if calls else text, calls=asked, usage=Usage(3, 2))


def spec_of(job):
    return JobSpec.from_stored(job.large["settings"] | {"model": job.model}, lambda _: {_HELPER.id: _HELPER})


def submission_of(
    conversation=None,
    tenant=TENANT,
    timeout=FOR_EVER,
    schema=None,
    detach_after=None,
    agents=False,
    budget=None,
    **fields,
):
    job_id = new_id("job")
    return creation.Submission(
        job_id=job_id,
        tenant=tenant,
        conversation_id=conversation or unique(),
        messages=[Message.prompt(job_id, Origin.USER)],
        spec=JobSpec(
            model="scripted",
            action_timeout=ACTION_TIMEOUT,
            timeout=timeout,
            max_steps=6,
            max_tool_calls=100,
            max_repeats=2,
            output_schema=schema,
            detach_after=detach_after,
            max_total_tokens=budget,
            **_TEAM if agents else {},
        ),
        **fields,
    )


def plan_for(job, answer, outdated=False):
    spec = spec_of(job)
    agents = {name: as_tool(name, spec.team[name]) for name in spec.sub_agents}
    return decide(job, spec, replace(OUTDATED_OFFER if outdated else OFFER, agents=agents), answer, 128)


class Rig:
    def __init__(self, url):
        self.url, self.queues = url, Queues()
        self.store = Store(url, 32, self.queues, WORK_HANDLERS)
        self.run = self.store.run

    def close(self):
        self.store.close()

    def reset(self):
        self._write(_EMPTY_ALL)
        self.queues.waiting.clear()
        runtime = SimpleNamespace(
            settings=Settings.model_construct(lease_seconds=LEASE, unavailable_seconds=LIFETIME),
            catalog=Catalog(self.store),
            budgets=SimpleNamespace(refresh=lambda store: None),
            broker=self.queues,
            notices=SimpleNamespace(on=lambda kind, handler: None),
        )
        self._sweeper = Sweeper(runtime)

    def sweep(self):
        self._sweeper.sweep(self.store)

    def snapshot(self):
        """Every row by its key. Where a conversation or a job has many, they are listed by its key."""
        found = {}
        for (name, key), rows in zip(_KEYS.items(), self.store.read(*_READ_ALL), strict=True):
            if name in ("messages", "events", "steps", "omissions", "inputs"):
                found[name] = defaultdict(list)
                for row in rows:
                    found[name][row[key]].append(row)
                found[name] = dict(found[name])
            else:
                found[name] = {row[key]: row for row in rows}
        details = {name: each.default for name, each in vars(CallColumns).items() if isinstance(each, Detail)}
        for call in found["calls"].values():
            call |= details | (call.pop("details") or {})
            call |= {"answered": call["answer"] is not None, "resolvable": call["waits_for"] == "settlement"}
        return SimpleNamespace(**found)

    def pass_time(self, seconds, silent=(), deadlines=True):
        """Move the stored times back. The processes that are not `silent` have gone on beating."""
        writes = [shift(seconds=seconds) for shift in _SHIFTS]
        writes.append(_SHIFT_HEARTBEATS(seconds=seconds, ids=list(silent)))
        if deadlines:
            writes.append(_SHIFT_DEADLINES(seconds=seconds))
        for call in self.store.rows(_OPEN_ATTEMPTS()):
            for attempt in call["attempts"]:
                attempt["started_at"] -= seconds
            writes.append(_SET_ATTEMPTS(**call))
        for call in self.store.rows(_BEING_VERIFIED()):
            call["details"]["verification"]["since"] -= seconds
            writes.append(_SET_DETAILS(**call))
        self._write(writes)
        self.queues.waiting[:] = [
            m._replace(published_at=m.published_at - seconds) for m in self.queues.waiting
        ]

    def submit(self, conversation=None, **fields):
        asked = submission_of(conversation, **fields)
        while not self.run(submission.submit, asked):
            pass
        return asked.job_id

    def claim(self):
        return [
            claim.job for claim in self.run(steps.complete_and_claim, [], "loop", 100, "", lambda job: 0)[1]
        ]

    def complete(self, job, *calls, outdated=False):
        return self.run(steps.complete, job.id, job.claim, plan_for(job, reply(*calls), outdated))

    def job_calling(self, *calls, outdated=False, **fields):
        """A job whose first step made these calls, or answered if there are none. Gives its id and theirs."""
        job_id = self.submit(**fields)
        [job] = [job for job in self.claim() if job.id == job_id]
        assert self.complete(job, *calls, outdated=outdated)
        return job_id, *(call["id"] for call in self.snapshot().calls.values() if call["job_id"] == job_id)

    def start(self, call_id, name):
        """The token of a new attempt, or None if the call needs none."""
        token = unique()
        return token if self.run(attempts.start, call_id, TOOLS[name], "worker", token) else None

    def work(self, call_id, name, outcome=DONE):
        assert self.run(attempts.finish, call_id, self.start(call_id, name), outcome)

    def call(self, call_id):
        return self.snapshot().calls[call_id]

    def _write(self, queries):
        self.run(lambda tx: [tx.write(query) for query in queries])
