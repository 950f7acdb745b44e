"""A request for a chat completion: which job it begins or resumes, and its wait for the answer."""

from collections.abc import Callable
from contextlib import aclosing, suppress

from toolq.core.errors import DatabaseUnavailable
from toolq.orchestrator.api.chat.messages import last_answers
from toolq.orchestrator.api.chat.replies import Answer, read_answer
from toolq.orchestrator.api.chat.request import ChatCompletionRequest
from toolq.orchestrator.api.chat.signatures import legacy_raws
from toolq.orchestrator.api.compat.handler import Handler, history_hash
from toolq.orchestrator.api.compat.request import CompatJob
from toolq.orchestrator.api.compat.text import Transcript
from toolq.orchestrator.api.events import EventStream
from toolq.orchestrator.api.routing import ApiRequest
from toolq.orchestrator.api.service import Idempotency
from toolq.store.engine.store import Store
from toolq.store.jobs.origins import OpenAiOrigin

_MAY_BRING_AN_ANSWER = ("step.completed", "job.requires_action", "tool_call.awaiting_child")


class Completion(Handler):
    def __init__(self, request: ApiRequest, body: ChatCompletionRequest, key: str | None) -> None:
        super().__init__(request, body, Idempotency(key, request.sent) if key else None)
        self._body = body

    async def answer(self, send_text: Callable[[str], None]) -> Answer:
        """If the request streams, `send_text` has had all of the answer's content by the end."""
        transcript = Transcript(self.job_id)
        async with self._answering():
            answer = await self._follow_text(transcript, send_text) if self._body.streams_text else None
            answer = answer or await self._wait(self._answer_if_ready)
            if answer.step > 1 or answer.finish_reason != "stop":  # or the job has no call to repeat
                await self._try.answered(self.job_id)
        if self._body.stream and (rest := transcript.finish(answer.step, answer.content or "")):
            send_text(rest)
        return answer

    def _resume_or_prepare(self, store: Store) -> tuple[CompatJob, OpenAiOrigin] | None:
        results, remarks = last_answers(self._body.history)
        if results and self._resume(store, results, remarks):
            return None
        asked, tenant = self._body.job(self._body.toolq_tools), self._caller.tenant
        messages = asked.messages()
        raws = legacy_raws(store, tenant, asked.user, messages) if self._body.legacy else {}
        return asked, OpenAiOrigin(history_hash(tenant, asked.user, messages), self._try.waiter, raws)

    def _job(self, worker_tools: list[str], first_step: int) -> CompatJob:
        return self._body.job(worker_tools, first_step)

    async def _follow_text(self, transcript: Transcript, send_text: Callable[[str], None]) -> Answer | None:
        """None where the text can no longer be followed, and the answer has to be awaited whole."""
        with suppress(DatabaseUnavailable):
            answer, seen = await self._answer_if_ready()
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
                    elif event.name in _MAY_BRING_AN_ANSWER and (
                        answer := (await self._answer_if_ready())[0]
                    ):
                        return answer
        return None

    async def _answer_if_ready(self) -> tuple[Answer | None, int]:
        return await self._service.threads.call(
            read_answer, self._caller.tenant, self.job_id, self.after_step
        )
