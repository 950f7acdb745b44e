"""A request for a chat completion: which job it begins or resumes."""

from dataclasses import replace

from fastapi import Response

from toolq.orchestrator.admission.draft import Idempotency, JobDraft
from toolq.orchestrator.api.protocols.chat.messages import last_answers
from toolq.orchestrator.api.protocols.chat.renderer import WORDING, ChatRenderer
from toolq.orchestrator.api.protocols.chat.request import ChatCompletionRequest
from toolq.orchestrator.api.protocols.chat.signatures import history_hash, legacy_states
from toolq.orchestrator.api.protocols.openai.handler import Handler
from toolq.orchestrator.api.protocols.output import JobOutput
from toolq.orchestrator.api.routing import ApiRequest
from toolq.store.engine.store import Store
from toolq.store.queries.output import Cursor


class Completion(Handler):
    wording = WORDING

    def __init__(self, request: ApiRequest, body: ChatCompletionRequest, key: str | None) -> None:
        super().__init__(request, body, Idempotency(key, request.sent) if key else None)
        self._body = body

    def _resume_or_prepare(self, store: Store) -> Cursor | JobDraft:
        if resumed := self._resume(store, *last_answers(self._body.history)):
            return resumed
        asked = self._body.job(self._body.toolq_tools)
        if self._body.legacy:
            history = (self._tenant, asked.user, [message.body for message in asked.messages])
            states = legacy_states(store, *history)
            self._stored = replace(self._stored, history_hash=history_hash(*history), states=states)
        return asked

    def _job(self, worker_tools: list[str], first_step: int) -> JobDraft:
        return self._body.job(worker_tools, first_step)

    async def _reply(self, cursor: Cursor) -> Response:
        body = self._body
        include_usage = bool(body.stream_options and body.stream_options.include_usage)
        model = body.model or self._service.settings.model
        renderer = ChatRenderer(cursor, model, live_text=body.streams_text, include_usage=include_usage)
        return await self._delivery.send(JobOutput(self._tenant, cursor), renderer, body.stream)
