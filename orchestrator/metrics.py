"""The deployment's figures in Prometheus's format. Each series that can exist does, at 0 if need be."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, product
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from toolq.core.statuses import OPEN_JOB, OPEN_WAITS
from toolq.database.sql import Record
from toolq.store.fleet.registry import Fleet
from toolq.store.telemetry import facts
from toolq.store.telemetry.metrics import BUCKET_LABELS, Figures

_HOLDS = ("limit", "backoff", "duplicate", "approval", "result", "paused", "verify", "scheduled")
_ROLES = ("api", "loop", "worker")


class Scrape(Collector):
    def __init__(self, figures: Figures, fleet: Fleet, providers: Sequence[str]) -> None:
        self._figures, self._fleet, self._providers = figures, fleet, providers
        # A tool that was removed keeps its counters, so that no sum of them ever falls.
        named = {tool for _, tool, _ in figures.totals} | {group["name"] for group in figures.queued}
        named |= {group["tool"] for group in (*figures.awaiting, *figures.running, *figures.unresolved)}
        self._tools = sorted((named | fleet.tools.keys()) - {"", facts.OTHER_TOOL})

    def collect(self) -> Iterator[Metric]:
        yield from self._history()
        yield from self._providers_and_cost()
        yield from self._open_calls()
        yield from self._open_jobs()
        workers = {(name,): tool.workers for name, tool in self._fleet.tools.items()}
        yield _gauge("workers", "Live workers that serve the tool.", workers, tool=self._tools)
        processes = {(role,): count for role, count in self._fleet.processes.items()}
        yield _gauge(
            "processes", "Live processes. One that is API and loop is `loop`.", processes, role=_ROLES
        )

    def _history(self) -> Iterator[Metric]:
        tools, counter, histogram = self._tools, self._counter, self._histogram
        yield counter("jobs", "Jobs that ended.", outcome=facts.JOB_OUTCOMES)
        yield histogram("job_duration", "From a job's submission, or its retry, to its end.")
        yield counter("model_requests", "Requests to the model that ended.", outcome=facts.REQUEST_OUTCOMES)
        yield histogram("model_request_duration", "How long a request to the model took.")
        yield counter("tokens", "Tokens that the model reported.", type=("input", "output"))
        every_name = [*tools, facts.OTHER_TOOL]
        yield counter("calls", "Tool calls that ended.", tool=every_name, outcome=facts.CALL_OUTCOMES)
        yield counter("cache_hits", "Calls that the cache answered.", tool=tools)
        yield counter("attempts", "Attempts that ended.", tool=tools, outcome=facts.ATTEMPT_OUTCOMES)
        yield histogram("attempt_duration", "How long an attempt ran.", tools)
        yield histogram("attempt_wait", "How long an attempt waited for a limit and a worker.", tools)
        yield counter("takeovers", "Attempts taken back from a worker that died or stopped.", tool=tools)

    def _providers_and_cost(self) -> Iterator[Metric]:
        totals = self._figures.totals
        meaning = "Steps' requests that the provider answered, or failed for reasons of its own."
        requests = CounterMetricFamily("toolq_provider_requests", meaning, labels=["provider", "outcome"])
        for provider, outcome in product(self._providers, ("answered", "failed")):
            count = totals.get(("provider_requests", "", f"{outcome} {provider}"), 0)
            requests.add_metric([provider, outcome], count)
        yield requests
        dollars = totals.get(("cost_dollars", "", ""), 0)
        yield CounterMetricFamily("toolq_cost_dollars", "What the replies with a known price cost.", dollars)

    def _open_calls(self) -> Iterator[Metric]:
        figures, tools = self._figures, self._tools
        published = [group for group in figures.queued if group["waits_for"] == "worker"]
        depth, oldest = _by(published, "name"), _by(published, "name", value="oldest")
        yield _gauge("queue_depth", "Calls that a worker could take now.", depth, tool=tools)
        yield _gauge(
            "queue_oldest_wait_seconds", "How long the oldest of those has waited.", oldest, tool=tools
        )
        queued = [group | {"reason": OPEN_WAITS[group["waits_for"]].shown_as} for group in figures.queued]
        held = _by(queued, "name", "reason") | {
            (group["tool"], group["status"].removeprefix("awaiting_")): group["count"]
            for group in figures.awaiting
        }
        meaning = "Open calls that more workers would not start."
        yield _gauge("held_calls", meaning, held, tool=[*tools, facts.OTHER_TOOL], reason=_HOLDS)
        yield _gauge("running_attempts", "Attempts that are open.", _by(figures.running, "tool"), tool=tools)
        unresolved = _by(figures.unresolved, "tool")
        yield _gauge("unresolved_calls", "Unknown outcomes for a person to settle.", unresolved, tool=tools)

    def _open_jobs(self) -> Iterator[Metric]:
        figures = self._figures
        yield _gauge(
            "open_jobs", "Jobs that have not ended.", _by(figures.open_jobs, "status"), status=OPEN_JOB
        )
        yield _gauge("ready_jobs", "Jobs whose next step a loop could take now.", _by(figures.ready_jobs))
        oldest = _by(figures.ready_jobs, value="oldest")
        yield _gauge("ready_oldest_wait_seconds", "How long the oldest of those has waited.", oldest)

    def _counter(self, name: str, meaning: str, **labels: Sequence[str]) -> Metric:
        family = CounterMetricFamily(f"toolq_{name}", meaning, labels=list(labels))
        for values in product(*labels.values()):
            tool, label = (*values, "")[:2] if "tool" in labels else ("", values[0])
            family.add_metric(values, self._figures.totals.get((name, tool, label), 0))
        return family

    def _histogram(self, name: str, meaning: str, tools: Sequence[str] | None = None) -> Metric:
        totals = self._figures.totals
        labels = [] if tools is None else ["tool"]
        family = HistogramMetricFamily(f"toolq_{name}_seconds", meaning, labels=labels)
        for tool in [""] if tools is None else tools:
            counts = accumulate(totals.get((name, tool, bound), 0) for bound in BUCKET_LABELS)
            buckets = list(zip(BUCKET_LABELS, counts, strict=True))
            family.add_metric([tool] if tool else [], buckets, totals.get((name, tool, "sum"), 0))
        return family


def _by(groups: list[Record], *columns: str, value: str = "count") -> dict[tuple[str, ...], float]:
    return {tuple(group[column] for column in columns): max(0, group[value] or 0) for group in groups}


def _gauge(name: str, meaning: str, found: Mapping[Any, float], **labels: Sequence[str]) -> Metric:
    family = GaugeMetricFamily(f"toolq_{name}", meaning, labels=list(labels))
    for values in product(*labels.values()):
        family.add_metric(values, found.get(values, 0))
    return family
