"""Sees one claim through: it has the model asked, and stores the reply or the failure."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from toolq import logs
from toolq.core.message import Message, Origin
from toolq.core.model_failure import FailureKind, StepFailure
from toolq.core.usage import Payment
from toolq.orchestrator.loop.capacity import Share
from toolq.orchestrator.loop.histories import Histories, History
from toolq.orchestrator.loop.reading import ClaimLost
from toolq.orchestrator.loop.step import Stepper
from toolq.orchestrator.loop.step_text import StepText
from toolq.orchestrator.providers.router import Choice
from toolq.orchestrator.providers.types import ModelFailure
from toolq.orchestrator.runtime import Runtime, until_stored
from toolq.store.engine.rows import Job
from toolq.store.jobs import charges, steps
from toolq.store.jobs.claims import Claim

log = logging.getLogger("toolq.loop")


@dataclass(slots=True)
class OpenStep:
    job: Job
    share: Share
    text: StepText
    task: asyncio.Task[None] = field(init=False)
    asking: bool = True


class StepTaker:
    def __init__(
        self,
        runtime: Runtime,
        stepper: Stepper,
        histories: Histories,
        store_with_next_batch: Callable[[steps.Answered], Awaitable[bool]],
    ) -> None:
        self._runtime, self._threads = runtime, runtime.for_loop
        self._stepper, self._histories = stepper, histories
        self._store_with_next_batch = store_with_next_batch

    async def take(self, step: OpenStep, history: History, claim: Claim) -> None:
        job, choice = step.job, None
        with logs.about(job_id=job.id):
            try:
                choice = await self._stepper.choose(claim)
                await self._ask_and_store(
                    step, claim, choice, history.for_model(choice.provider, choice.entry.model)
                )
            except ClaimLost:
                pass
            except ModelFailure as failure:
                await self._fail(step, failure, choice)
            except Exception as error:
                log.exception("The step failed.")
                cause = f"toolq could not take the step: {type(error).__name__}."
                await self._fail(step, ModelFailure(cause, FailureKind.INTERNAL), choice)

    async def _ask_and_store(self, step: OpenStep, claim: Claim, choice: Choice, history: History) -> None:
        job = step.job
        paid: list[Payment] = []
        try:
            reply = await self._stepper.ask(claim, choice, history, step.text.write, paid, step.share)
            step.asking = False
            plan, entry = await self._stepper.plan(claim, reply), choice.entry
            plan = replace(plan, provider=entry.provider, api=choice.provider.api, served_model=entry.model)
            if stored := await self._store(steps.Answered(job.id, job.claim, plan)):
                paid.clear()
        finally:
            if paid:
                step.asking = False
                await until_stored(lambda: self._threads.run(charges.charge_unused, job, paid))
        if any((call.options or {}).get("approval") for call in plan.calls):
            self._histories.forget(job.conversation_key)  # a person may take days
        elif stored:
            history.add(job.message_count, job.id, Message(plan.message, Origin.MODEL, plan.raw))
            self._histories.keep(job, history)

    async def _store(self, answered: steps.Answered) -> bool:
        """With the next batch. Alone if that fails, or if its effects' locks could hold one up."""
        has_effects = any(call.effects for call in answered.plan.calls)
        if not has_effects and await self._store_with_next_batch(answered):
            return True
        return await until_stored(
            lambda: self._threads.run(steps.complete, answered.job_id, answered.token, answered.plan)
        )

    async def _fail(self, step: OpenStep, failure: ModelFailure, choice: Choice | None) -> None:
        # Otherwise the notice of the job's end would cancel this, before the work after its commit is done.
        job, step.asking = step.job, False
        delay = self._stepper.retry_delay(job, failure)
        message, sent_to = failure.message, None
        if choice:
            entry = choice.entry
            is_failing = failure.kind.is_providers or failure.kind.is_limit
            is_listed = entry.name in (self._runtime.settings.model, *self._runtime.models.listed)
            is_out = is_listed and (is_failing or failure.kind == FailureKind.NO_ACCESS)
            sent_to = steps.Destination(
                entry.name, entry.provider if is_failing else None, failure.falls_back, is_out
            )
            if entry.name != job.model:
                message += f" (From the fallback {entry.name}.)"
        retrying = "Falling back." if failure.falls_back else f"Retrying in {delay or 0:.1f} s."
        log.warning("%s %s", "The job has failed." if delay is None else retrying, message)
        stored = StepFailure(
            failure.code, message, failure.retryable, kind=failure.kind, status=failure.status
        )
        if choice:
            stored = replace(stored, api=choice.provider.api, served_model=choice.entry.model)
        await until_stored(lambda: self._threads.run(steps.fail, job.id, job.claim, stored, delay, sent_to))
