"""One request's part in a job: it starts, joins or resumes the job, and follows it to the next answer."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import replace

from toolq.core.errors import DatabaseUnavailable, Refused
from toolq.orchestrator.api.chat.messages import last_answers
from toolq.orchestrator.api.chat.replies import Answer, read_answer
from toolq.orchestrator.api.chat.request import ChatCompletionRequest, ChatJob, invalid
from toolq.orchestrator.api.chat.retries import Try
from toolq.orchestrator.api.chat.signatures import history_hash, legacy_raws
from toolq.orchestrator.api.chat.text import Transcript
from toolq.orchestrator.api.events import EventStream
from toolq.orchestrator.api.messages import Message
from toolq.orchestrator.api.routing import ApiRequest
from toolq.orchestrator.api.service import Idempotency
from toolq.store.engine.rows import new_id
from toolq.store.engine.store import Store
from toolq.store.jobs import resumption
from toolq.store.jobs.resumption import Resumption
from toolq.store.jobs.waiters import ChatOrigin

_RETRY_SECONDS = 0.25
_MAY_BRING_AN_ANSWER = ("step.completed", "job.requires_action", "tool_call.awaiting_child")
_PAST_RESUMING = ("already_decided", "expired", "job_ended", "not_awaiting")


class Completion:
    def __init__(
        self, request: ApiRequest, body: ChatCompletionRequest, idempotency: Idempotency | None
    ) -> None:
        self._service, self._caller, self._body = request.service, request.caller, body
        self._idempotency, self._traceparent = idempotency, request.headers.get("traceparent")
        self._try = Try(request)
        self._early: Resumption | None = None
        self.job_id = ""
        """Empty until the request is known to have a job."""
        self.after_step = 0
        self.may_be_retried = True
        """An SDK sends a request again only until the reply has begun."""

    async def begin(self) -> None:
        service = self._service
        if service.watches.closed:
            raise Refused(503, "shutting_down", "This orchestrator is stopping. Send the request again.")
        new = await service.threads.call(self._resume_or_prepare)
        if new is None:
            return
        asked, origin = new
        if not self._idempotency:
            if earlier := await self._try.earlier_job(origin.history_hash):
                self.job_id = earlier
                return
            await self._try.stop_if_gone()
        fresh_id = new_id("job")
        try:
            self.job_id = await service.submit(
                self._caller.tenant, fresh_id, asked, self._idempotency, self._traceparent, origin
            )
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

    async def answer(self, send_text: Callable[[str], None]) -> Answer:
        """If the request streams, `send_text` has had all of the answer's content by the end."""
        transcript = Transcript(self.job_id)
        self._service.unanswered_completions += 1
        try:
            await self._hand_over()
            answer = await self._follow_text(transcript, send_text) if self._body.streams_text else None
            answer = answer or await self._wait()
            if answer.step > 1 or answer.finish_reason != "stop":  # or the job has no call to repeat
                await self._try.answered(self.job_id)
        except Refused:
            await self._try.answered(self.job_id)
            raise
        finally:
            self._service.unanswered_completions -= 1
        if self._body.stream and (rest := transcript.finish(answer.step, answer.content or "")):
            send_text(rest)
        return answer

    def _resume_or_prepare(self, store: Store) -> tuple[ChatJob, ChatOrigin] | None:
        """The new job, unless the request has resumed one."""
        self._try.identify()
        results, remarks = last_answers(self._body.history)
        if results and self._resume(store, results, remarks):
            return None
        asked, tenant = self._body.job(self._body.toolq_tools), self._caller.tenant
        messages = asked.messages()
        raws = legacy_raws(store, tenant, asked.user, messages) if self._body.legacy else {}
        return asked, ChatOrigin(history_hash(tenant, asked.user, messages), self._try.waiter, raws)

    def _resume(self, store: Store, results: list[Message], remarks: list[Message]) -> bool:
        """False where the results are only history, for a new job."""
        texts = {message.tool_call_id or "": message for message in results}
        ids = [call_id for call_id in texts if call_id.isascii() and call_id.isidentifier()]
        known = resumption.client_calls(store, self._caller.tenant, ids)
        before = resumption.spec_of(store, known[0]["job_id"]) if known else None
        if before is None or not before.resumable:
            return False
        self.job_id, self.after_step = known[0]["job_id"], known[0]["step"]
        if sum((c["job_id"], c["step"]) == (self.job_id, self.after_step) for c in known) < len(texts):
            raise invalid("messages: the last tool messages answer calls of different replies.")

        names, catalog = self._body.toolq_tools, self._service.runtime.catalog
        if names is None:
            fleet = catalog.fleet if catalog.knows(before.tools) else catalog.refresh()
            offered = catalog.offered_to(self._caller.tenant, fleet).tools
            names = [name for name in before.tools if name in offered]
            names += [name for name in before.sub_agents if name in fleet.agents]
        job = self._body.job(names, self.after_step)
        spec = self._service.spec_for(job, self._service.fleet_for(self._caller.tenant, job))
        instructions = before.instructions if spec.instructions is None else spec.instructions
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
            by=self._caller.name,
            job_id=self.job_id,
            step=self.after_step,
            results={call_id: self._result_text(message) for call_id, message in texts.items()},
            remarks=[message.stored() for message in remarks],
            model=None if job.agent is not None else job.model or self._service.settings.model,
            spec=replace(spec, protocol=before.protocol, instructions=instructions),
            waiter=self._try.waiter,
        )
        try:
            self._early = None if store.run(resumption.resume, asked) else asked
        except Refused as refused:
            if refused.code not in _PAST_RESUMING or not any(m.role == "user" for m in remarks):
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

    async def _hand_over(self) -> None:
        """Results with remarks after them wait here for the workers' calls of the same step."""
        while self._early:
            self._stop_if_closing("Send this request again.")
            await asyncio.sleep(_RETRY_SECONDS)
            with suppress(DatabaseUnavailable):
                if await self._service.threads.run(resumption.resume, self._early):
                    self._early = None

    async def _follow_text(self, transcript: Transcript, send_text: Callable[[str], None]) -> Answer | None:
        """None where the text can no longer be followed, and the answer has to be awaited whole."""
        with suppress(DatabaseUnavailable):
            answer, seen = await self._look()
            if answer:
                return answer
            stream = await EventStream.open(self._service, self._caller.tenant, self.job_id, seen)
            async with aclosing(stream.events()) as events:
                async for event in events:
                    if event.name == "text.reset":
                        transcript.reset()
                    elif event.name == "text.delta":
                        if text := transcript.add(event.data["step"], event.data["text"]):
                            send_text(text)
                    elif event.name in _MAY_BRING_AN_ANSWER and (answer := (await self._look())[0]):
                        return answer
        return None

    async def _wait(self) -> Answer:
        with self._service.watches.watch(self.job_id) as watch:
            while True:
                closing = self._service.watches.closed  # read first, so that a last look follows it
                try:
                    answer, watch.seen = await self._look()
                except DatabaseUnavailable:
                    answer, watch.seen = None, -1  # so that the poll wakes this when the database is back
                if answer:
                    return answer
                if closing:
                    self._stop_if_closing(f"Its answer will be at /v1/jobs/{self.job_id}.")
                await watch.wait()

    async def _look(self) -> tuple[Answer | None, int]:
        return await self._service.threads.call(
            read_answer, self._caller.tenant, self.job_id, self.after_step
        )

    def _stop_if_closing(self, advice: str) -> None:
        if self._service.watches.closed:
            raise Refused(
                503, "shutting_down", f"This orchestrator is stopping, and the job goes on. {advice}"
            )
