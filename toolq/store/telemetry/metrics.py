"""Adds facts up into totals, and counts the open work. No query here reads a finished job or call."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass

from sqlalchemy import Double, case, delete, func, select, text

from toolq.core import jsontext
from toolq.core.statuses import AWAITING, OPEN_JOB, CallStatus
from toolq.core.usage import NANODOLLARS, Usage
from toolq.database.sql import CLOCK, Among, Arg, Now, Record, Sql, upsert
from toolq.store.engine.store import Store
from toolq.store.engine.tables import calls, facts, jobs, tool_minutes, tools, totals
from toolq.store.engine.tables.call_tables import RESOLVABLE
from toolq.store.engine.transaction import Transaction
from toolq.store.telemetry import spending
from toolq.store.telemetry.facts import OTHER_TOOL

BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0, float("inf"))
BUCKET_LABELS = [*map(str, BUCKETS[:-1]), "+Inf"]
MINUTES_KEPT = 24 * 60
_BATCH = 2000
_HEARD_AT = "provider_heard_at"

# Two statements: PostgreSQL plans `IN (SELECT ...)` for a table that is usually empty as a quadratic loop.
_oldest_facts = select(facts).order_by(facts.c.id).limit(_BATCH)
_TAKE_FACTS = Sql(_oldest_facts.with_for_update(skip_locked=True))
_AWAIT_FACTS = Sql(_oldest_facts.with_for_update())
_DELETE_FACTS = Sql(delete(facts).where(Among(facts.c.id, "ids")))
_FACTS = Sql(select(facts.c.at, facts.c["items"]).order_by(facts.c.id))
_TOOL_NAMES = Sql(select(tools.c.name).distinct())
_TOTALS = Sql(select(totals))
_ADD_TO_TOTAL = upsert(totals, on_conflict={"value": totals.c.value + Arg("value", Double())})
_later = Arg("value", Double())
_MOVE_FORWARD = upsert(totals, on_conflict={"value": _later}, where=totals.c.value < _later)
_LAST_HEARD = Sql(select(totals).where(totals.c.metric == _HEARD_AT))
_minutes, _longest = tool_minutes.c, Arg("longest", Double())
_ADD_TO_MINUTE = upsert(
    tool_minutes,
    on_conflict={
        "attempts": _minutes.attempts + Arg("attempts"),
        "errors": _minutes.errors + Arg("errors"),
        "seconds": _minutes.seconds + Arg("seconds", Double()),
        "longest": case((_minutes.longest > _longest, _minutes.longest), else_=_longest),
    },
)
_MINUTES = Sql(
    select(tool_minutes).where(
        _minutes.tenant == Arg("tenant"), _minutes.at > Now() - Arg("seconds", Double())
    )
)
_DROP_OLD_MINUTES = Sql(delete(tool_minutes).where(_minutes.at < Now() - 60 * MINUTES_KEPT))

_count = func.count().label("count")
_QUEUED = Sql(
    select(calls.c.waits_for, calls.c.name, _count, (Now() - func.min(calls.c.published_at)).label("oldest"))
    .where(calls.c.status == CallStatus.QUEUED)
    .group_by(calls.c.waits_for, calls.c.name)
)
_tool = case((calls.c.options.is_(None), OTHER_TOOL), else_=calls.c.name).label("tool")
_AWAITING = Sql(
    select(calls.c.status, _tool, _count).where(calls.c.status.in_(AWAITING)).group_by(calls.c.status, _tool)
)
_RUNNING = Sql(select(_tool, _count).where(calls.c.worker.is_not(None)).group_by(_tool))
_UNRESOLVED = Sql(select(_tool, _count).where(text(RESOLVABLE)).group_by(_tool))
_OPEN_JOBS = Sql(select(jobs.c.status, _count).where(jobs.c.status.in_(OPEN_JOB)).group_by(jobs.c.status))
_READY_JOBS = Sql(
    select(_count, (Now() - func.min(jobs.c.ready_at)).label("oldest")).where(jobs.c.ready_at <= Now())
)


@dataclass(slots=True)
class Minute:
    """The attempts and errors of one tenant and tool within one minute."""

    attempts: int = 0
    errors: int = 0
    seconds: float = 0
    longest: float = 0

    def add(self, attempts: int, errors: int, seconds: float, longest: float) -> None:
        self.attempts += attempts
        self.errors += errors
        self.seconds += seconds
        self.longest = max(self.longest, longest)


class Tally:
    """The sums of some facts. In a histogram's totals, the label is a bucket's upper bound, or `sum`."""

    def __init__(self, rows: list[Record], registered: Container[str]) -> None:
        self.totals: defaultdict[tuple[str, str, str], float] = defaultdict(float)
        self.minutes: defaultdict[tuple[str, float, str], Minute] = defaultdict(Minute)
        self.heard_at: dict[tuple[str, str], float] = {}
        """When each provider and model last answered, and last failed."""
        totals = self.totals
        for row in rows:
            for fact in row["items"]:
                match fact:
                    case ["attempt", tenant, tool, outcome, seconds, waited, taken_over]:
                        totals["attempts", tool, outcome] += 1
                        if taken_over:
                            totals["takeovers", tool, ""] += 1
                        self._observe("attempt_duration", tool, seconds)
                        self._observe("attempt_wait", tool, waited)
                        minute = self.minutes[tenant, row["at"] // 60 * 60, tool]
                        minute.add(1, int(outcome not in ("completed", "cancelled")), seconds, seconds)
                    case ["call_error", tenant, tool] if tool in registered:
                        self.minutes[tenant, row["at"] // 60 * 60, tool].errors += 1
                    case ["call", tool, outcome, cached]:
                        totals["calls", tool, outcome] += 1
                        if cached:
                            totals["cache_hits", tool, ""] += 1
                    case ["request", outcome, seconds, input_tokens, output_tokens]:
                        totals["model_requests", "", outcome] += 1
                        totals["tokens", "", "input"] += input_tokens
                        totals["tokens", "", "output"] += output_tokens
                        self._observe("model_request_duration", "", seconds)
                    case ["tokens", input_tokens, output_tokens]:
                        totals["tokens", "", "input"] += input_tokens
                        totals["tokens", "", "output"] += output_tokens
                    case ["provider", provider, outcome]:
                        totals["provider_requests", "", f"{outcome} {provider}"] += 1
                        self.heard_at[provider, outcome] = row["at"]
                    case ["model_failure", model]:
                        self.heard_at[model_label(model), "failed"] = row["at"]
                    case ["usage", _, _, _, model, _, _, counts]:
                        self.heard_at[model_label(model), "answered"] = row["at"]
                        totals["cost_dollars", "", ""] += Usage(*counts).nanodollars / NANODOLLARS
                    case ["job", outcome, seconds]:
                        totals["jobs", "", outcome] += 1
                        self._observe("job_duration", "", seconds)
                    case ["refusal", name, outcome]:
                        totals["calls", name if name in registered else OTHER_TOOL, outcome] += 1

    def _observe(self, metric: str, tool: str, seconds: float) -> None:
        self.totals[metric, tool, BUCKET_LABELS[bisect_left(BUCKETS, seconds)]] += 1
        self.totals[metric, tool, "sum"] += seconds


def model_label(name: str) -> str:
    """A model's name may be any text, and must not be taken for a provider's."""
    return f"model {jsontext.fingerprint(name)}"


def drain(store: Store, *, wait_for_others: bool = False) -> None:
    """Move the stored facts into the totals. Any number of processes may do so at once."""
    while store.run(_drain_batch, _AWAIT_FACTS if wait_for_others else _TAKE_FACTS) == _BATCH:
        pass


def _drain_batch(tx: Transaction, take: Sql) -> int:
    """The totals are written in order, so that two of these wait for each other but never deadlock."""
    taken, names = tx.read(take(), _TOOL_NAMES())
    if taken:
        tx.write(_DELETE_FACTS(ids=[row["id"] for row in taken]))
    tally = Tally(taken, {row["name"] for row in names})
    for (metric, tool, label), value in sorted(tally.totals.items()):
        tx.write(_ADD_TO_TOTAL(metric=metric, tool=tool, label=label, value=value))
    for (tenant, at, tool), minute in sorted(tally.minutes.items()):
        sums = {name: getattr(minute, name) for name in Minute.__dataclass_fields__}
        tx.write(_ADD_TO_MINUTE(tenant=tenant, at=at, tool=tool, **sums))
    for (provider, outcome), at in sorted(tally.heard_at.items()):
        tx.write(_MOVE_FORWARD(metric=_HEARD_AT, tool="", label=f"{outcome} {provider}", value=at))
    spending.add_up(tx, taken)
    return len(taken)


def read_providers(store: Store) -> dict[tuple[str, str], float]:
    """When each provider or `model_label` last `answered`, and last `failed`, on any orchestrator."""
    drain(store)
    labelled = [(row["label"].partition(" "), row["value"]) for row in store.rows(_LAST_HEARD())]
    return {(provider, outcome): at for (outcome, _, provider), at in labelled}


def drop_old_minutes(tx: Transaction) -> None:
    tx.write(_DROP_OLD_MINUTES())


@dataclass(frozen=True, slots=True)
class Figures:
    """The whole deployment at one moment."""

    totals: dict[tuple[str, str, str], float]
    queued: list[Record]
    awaiting: list[Record]
    running: list[Record]
    unresolved: list[Record]
    open_jobs: list[Record]
    ready_jobs: list[Record]


def read_figures(store: Store) -> Figures:
    """The facts that another process is draining just now are still there to read, and are added."""
    drain(store)
    gauges = (_QUEUED(), _AWAITING(), _RUNNING(), _UNRESOLVED(), _OPEN_JOBS(), _READY_JOBS())
    stored, left, names, *open_work = store.read(_TOTALS(), _FACTS(), _TOOL_NAMES(), *gauges)
    sums = Tally(left, {row["name"] for row in names}).totals
    for total in stored:
        sums[total["metric"], total["tool"], total["label"]] += total["value"]
    return Figures(dict(sums), *open_work)


def read_minutes(store: Store, tenant: str, count: int) -> list[tuple[str, float, Minute]]:
    """The tenant's last minutes, the current one included, by tool and then oldest first."""
    drain(store)
    recent = _MINUTES(tenant=tenant, seconds=60 * count)
    stored, left, names, [clock] = store.read(recent, _FACTS(), _TOOL_NAMES(), CLOCK)
    minutes = Tally(left, {row["name"] for row in names}).minutes
    for row in stored:
        minutes[tenant, row["at"], row["tool"]].add(*(row[name] for name in Minute.__dataclass_fields__))
    since = clock["now"] - 60 * count
    own = [(tool, at, sums) for (whose, at, tool), sums in minutes.items() if whose == tenant and at > since]
    return sorted(own, key=lambda entry: entry[:2])
