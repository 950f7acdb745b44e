"""The one way in for a job. Its methods block, so a coroutine calls them through `StoreThreads`."""

import time
from collections.abc import Callable
from functools import partial

from toolq.core import jsontext
from toolq.core.errors import Refused
from toolq.core.message import preview_of
from toolq.core.spec import JobKind, Setup
from toolq.greenlets import off_loop
from toolq.orchestrator.admission.direct import plan_call
from toolq.orchestrator.admission.draft import JobDraft
from toolq.orchestrator.admission.limits import check_files
from toolq.orchestrator.admission.specs import Specs
from toolq.orchestrator.budgets import Budgets
from toolq.orchestrator.catalog import Catalog
from toolq.orchestrator.notices import Notices
from toolq.settings import Settings
from toolq.store.engine.rows import new_id
from toolq.store.engine.store import Store
from toolq.store.engine.transaction import Transaction
from toolq.store.fleet.specs import save_agents
from toolq.store.jobs import direct, submission
from toolq.store.jobs.creation import Submission
from toolq.store.jobs.submission import AlreadySubmitted

StoreJob = Callable[[Transaction, Submission], str | None]
"""`submission.submit`, or a transition that calls it and stores something of its own in the same commit."""

# Jobs a second. No deployment is expected to accept one tenant's jobs faster.
_FASTEST_INTAKE = 5000


class Admission:
    def __init__(
        self, settings: Settings, store: Store, catalog: Catalog, budgets: Budgets, notices: Notices
    ) -> None:
        self._settings, self._store, self._catalog, self._budgets = settings, store, catalog, budgets
        self._notices = notices
        self._specs: dict[str, Specs] = {}
        self._open_jobs: dict[tuple[str, bool], tuple[int, float]] = {}

    def admit(self, draft: JobDraft, tenant: str, store_job: StoreJob = submission.submit) -> str:
        """Check the draft and store its job, or raise `Refused`.

        Returns the draft's `job_id`, that of a job that it steered, or that of its idempotency key's job.
        """
        if draft.idempotency is None:
            return self._admit(draft, tenant, store_job)
        key = jsontext.fingerprint(tenant, draft.idempotency.key)
        request_hash = jsontext.fingerprint(draft.idempotency.request)
        try:
            return self._admit(draft, tenant, store_job, key, request_hash)
        except AlreadySubmitted as repeat:
            earlier = repeat.earlier
        except Refused:
            # A job that was accepted is given back even if it would not be accepted today.
            if not (found := self._store.rows(submission.BY_IDEMPOTENCY_KEY(key=key))):
                raise
            earlier = found[0]
        if earlier["request_hash"] != request_hash:
            message = f"This Idempotency-Key was used for another request: {earlier['id']}."
            raise Refused(409, "idempotency_conflict", message)
        return str(earlier["id"])

    def check(self, draft: JobDraft, tenant: str) -> Setup:
        """Refuse as `admit` would before it opens the conversation, or return what the job would run with."""
        self._budgets.require_funds(tenant)
        setup = self.resolve(draft, tenant)
        self._count_open_job(tenant, waits=(draft.run_at or 0) > self._catalog.access.now())
        return setup

    def resolve(self, draft: JobDraft, tenant: str) -> Setup:
        """Check the draft's settings and fill in the rest. A retry or a resumption needs only this."""
        setup = self.specs_for(draft, tenant).resolve(draft)
        self._budgets.require_prices(tenant, setup.spec)
        save_agents(self._store, setup.spec)
        return setup

    def specs_for(self, draft: JobDraft, tenant: str) -> Specs:
        """Read the fleet again if this process's copy may lack something that the draft needs."""
        catalog, tools = self._catalog, draft.settings.get("tools")
        names = [draft.call.name] if draft.call else [tool for tool in tools or () if isinstance(tool, str)]
        if agent := catalog.fleet.agents.get(draft.agent or ""):
            names += agent.definition.tool_names
        # A new version of an agent, or a new default tool, has no name to miss. Only a notice tells of it.
        unsure = (draft.agent or (tools is None and not draft.call)) and not self._notices.heard
        if unsure or (draft.agent and not agent) or not catalog.knows(names):
            off_loop(catalog.refresh)
        fleet, specs = catalog.offered_to(tenant), self._specs.get(tenant)
        if specs is None or specs.fleet is not fleet:
            specs = self._specs[tenant] = Specs(fleet, self._settings)
        return specs

    def if_busy_of(self, draft: JobDraft) -> str:
        agent = self._catalog.fleet.agents.get(draft.agent or "")
        return draft.if_busy or (agent and agent.definition.settings.get("if_busy")) or "enqueue"

    def _admit(
        self,
        draft: JobDraft,
        tenant: str,
        store_job: StoreJob,
        key: str | None = None,
        request_hash: str | None = None,
    ) -> str:
        settings = self._settings
        check_files(draft.messages, settings)
        if draft.call:
            draft, setup, call = plan_call(draft, tenant, self.specs_for(draft, tenant).fleet, settings)
            store_job = partial(direct.submit, call=call)
            self._count_open_job(tenant)
        else:
            setup = self.check(draft, tenant)
        job = Submission(
            job_id=draft.job_id,
            tenant=tenant,
            conversation_id=draft.conversation_id or new_id("conv"),
            messages=list(draft.messages),
            preview=draft.preview or preview_of(draft.messages),
            spec=setup.spec,
            agent=setup.agent,
            agent_version=setup.agent_version,
            overrides=setup.overrides,
            user=draft.user,
            private=draft.private,
            by_token=draft.by_token,
            metadata=draft.metadata,
            run_at=draft.run_at,
            schedule=draft.schedule,
            if_busy=self.if_busy_of(draft),
            most_unread=settings.max_input_messages,
            most_unread_bytes=settings.max_body_bytes,
            kind=JobKind.DIRECT if draft.call else JobKind.REPLAY if draft.replay_of else JobKind.REQUEST,
            cause_id=draft.replay_of,
            idempotency_key=key,
            request_hash=request_hash,
            webhooks=settings.webhook_url is not None and draft.replay_of is None,
            watched=setup.spec.stream,
            traceparent=draft.traceparent,
        )
        while not (accepted := self._store.run(store_job, job)):
            pass
        return accepted

    def _count_open_job(self, tenant: str, waits: bool = False) -> None:
        """Jobs that wait for their `run_at` are counted apart, so that they never keep today's work out.

        A count in SQL reads every such job, so it is made only when the tenant may be at its limit.
        """
        most = self._settings.max_open_jobs
        count, counted_at = self._open_jobs.get((tenant, waits), (0, float("-inf")))
        others_could_fill_in = max(1, (most - count) / _FASTEST_INTAKE)
        if count >= most or time.monotonic() - counted_at > others_could_fill_in:
            counting = submission.COUNT_WAITING if waits else submission.COUNT_OPEN
            count = self._store.rows(counting(tenant=tenant))[0]["count"]
            counted_at = time.monotonic()
        self._open_jobs[tenant, waits] = count + 1, counted_at
        if count >= most:
            kind = "scheduled" if waits else "open"
            message = f"The tenant has {count:,} {kind} jobs, which is TOOLQ_MAX_OPEN_JOBS. Try again later."
            raise Refused(429, "too_many_jobs", message, {"retry-after": "5"})
