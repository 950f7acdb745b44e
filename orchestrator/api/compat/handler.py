"""One request's part in a job: it starts, joins or resumes the job, and follows it to the next answer."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Annotated, Any, ClassVar, TypeVar

from fastapi import Header

from toolq.core import jsontext
from toolq.core.errors import DatabaseUnavailable, Refused
from toolq.database.sql import Record
from toolq.orchestrator.api.compat.request import CompatJob, CompatRequest, invalid
from toolq.orchestrator.api.compat.retries import Try
from toolq.orchestrator.api.messages import Message
from toolq.orchestrator.api.routing import ApiRequest
from toolq.orchestrator.api.service import Idempotency
from toolq.store.engine.rows import new_id
from toolq.store.engine.store import Store
from toolq.store.jobs import resumption
from toolq.store.jobs.origins import OpenAiOrigin
from toolq.store.jobs.responses import ResponseRequest
from toolq.store.jobs.resumption import Resumption
from toolq.store.jobs.waiters import StillAwaited

PAST_RESUMING = ("already_decided", "expired", "job_ended", "not_awaiting")


T = TypeVar("T")
IdempotencyKey = Annotated[
    str | None, Header(description="The same key gives the same job, which outlives a disconnect.")
]


def history_hash(tenant: str, user: str | None, messages: list[dict[str, Any]]) -> str:
    return jsontext.fingerprint(tenant, user, jsontext.dumps(messages))


class Handler(ABC):
    keeps_instructions: ClassVar[bool] = True
    """Whether a job keeps them when a request that has none resumes it."""

    def __init__(self, request: ApiRequest, body: CompatRequest, idempotency: Idempotency | None) -> None:
        self._service, self._caller, self._toolq_tools = request.service, request.caller, body.toolq_tools
        self._response: ResponseRequest | None = None
        self._idempotency, self._traceparent = idempotency, request.headers.get("traceparent")
        self._try = Try(request)
        self.job_id = ""
        """Empty until the request is known to have a job."""
        self.after_step = 0
        self.may_be_retried = True
        """An SDK sends a request again only until the reply has begun."""

    async def begin(self) -> None:
        service = self._service
        if service.watches.closed:
            raise Refused(503, "shutting_down", "This orchestrator is stopping. Send the request again.")
        new = await service.threads.call(self._identify_and_prepare)
        if new is None:
            return
        asked, origin = new
        if not self._idempotency:
            if earlier := await self._try.earlier_job(origin.history_hash):
                self.job_id = earlier
                return
            await self._try.stop_if_gone()
            origin = replace(origin, sdk_try=self._try.of_sdk())
        fresh_id = new_id("job")
        try:
            self.job_id = await self._submit(fresh_id, asked, origin)
        except DatabaseUnavailable:
            if not self._idempotency:  # the commit may have landed
                self._try.abandon(fresh_id)
            raise
        # If the client left before the job was stored, its retry may have missed it and begun another.
        self.may_be_retried = not await self._try.is_gone()

    def abandon(self) -> None:
        """The client has disconnected."""
        if not self._idempotency:
            self._try.abandon(self.job_id, may_retry=self.may_be_retried)

    async def hand_off(self) -> None:
        """The job goes on with nobody waiting. A client that has gone lacks its id, so its retry may join."""
        await self._try.answered(self.job_id, too_late=await self._try.is_gone())

    @abstractmethod
    def _resume_or_prepare(self, store: Store) -> tuple[CompatJob, OpenAiOrigin] | None:
        """The new job, unless the request has resumed one."""

    @abstractmethod
    def _job(self, worker_tools: list[str], first_step: int) -> CompatJob:
        """For the settings with which the request resumes a job."""

    def _identify_and_prepare(self, store: Store) -> tuple[CompatJob, OpenAiOrigin] | None:
        self._try.identify()
        return self._resume_or_prepare(store)

    async def _submit(self, job_id: str, asked: CompatJob, origin: OpenAiOrigin) -> str:
        tenant, key = self._caller.tenant, self._idempotency
        while True:
            try:
                return await self._service.submit(tenant, job_id, asked, key, self._traceparent, origin)
            except StillAwaited:  # an earlier try has been stored since this one looked
                if earlier := await self._try.earlier_job(origin.history_hash):
                    return earlier

    @asynccontextmanager
    async def _answering(self) -> AsyncIterator[None]:
        self._service.unanswered_completions += 1
        try:
            yield
        except Refused:
            await self._try.answered(self.job_id)
            raise
        finally:
            self._service.unanswered_completions -= 1

    def _client_calls(self, store: Store, results: list[Message]) -> list[Record]:
        ids = [message.tool_call_id or "" for message in results]
        return resumption.client_calls(
            store, self._caller.tenant, [each for each in ids if each.isascii() and each.isidentifier()]
        )

    def _resume(self, store: Store, results: list[Message], remarks: list[Message]) -> bool:
        """False where the results are only history, for a new job."""
        texts = {message.tool_call_id or "": message for message in results}
        known = self._client_calls(store, results)
        before = resumption.spec_of(store, known[0]["job_id"]) if known else None
        if before is None or not before.resumable:
            return False
        self.job_id, self.after_step = known[0]["job_id"], known[0]["step"]
        if sum((c["job_id"], c["step"]) == (self.job_id, self.after_step) for c in known) < len(texts):
            raise invalid("messages: the last tool messages answer calls of different replies.")

        names, catalog = self._toolq_tools, self._service.runtime.catalog
        if names is None:
            fleet = catalog.fleet if catalog.knows(before.tools) else catalog.refresh()
            offered = catalog.offered_to(self._caller.tenant, fleet).tools
            names = [name for name in before.tools if name in offered]
            names += [name for name in before.sub_agents if name in fleet.agents]
        job = self._job(names, self.after_step)
        spec = self._service.spec_for(job, self._service.fleet_for(self._caller.tenant, job))
        instructions = spec.instructions
        if instructions is None and (self.keeps_instructions or job.agent is not None):
            instructions = before.instructions
        if job.agent is not None:  # the job keeps its version, and only the client's own part changes
            spec = replace(
                before,
                client_tools=spec.client_tools or before.client_tools,
                allowed_tools=spec.allowed_tools,
                tool_choice=spec.tool_choice,
                first_step=spec.first_step,
                stream=spec.stream and before.output_schema is None,
            )
        asked = Resumption(
            tenant=self._caller.tenant,
            user=job.user,
            by=self._caller.decider(),
            job_id=self.job_id,
            step=self.after_step,
            results={call_id: self._result_text(message) for call_id, message in texts.items()},
            remarks=[message.stored() for message in remarks],
            agent=job.agent,
            model=None if job.agent is not None else job.model or self._service.settings.model,
            spec=replace(spec, protocol=before.protocol, instructions=instructions),
            waiter=self._try.waiter,
            response=self._response,
        )
        if asked.model:
            self._service.check_models(asked.tenant, asked.model, asked.spec)
        try:
            store.run(resumption.resume, asked)
        except Refused as refused:
            if refused.code not in PAST_RESUMING or not any(m.role == "user" for m in remarks):
                raise
            # The user has spoken again after a turn that came to nothing, and the chat must go on.
            self.job_id, self.after_step = "", 0
            return False
        return True

    def _result_text(self, message: Message) -> str:
        parts = message.content if isinstance(message.content, list) else []
        if any(part["type"] != "text" for part in parts):
            raise invalid("messages: a tool message may hold only text.")
        text = "\n".join(part["text"] for part in parts) or message.text()
        if len(text.encode(errors="replace")) > (most := self._service.settings.max_result_bytes):
            raise Refused(
                413, "result_too_large", f"messages: a result is over TOOLQ_MAX_RESULT_BYTES ({most:,})."
            )
        return text

    async def _wait(self, look: Callable[[], Awaitable[tuple[T | None, int]]]) -> T:
        """`look` gives the answer if there is one, and how many events the job has."""
        with self._service.watches.watch(self.job_id) as watch:
            while True:
                closing = self._service.watches.closed  # read first, so that a last look follows it
                try:
                    answer, watch.seen = await look()
                except DatabaseUnavailable:
                    answer, watch.seen = None, -1  # so that the poll wakes this when the database is back
                if answer:
                    return answer
                if closing:
                    self._stop_if_closing(f"Its answer will be at /v1/jobs/{self.job_id}.")
                await watch.wait()

    def _stop_if_closing(self, advice: str) -> None:
        if self._service.watches.closed:
            raise Refused(
                503, "shutting_down", f"This orchestrator is stopping, and the job goes on. {advice}"
            )
