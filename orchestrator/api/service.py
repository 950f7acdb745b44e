"""What every way of submitting and awaiting a job has in common."""

import asyncio
import time
from collections.abc import Callable, Collection, Coroutine, Iterator
from contextlib import aclosing
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from toolq.core import jsontext
from toolq.core.definition import ToolDefinition
from toolq.core.errors import Refused, not_found
from toolq.core.message import Message
from toolq.core.spec import READ_RESULT, JobSpec, Setup
from toolq.orchestrator import views
from toolq.orchestrator.api import teams
from toolq.orchestrator.api.bodies import ClientTool, JobRequest, JobSettings
from toolq.orchestrator.api.parsing import check_reread_fields
from toolq.orchestrator.api.watches import SETTLED, Tick, Watch, Watches
from toolq.orchestrator.runtime import Runtime
from toolq.schemas import schema_problem
from toolq.store.engine.rows import new_id
from toolq.store.engine.store import Store
from toolq.store.engine.transaction import Transaction
from toolq.store.fleet.registry import Fleet
from toolq.store.jobs import submission
from toolq.store.jobs.creation import Submission
from toolq.store.jobs.submission import AlreadySubmitted
from toolq.store.queries import reads

_SCHEMA_SECONDS = 3
_PREVIEW_CHARS = 200
# Jobs a second. No deployment is expected to accept one tenant's jobs faster.
_FASTEST_INTAKE = 5000


@dataclass(frozen=True, slots=True)
class Idempotency:
    key: str
    request: Any
    """What must be the same for the key to give the same job."""


class Service:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.settings, self.threads = runtime, runtime.settings, runtime.for_api
        self.watches = Watches(runtime)
        self.large_reads = asyncio.Lock()
        """Large replies take turns at one of the threads, so that other requests never queue behind them."""
        self._open_jobs: dict[str, tuple[int, float]] = {}
        self.unanswered_completions = 0
        self._background: set[asyncio.Task[None]] = set()

    async def submit(
        self,
        tenant: str,
        job_id: str,
        asked: JobRequest,
        idempotency: Idempotency | None,
        traceparent: str | None,
        transition: Callable[[Transaction, Submission], str | None] = submission.submit,
    ) -> str:
        """Store the job under this id. Gives that id, a steered job's, or that of a used key's job."""
        return await self.threads.call(
            self._submit, tenant, job_id, asked, idempotency, traceparent, transition
        )

    async def job(self, tenant: str, job_id: str, results: bool = True) -> views.View:
        return (await self.threads.call(self._read_job, tenant, job_id, results))[0]

    async def settled(
        self, tenant: str, job_id: str, seconds: float, watch: Watch, results: bool = True
    ) -> views.View:
        """Return the job once it is final or requires action, or as it is when the time is up."""
        read = partial(self._read_job, tenant=tenant, job_id=job_id, results=results)
        async with aclosing(self.watches.follow(watch, read, seconds)) as news:
            async for found in news:
                if not isinstance(found, Tick):
                    job, watch.seen = found
                    if job["status"] in SETTLED:
                        break
        return job

    def _read_job(self, store: Store, tenant: str, job_id: str, results: bool) -> tuple[views.View, int]:
        found = reads.job_with_calls(store, tenant, job_id)
        if found is None:
            raise not_found("job", job_id)
        return views.job(*found, self.runtime.catalog.fleet, results), found[0]["event_count"]

    async def in_batches(self, batches: Iterator[bool]) -> None:
        """For long work in the store. Between two batches, its thread serves the requests that wait."""
        while await self.threads.call(lambda _: next(batches, False)):
            pass

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        """For what must go on when its request has ended."""
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    def _submit(
        self,
        store: Store,
        tenant: str,
        job_id: str,
        asked: JobRequest,
        idempotency: Idempotency | None,
        traceparent: str | None,
        transition: Callable[[Transaction, Submission], str | None],
    ) -> str:
        def store_job(store: Store, key: str | None, request_hash: str | None) -> str:
            self.runtime.budgets.require_funds(tenant)
            fleet = self.fleet_for(tenant, asked)
            job = teams.with_agent(asked, fleet)
            spec = self.spec_for(job, fleet)
            self.check_models(tenant, job.model or self.settings.model, spec)
            self.count_against_limit(store, tenant)
            stored = Submission(
                job_id=job_id,
                tenant=tenant,
                conversation_id=job.conversation_id or new_id("conv"),
                messages=Message.from_client(job.messages()),
                model=job.model or self.settings.model,
                agent=job.agent,
                agent_version=fleet.agents[job.agent].version if job.agent else None,
                spec=spec,
                action_timeout=job.action_timeout,
                preview=job.prompt()[:_PREVIEW_CHARS],
                user=job.user,
                private=job.private,
                metadata=job.metadata,
                if_busy=job.if_busy,
                most_unread=self.settings.max_input_messages,
                most_unread_bytes=self.settings.max_body_bytes,
                idempotency_key=key,
                request_hash=request_hash,
                webhooks=self.settings.webhook_url is not None,
                watched=job.stream,
                traceparent=traceparent,
            )
            while not (accepted := store.run(transition, stored)):
                pass
            return accepted

        return self.once(store, tenant, idempotency, store_job)

    def once(
        self,
        store: Store,
        tenant: str,
        idempotency: Idempotency | None,
        store_job: Callable[[Store, str | None, str | None], str],
    ) -> str:
        """The id of the job that the key has, or else the one that `store_job` makes with its two hashes."""
        if idempotency is None:
            return store_job(store, None, None)
        key = jsontext.fingerprint(tenant, idempotency.key)
        request_hash = jsontext.fingerprint(idempotency.request)
        try:
            return store_job(store, key, request_hash)
        except AlreadySubmitted as replay:
            earlier = replay.earlier
        except Refused:
            # A job that was accepted is given back even if it would not be accepted today.
            if not (found := store.rows(submission.BY_IDEMPOTENCY_KEY(key=key))):
                raise
            earlier = found[0]
        if earlier["request_hash"] != request_hash:
            message = f"This Idempotency-Key was used for another request: {earlier['id']}."
            raise Refused(409, "idempotency_conflict", message)
        return str(earlier["id"])

    def tools(self, tenant: str) -> dict[str, ToolDefinition]:
        """Those that the tenant may call with no model."""
        catalog = self.runtime.catalog
        fleet = catalog.offered_to(tenant, catalog.fleet if catalog.knows(()) else catalog.refresh())
        return {name: each.definition for name, each in fleet.tools.items() if not fleet.names_agent(name)}

    def tool(self, tenant: str, name: str) -> ToolDefinition:
        if name not in self.tools(tenant):
            self.runtime.catalog.refresh()
        known = self.tools(tenant)
        if name in known:
            return known[name]
        if self.runtime.catalog.offered_to(tenant).names_agent(name):
            message = f"name: {name!r} is an agent, which needs a model. Submit a job with it as the `agent`."
            raise Refused(422, "unknown_tool", message)
        raise _unknown_tool("name", name, known)

    def changed_setup(
        self, store: Store, tenant: str, job_id: str, changes: JobSettings, given: Collection[str]
    ) -> Setup:
        """A job's settings with the `given` ones changed, checked as a new job's are. Null is the default."""
        old = reads.setup_of(store, tenant, job_id)
        if old is None:
            raise not_found("job", job_id)
        names = JobSettings.model_fields.keys() & JobSpec.__dataclass_fields__.keys()
        clients = [ClientTool.model_validate(function) for function in old.spec.client_tools]
        keeps = self.runtime.catalog.offered_to(tenant).keeps
        fields: dict[str, Any] = {name: getattr(old.spec, name) for name in names} | {
            "model": old.model,
            "action_timeout": old.action_timeout,
            "tools": [*filter(keeps, (*old.spec.tools, *old.spec.sub_agents)), *clients],
            "tool_choice": JobSettings.model_validate({"tool_choice": old.spec.tool_choice}).tool_choice,
        }
        asked = JobRequest.model_construct(**fields | {name: getattr(changes, name) for name in given})
        new = self.spec_for(asked, self.fleet_for(tenant, asked))
        # Its sub-agents keep their versions, unless it is given other tools.
        of_tools = ("client_tools", *(("sub_agents", "team", "levels_below") if "tools" in given else ()))
        spec = replace(old.spec, **{name: getattr(new, name) for name in (*names, *of_tools)})
        self.check_models(tenant, asked.model or self.settings.model, spec)
        return Setup(asked.model or self.settings.model, asked.action_timeout, spec)

    def fleet_for(self, tenant: str, asked: JobRequest) -> Fleet:
        """One view for the whole request, so that its agents are all from one deploy."""
        catalog, names = self.runtime.catalog, asked.worker_tools()
        if asked.agent in catalog.fleet.agents:
            names += catalog.fleet.agents[asked.agent].definition.tool_names
        # The defaults have no names to miss, so only a notice would show that the copy lacks a new one.
        unsure = (asked.agent or asked.offers_default_tools()) and not self.runtime.notices.heard
        missing = asked.agent and asked.agent not in catalog.fleet.agents
        fresh = catalog.knows(names) and not unsure and not missing
        return catalog.offered_to(tenant, catalog.fleet if fresh else catalog.refresh())

    def spec_for(self, asked: JobRequest, fleet: Fleet) -> JobSpec:
        """What the loop will need, once the tools and schemas are known to be usable."""
        return teams.with_team(self._own_spec(asked, fleet), fleet, self.settings, self._own_spec)

    def _own_spec(self, asked: JobRequest, fleet: Fleet) -> JobSpec:
        clients = asked.client_tools()
        reread = {
            name: getattr(asked, name)
            for name in ("instructions", "model_params", "metadata", "output_schema")
        }
        check_reread_fields(reread | {"tools": clients}, self.settings)
        names = self._worker_tools(asked, fleet, {function["name"] for function in clients})
        offered = [*names, *(function["name"] for function in clients)]
        if len(offered) > self.settings.max_tools:
            raise _invalid(
                f"tools: {len(offered)} are offered, past TOOLQ_MAX_TOOLS ({self.settings.max_tools})."
            )
        forced = asked.forced_tool()
        if forced and forced not in offered:
            raise _invalid(f"tool_choice: {forced!r} is not among the job's tools.")
        if asked.tool_choice == "required" and not offered:
            raise _invalid("tool_choice: `required` needs a tool, and the job has none.")

        schemas = {f"tools: the parameters of {f['name']!r}": f.get("parameters") for f in clients}
        give_up_at = time.thread_time() + _SCHEMA_SECONDS
        for place, schema in ({"output_schema": asked.output_schema} | schemas).items():
            if schema is not None and (problem := schema_problem(schema)):
                raise _invalid(f"{place}: {problem}")
            if time.thread_time() > give_up_at:
                raise _invalid("tools: their schemas take too long to read. Make them smaller or fewer.")
        sub_agents = tuple(filter(fleet.names_agent, names))
        names = [name for name in names if name not in sub_agents]
        return JobSpec(**asked.spec_fields(), tools=names, client_tools=clients, sub_agents=sub_agents)

    def _worker_tools(self, asked: JobRequest, fleet: Fleet, taken: set[str]) -> list[str]:
        named, known = asked.worker_tools(), fleet.tools
        for name in named:
            if name != READ_RESULT and name not in known and name not in fleet.agents:
                raise _unknown_tool(
                    f"tools, with the agent {asked.agent!r}" if asked.agent else "tools", name, known
                )
        if asked.offers_default_tools():
            patterns = self.settings.default_tool_patterns
            tools = (name for name in known if not fleet.names_agent(name))
            named = [name for name in tools if any(fnmatchcase(name, pattern) for pattern in patterns)]
        return [name for name in named if name not in taken]

    def check_models(self, tenant: str, model: str, spec: JobSpec) -> None:
        self.runtime.budgets.require_prices(tenant, model, spec)

    def count_against_limit(self, store: Store, tenant: str) -> None:
        """A count in SQL reads every open job, so it is made only when the tenant may be at its limit."""
        most = self.settings.max_open_jobs
        count, counted_at = self._open_jobs.get(tenant, (0, float("-inf")))
        others_could_fill_in = max(1, (most - count) / _FASTEST_INTAKE)
        if count >= most or time.monotonic() - counted_at > others_could_fill_in:
            count, counted_at = store.rows(submission.COUNT_OPEN(tenant=tenant))[0]["count"], time.monotonic()
        self._open_jobs[tenant] = count + 1, counted_at
        if count >= most:
            message = f"The tenant has {count:,} open jobs, which is TOOLQ_MAX_OPEN_JOBS. Try again later."
            raise Refused(429, "too_many_jobs", message, {"retry-after": "5"})


def _unknown_tool(field: str, name: str, known: Collection[str]) -> Refused:
    registered = ", ".join(list(known)[:50]) or "none"
    return Refused(
        422, "unknown_tool", f"{field}: no worker has registered {name[:100]!r}. Registered: {registered}."
    )


def _invalid(message: str) -> Refused:
    return Refused(422, "invalid_request", message)
