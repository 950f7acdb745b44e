"""One step of a claimed job: from its history to a request, and from the reply to a plan."""

import asyncio
import random
from collections.abc import Callable
from dataclasses import replace

from toolq.core import jsontext
from toolq.core.codes import Code
from toolq.core.model_failure import FailureKind
from toolq.core.outcome import Failure
from toolq.core.plan import Plan, PlannedCall
from toolq.core.route import Route
from toolq.core.spec import JobKind, JobSpec
from toolq.core.usage import Payment
from toolq.orchestrator.budgets import no_price
from toolq.orchestrator.loop import read_result
from toolq.orchestrator.loop.capacity import Share
from toolq.orchestrator.loop.context import offer_for, request_for
from toolq.orchestrator.loop.decision import decide
from toolq.orchestrator.loop.fitting import Fitting
from toolq.orchestrator.loop.histories import History
from toolq.orchestrator.providers.openai.reading import APIS
from toolq.orchestrator.providers.router import Choice, Router
from toolq.orchestrator.providers.types import ModelFailure, ModelRequest, Reply
from toolq.orchestrator.runtime import Runtime, until_stored
from toolq.store.engine.rows import Job
from toolq.store.jobs.claims import Claim

_FIRST_RETRY = 0.5
_LONGEST_RETRY = 60
# A provider's own SDK builds objects for each token, which takes several times the CPU.
_ADAPTED_STREAM_COST = 5


def _size_of_settings(spec: JobSpec) -> int:
    """Count only what a client sent, because all jobs share the definitions of the workers' tools."""
    sent = [each for each in (spec.client_tools, spec.output_schema, spec.model_params) if each]
    return len(spec.instructions or "") + sum(len(jsontext.dumps(each)) for each in sent)


class Stepper:
    """It does not store the step, and knows nothing of when one is taken."""

    def __init__(self, runtime: Runtime, router: Router, read_pause: Callable[[], float]) -> None:
        self._threads, self._settings, self._catalog = runtime.for_loop, runtime.settings, runtime.catalog
        self._models, self._prices, self._budgets = runtime.models, runtime.prices, runtime.budgets
        self._router, self._read_pause = router, read_pause

    async def choose(self, claim: Claim) -> Choice:
        """Raises `ModelFailure` where a budget forbids any request."""
        job = claim.job
        if message := self._budgets.exhausted(job.tenant):
            raise ModelFailure(message, FailureKind.OVER_BUDGET)
        # Unusable replies are paid for, and are no steps, after which these limits are checked.
        if job.model_failures and (spent := job.allowance.overspent(claim.spec)):
            raise ModelFailure(spent.message, FailureKind.OVER_BUDGET, code=spent.code)
        models = [(each, await self._prices.look_up(each)) for each in self._models.with_fallbacks(job.model)]
        # A budget may have been set since the job was accepted.
        if self._budgets.applies_to(job.tenant, claim.spec):
            models = [(entry, tariff) for entry, tariff in models if tariff]
            if not models:
                raise ModelFailure(no_price(job.model), FailureKind.OVER_BUDGET)
        return self._router.choose(models, claim.tried)

    async def ask(
        self,
        claim: Claim,
        choice: Choice,
        history: History,
        on_text: Callable[[str], None],
        paid: list[Payment],
        share: Share,
    ) -> Reply:
        """Raises `ModelFailure` or `ClaimLost`. In any case, `paid` gets what has yet to be charged."""

        async def ask_and_note(request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
            share.resize(history.size() + settings_size)
            try:
                reply = await choice.ask(request, on_text)
            except ModelFailure as failure:
                self._budgets.note(claim.job.tenant, failure.usage.nanodollars if failure.usage else 0)
                raise
            self._budgets.note(claim.job.tenant, reply.usage.nanodollars)
            return reply

        if not self._catalog.knows(claim.spec.tools):
            await until_stored(lambda: asyncio.to_thread(self._catalog.refresh))
        fleet = self._catalog.offered_to(claim.job.tenant)
        tools = (fleet.tools[name].definition for name in claim.spec.tools if name in fleet.tools)
        history.name_files(bool(claim.spec.sub_agents) or any(tool.policy.takes_files for tool in tools))
        for entry in claim.new_messages:
            history.add(entry.position, entry.job_id, entry.message)
        request, settings_size = request_for(claim.job, claim.spec, fleet), _size_of_settings(claim.spec)
        if request.stream:
            request = replace(request, read_pause=self._read_pause)
            share.count_streams(1 if choice.provider.api in APIS else _ADAPTED_STREAM_COST)
        is_read = history.end >= claim.job.message_count
        await share.reserve(history.size() + settings_size if is_read else None)
        fitting = Fitting(self._threads, self._settings, claim, history, ask_and_note, choice.is_fallback)
        try:
            return await fitting.ask(request, on_text)
        finally:
            paid += fitting.unrecorded

    async def plan(self, claim: Claim, reply: Reply) -> Plan:
        # By the tools as they are now: a deploy may have added a safeguard while the model was answering.
        offer = offer_for(claim.spec, self._catalog.offered_to(claim.job.tenant))
        message = self._budgets.exhausted(claim.job.tenant)
        out_of_funds = Failure(Code.COST_BUDGET, message) if message else None
        arguments = claim.job, claim.spec, offer, reply, self._settings.max_step_calls, out_of_funds
        if claim.spec.client_tools or claim.spec.output_schema is not None:
            plan = await asyncio.to_thread(decide, *arguments)  # a client's schema can take seconds
        else:
            plan = decide(*arguments)
        # A replay's fork has none of the results, so what was read is recorded like any other outcome.
        if claim.spec.reads_results and not plan.ends_job and claim.job.kind != JobKind.REPLAY:
            return replace(plan, calls=[await self._run_built_in(claim.job, call) for call in plan.calls])
        return plan

    def retry_delay(self, job: Job, failure: ModelFailure) -> float | None:
        """Return the wait before a retry, or None if the job must fail. `Retry-After` only lengthens it."""
        if failure.falls_back:
            return 0
        if not failure.retryable or job.model_failures >= self._settings.model_retries:
            return None
        backoff: float = min(_FIRST_RETRY * 2 ** min(job.model_failures, 16), _LONGEST_RETRY)
        return max(backoff * random.uniform(1, 1.25), failure.retry_after or 0)

    async def _run_built_in(self, job: Job, call: PlannedCall) -> PlannedCall:
        """Run the built-in tool before the step is stored, so that no transaction reads a large result."""
        if call.route != Route.ORCHESTRATOR or call.failure:
            return call
        return await until_stored(lambda: self._threads.call(read_result.run, job.conversation_key, call))
