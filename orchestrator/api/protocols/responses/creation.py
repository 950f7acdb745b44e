"""A request for a response: which job it begins or resumes, and on what history."""

from dataclasses import replace

from fastapi import Response

from toolq.core import jsontext
from toolq.core import message as core
from toolq.core.errors import Refused
from toolq.orchestrator.admission.client_messages import Message, as_input, check_answers
from toolq.orchestrator.admission.draft import JobDraft
from toolq.orchestrator.api.protocols.items import CalledClient
from toolq.orchestrator.api.protocols.openai.handler import PAST_RESUMING, Handler
from toolq.orchestrator.api.protocols.openai.request import invalid
from toolq.orchestrator.api.protocols.output import JobOutput
from toolq.orchestrator.api.protocols.responses import references
from toolq.orchestrator.api.protocols.responses.input_items import as_messages, since_model_spoke
from toolq.orchestrator.api.protocols.responses.renderer import WORDING, ResponseRenderer
from toolq.orchestrator.api.protocols.responses.request import CreateResponseRequest
from toolq.orchestrator.api.protocols.responses.sending import send_response
from toolq.orchestrator.documents import Document
from toolq.store.conversations import writers
from toolq.store.engine.rows import new_id
from toolq.store.engine.store import Store
from toolq.store.jobs import forks
from toolq.store.jobs.submission import Overtaken
from toolq.store.openai import responses
from toolq.store.queries.output import CALLS_OF_STEPS, Cursor, answers_of

_CHAIN = "chain"
"""The kind of id of a conversation that only `previous_response_id` leads to."""
_NO_TURN = 0
"""No job has this turn, so a job that must follow it always gets a branch."""


class Creation(Handler[CreateResponseRequest]):
    wording = WORDING
    keeps_instructions = False
    _branch: forks.Fork

    async def _reply(self, cursor: Cursor) -> Response:
        threads = self._service.threads
        response = await threads.call(ResponseRenderer.of, self._tenant, cursor.job_id, cursor.step)
        if not self._body.background:
            return await self._delivery.send(response.output, response, self._body.stream)
        if not await self._request.is_disconnected():  # A client that has gone lacks the id, and may retry.
            await self._delivery.answered(cursor.job_id)
        return await send_response(self._service, response, self._body.stream)

    def _resume_or_prepare(self, store: Store) -> Cursor | JobDraft:
        body, previous = self._body, self._previous(store)
        most_bytes = self._service.settings.max_body_bytes
        body.input = references.resolved(store, self._tenant, body.end_user, body.input, most_bytes)
        self._stored = replace(self._stored, response=body.to_stored(self._service.settings.model))
        last = since_model_spoke(body.input)
        results = as_messages([item for item in last if item.type != "message"], {})
        remarks = as_messages([item for item in last if item.type == "message"], {})

        if previous and isinstance(called := previous.ending, CalledClient):
            self._check_answers_to(called, results, len(last))
            try:
                if body.store and (resumed := self._resume(store, results, remarks)):
                    return resumed
            except Refused as refused:
                if refused.code not in PAST_RESUMING:
                    raise
                self._job_id = None
            # These results begin a branch, which needs the whole step that made the calls.
            step = self._step_with(store, previous, called, results, remarks)
            return self._after(previous, step, called.position)

        only_answers = body.conversation and len(last) == len(body.input)
        if only_answers and (resumed := self._resume(store, results, remarks, self._is_its_conversation)):
            return resumed
        messages = as_messages(body.input, self._outcomes(store))
        try:
            check_answers(messages)
        except ValueError as problem:
            raise invalid(f"input: {problem}.") from None
        if previous:
            return self._after(previous, as_input(messages))
        if not body.conversation and (resumed := self._resume(store, results, remarks)):
            return resumed
        asked = replace(body.job(body.toolq_tools), messages=as_input(messages))
        if asked.conversation_id and not body.store:  # It reads the conversation, and adds nothing to it.
            self._branch_unless_after(_NO_TURN, asked.conversation_id)
        return replace(asked, conversation_id=asked.conversation_id or new_id(_CHAIN))

    def _after(
        self, previous: JobOutput, messages: list[core.Message], before: int | None = None
    ) -> JobDraft:
        """Return a job that goes on from a response: in its chain if that is free, and else in a branch."""
        asked, job = self._body.job(self._body.toolq_tools), previous.job
        # Many users may go on from one response that has none, so each gets a branch of their own.
        is_own_chain = job.conversation_id.startswith(f"{_CHAIN}_") and job.user == asked.user
        turn = job.turn if is_own_chain and before is None and self._body.store else _NO_TURN
        self._branch_unless_after(turn, job.conversation_id, previous.cursor.job_id, before)
        # It waits behind follow-ups, since any other job makes this a branch.
        return replace(asked, messages=messages, conversation_id=job.conversation_id, if_busy="enqueue")

    def _branch_unless_after(
        self, turn: int, source_id: str, after_job: str | None = None, before_position: int | None = None
    ) -> None:
        self._stored = replace(self._stored, after_turn=turn)
        self._branch = forks.Fork(
            tenant=self._tenant,
            source_id=source_id,
            conversation_id=new_id(_CHAIN),
            after_job=after_job,
            before_position=before_position,
        )

    async def _submit(self, asked: JobDraft) -> str:
        """A history is copied only for a branch, and only once the request is known to be new and sound."""
        try:
            return await super()._submit(asked)
        except Overtaken:
            asked = replace(asked, conversation_id=self._branch.conversation_id)
            self._stored = replace(self._stored, after_turn=None)
        try:
            await self._service.in_batches(forks.fork(self._service.runtime.store, self._branch))
        except Refused as refused:
            if refused.status != 404 or not self._body.conversation:  # A `conversation` may be new.
                raise
        return await super()._submit(asked)

    def _previous(self, store: Store) -> JobOutput | None:
        if (given := self._body.previous_response_id) is None:
            return None
        try:
            previous = ResponseRenderer.named(store, self._tenant, given).output
            previous.read(store)
        except Refused as refused:
            message = f"previous_response_id: {refused.message}"
            raise Refused(400, "previous_response_not_found", message) from None
        if not previous.ending:
            message = f"previous_response_id: {given} is still in progress. Wait for its end, or cancel it."
            raise Refused(409, "conversation_busy", message)
        return previous

    def _check_answers_to(self, called: CalledClient, results: list[Message], new_items: int) -> None:
        asked = sorted(call.id for call in called.calls)
        given = sorted(result.tool_call_id or "" for result in results)
        if given != asked or new_items < len(self._body.input):
            raise invalid(
                "input: after this previous response it needs one function_call_output for each of "
                f"{', '.join(asked)}, and may have only new messages beside them."
            )

    def _is_its_conversation(self, conversation_id: str) -> bool:
        if not self._body.store:  # Each such request has run in a branch.
            return conversation_id.startswith(f"{_CHAIN}_")
        return self._body.conversation is not None and conversation_id == self._body.conversation.id

    def _step_with(
        self,
        store: Store,
        previous: JobOutput,
        called: CalledClient,
        results: list[Message],
        remarks: list[Message],
    ) -> list[core.Message]:
        """Return a response's last step with these results in it, and the remarks after it."""
        found, calls = store.read(
            responses.MESSAGE_WITH_STATE(key=previous.job.conversation_key, position=called.position),
            CALLS_OF_STEPS(id=previous.cursor.job_id, first=previous.cursor.step, last=previous.cursor.step),
        )
        if not found:
            raise Refused(400, "previous_response_not_found", "previous_response_id: it has been deleted.")
        for result in results:
            self._result(store, result)  # a branch refuses what a resumption would
        given = {result.tool_call_id or "": result.content for result in results}
        contents = self._answers(store, [call.id for call in calls if call.id not in given]) | given
        answers = (Message(role="tool", tool_call_id=c.model_call_id, content=contents[c.id]) for c in calls)
        bodies = [found[0]["message"], *(message.stored() for message in (*answers, *remarks))]
        step = core.Message.from_client(bodies, {0: found[0]["raw"]})
        for index, call in enumerate(calls, start=1):
            if call.id not in given:
                step[index] = step[index].with_files(call.files)
        return step

    def _outcomes(self, store: Store) -> dict[str, str]:
        ids = [item.id or "" for item in self._body.input if item.lacks_outcome]
        return self._answers(store, writers.may_read(store, self._tenant, self._body.end_user, ids))

    def _answers(self, store: Store, call_ids: list[str]) -> dict[str, str]:
        found = answers_of(store, call_ids)
        answers = Document.of({call_id: answer for call_id, answer in found.items() if answer is not None})
        if answers.size > (most := self._service.settings.max_body_bytes):
            message = f"input: the results of its workers' calls are over TOOLQ_MAX_BODY_BYTES ({most:,})."
            raise Refused(413, "body_too_large", message)
        return dict(jsontext.parse(answers.read(store)))
