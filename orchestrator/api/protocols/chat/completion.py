"""A request for a chat completion: which job it begins or resumes."""

from dataclasses import replace

from fastapi import Response

from toolq.core.message import Message
from toolq.orchestrator.admission.draft import JobDraft
from toolq.orchestrator.api.protocols.chat.client_history import last_answers
from toolq.orchestrator.api.protocols.chat.renderer import WORDING, ChatRenderer
from toolq.orchestrator.api.protocols.chat.request import ChatCompletionRequest
from toolq.orchestrator.api.protocols.chat.signatures import history_hash, legacy_states
from toolq.orchestrator.api.protocols.openai.handler import Handler
from toolq.orchestrator.api.protocols.output import JobOutput
from toolq.store.engine.store import Store
from toolq.store.queries.output import Cursor


class Completion(Handler[ChatCompletionRequest]):
    wording = WORDING

    def _resume_or_prepare(self, store: Store) -> Cursor | JobDraft:
        body = self._body
        if resumed := self._resume(store, *last_answers(body.history)):
            return resumed
        given, states = [message.stored() for message in body.history[body.instructions is not None :]], None
        if body.legacy:
            states = legacy_states(store, self._tenant, body.end_user, given)
            self._stored = replace(
                self._stored, history_hash=history_hash(self._tenant, body.end_user, given)
            )
        return replace(body.job(body.toolq_tools), messages=Message.from_client(given, states))

    async def _reply(self, cursor: Cursor) -> Response:
        body = self._body
        include_usage = bool(body.stream_options and body.stream_options.include_usage)
        model = body.model or self._service.settings.model
        renderer = ChatRenderer(cursor, model, live_text=body.streams_text, include_usage=include_usage)
        return await self._delivery.send(JobOutput(self._tenant, cursor), renderer, body.stream)
