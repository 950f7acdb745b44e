"""A request for a response: which job it begins or resumes, on what history, and its wait for the end."""

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from toolq.core import jsontext
from toolq.core.errors import Refused
from toolq.core.statuses import JobStatus
from toolq.orchestrator.api.compat.errors import failure_of
from toolq.orchestrator.api.compat.handler import PAST_RESUMING, Handler, history_hash
from toolq.orchestrator.api.compat.request import CompatJob, invalid
from toolq.orchestrator.api.events import Event
from toolq.orchestrator.api.messages import Message, PastCall, check_answers
from toolq.orchestrator.api.responses.following import follow
from toolq.orchestrator.api.responses.items import as_messages, since_model_spoke
from toolq.orchestrator.api.responses.output import Output
from toolq.orchestrator.api.responses.request import CreateResponseRequest
from toolq.orchestrator.api.routing import ApiRequest
from toolq.orchestrator.api.service import Idempotency
from toolq.orchestrator.documents import Document
from toolq.store.engine.rows import new_id
from toolq.store.engine.store import Store
from toolq.store.jobs import forks, responses, resumption, writers
from toolq.store.jobs.origins import OpenAiOrigin
from toolq.store.jobs.submission import Overtaken
from toolq.store.queries import reads

_CHAIN = "chain"
"""The kind of id of a conversation that only `previous_response_id` leads to."""


class Creation(Handler):
    output: Output
    keeps_instructions = False

    def __init__(self, request: ApiRequest, body: CreateResponseRequest, key: str | None) -> None:
        # The same body can be sent to /v1/jobs, whose job has no response.
        super().__init__(request, body, Idempotency(key, ["response", request.sent]) if key else None)
        self._body, self._tenant = body, request.caller.tenant
        self._branch: forks.Fork | None = None

    async def begin(self) -> None:
        await super().begin()
        self.output = await self._service.threads.call(Output.of, self._tenant, self.job_id, self.after_step)

    async def answer(self, send: Callable[[Event], None]) -> Output:
        """For a client that waits. If it streams, `send` has had every event by the end."""
        output = self.output
        async with self._answering():
            if self._body.stream:
                async with aclosing(follow(self._service, self._tenant, output, self._read)) as events:
                    async for event in events:
                        send(event)
            else:
                await self._wait(self._answer_if_ready)
            if output.ending["status"] == "failed":
                raise failure_of(self.job_id, output.ending["error"])
            if output.ending["status"] == "cancelled":
                raise Refused(409, "cancelled", f"The job {self.job_id} was cancelled.")
            if output.job["call_count"]:
                await self._try.answered(self.job_id)
        return output

    async def _answer_if_ready(self) -> tuple[Output | None, int]:
        await self._service.threads.call(self._read)
        return self.output if self.output.ending else None, self.output.seen

    def _read(self, store: Store) -> None:
        output = self.output.read(store)
        if output.ending or output.job["status"] != JobStatus.REQUIRES_ACTION:
            return
        if waiting := store.rows(resumption.APPROVALS(tree=self.job_id)):
            place = f"/v1/responses/{output.id}" if self._body.store else None
            raise resumption.awaits_approval(self.job_id, [call["id"] for call in waiting], place)
        if not output.job["watched"]:  # the end of a worker's call beside the client's would go unannounced
            reads.start_watching(store, self._tenant, self.job_id)
            output.read(store)

    def _resume_or_prepare(self, store: Store) -> tuple[CompatJob, OpenAiOrigin] | None:
        body, previous = self._body, self._previous(store)
        self._response = body.to_stored(self._service.settings.model)
        last = since_model_spoke(body.input)
        results = as_messages([item for item in last if item.type != "message"], {})
        remarks = as_messages([item for item in last if item.type == "message"], {})
        raws, before_position = {}, None

        if previous and previous.clients_calls:
            self._check_answers_to(previous, results, len(last))
            try:
                if self._resume(store, results, remarks):
                    return None
            except Refused as refused:
                if refused.code not in PAST_RESUMING:
                    raise
            # The calls have had other results, so these begin a branch, which needs the whole step.
            self.job_id, self.after_step, before_position = "", 0, previous.last_step["position"]
            messages, raws[0] = self._step_with(store, previous, results)
            messages += remarks
        else:
            in_conversation = (
                results and len(last) == len(body.input) and self._in_conversation(store, results)
            )
            if in_conversation and self._resume(store, results, remarks):
                return None
            messages = as_messages(body.input, self._outcomes(store))
            try:
                check_answers(messages)
            except ValueError as problem:
                raise invalid(f"input: {problem}.") from None
            if results and not (previous or body.conversation) and self._resume(store, results, remarks):
                return None

        asked = body.job(messages, body.toolq_tools)
        fingerprint = history_hash(self._tenant, asked.user, asked.messages())
        origin = OpenAiOrigin(fingerprint, self._try.waiter, raws, self._response)
        if previous is None:
            asked.conversation_id = asked.conversation_id or new_id(_CHAIN)
            return asked, origin
        asked.conversation_id = source = previous.job["conversation_id"]
        asked.if_busy = "enqueue"  # behind follow-ups, since any other job makes this a branch
        self._branch = forks.Fork(
            tenant=self._tenant,
            source_id=source,
            conversation_id=new_id(_CHAIN),
            after_job=previous.job_id,
            before_position=before_position,
        )
        # Many users may go on from one response that has none, so each gets a branch of their own.
        same_user = previous.job["user"] == asked.user
        may_append = source.startswith(f"{_CHAIN}_") and before_position is None and same_user
        # No job has turn 0, so that makes a branch for sure.
        return asked, replace(origin, after_turn=previous.job["turn"] if may_append else 0)

    async def _submit(self, job_id: str, asked: CompatJob, origin: OpenAiOrigin) -> str:
        """A history is copied only for a branch, and only once the request is known to be new and sound."""
        try:
            return await super()._submit(job_id, asked, origin)
        except Overtaken:
            assert self._branch
        await self._service.in_batches(forks.fork(self._service.runtime.store, self._branch))
        asked.conversation_id = self._branch.conversation_id
        return await super()._submit(job_id, asked, replace(origin, after_turn=None))

    def _job(self, worker_tools: list[str], first_step: int) -> CompatJob:
        return self._body.job([], worker_tools, first_step)

    def _previous(self, store: Store) -> Output | None:
        if (given := self._body.previous_response_id) is None:
            return None
        try:
            previous = Output.named(store, self._tenant, given).read(store)
        except Refused as refused:
            message = f"previous_response_id: {refused.message}"
            raise Refused(400, "previous_response_not_found", message) from None
        if not previous.ending:
            message = f"previous_response_id: {given} is still in progress. Wait for its end, or cancel it."
            raise Refused(409, "conversation_busy", message)
        return previous

    def _check_answers_to(self, previous: Output, results: list[Message], new_items: int) -> None:
        asked = sorted(call["id"] for call in previous.clients_calls)
        if sorted(result.tool_call_id or "" for result in results) != asked or new_items < len(
            self._body.input
        ):
            raise invalid(
                "input: after this previous response it needs one function_call_output for each of "
                f"{', '.join(asked)}, and may have only new messages beside them."
            )

    def _in_conversation(self, store: Store, results: list[Message]) -> bool:
        """Whether they answer calls that were made in the request's conversation."""
        known = self._client_calls(store, results) if self._body.conversation else []
        found = known and reads.job_with_events(store, self._tenant, known[0]["job_id"], 0, 0, whole=False)
        return bool(
            found and self._body.conversation and found[0]["conversation_id"] == self._body.conversation.id
        )

    def _step_with(
        self, store: Store, previous: Output, results: list[Message]
    ) -> tuple[list[Message], dict[str, Any]]:
        """A response's last step, with these results in it, and that step's `raw`."""
        entries, calls = responses.steps(store, previous.job, [previous.last_step])
        if not entries:
            raise Refused(400, "previous_response_not_found", "previous_response_id: it has been deleted.")
        [entry] = entries.values()
        given = {result.tool_call_id or "": self._result_text(result) for result in results}
        texts = self._answers(store, [call["id"] for call in calls if call["id"] not in given]) | given
        made = [PastCall.as_made(call["id"], **call["function"]) for call in entry["message"]["tool_calls"]]
        return [
            Message.model_construct(role="assistant", content=entry["message"]["content"], tool_calls=made),
            *(Message(role="tool", tool_call_id=c["model_call_id"], content=texts[c["id"]]) for c in calls),
        ], entry["raw"]

    def _outcomes(self, store: Store) -> dict[str, str]:
        ids = [item.id or "" for item in self._body.input if item.lacks_outcome]
        return self._answers(store, writers.may_read(store, self._tenant, self._body.user, ids))

    def _answers(self, store: Store, call_ids: list[str]) -> dict[str, str]:
        found = responses.answers(store, self._tenant, call_ids)
        answers = Document.of(
            {call_id: call["answer"] for call_id, call in found.items() if call["answer_size"]}
        )
        if answers.size > (most := self._service.settings.max_body_bytes):
            message = f"input: the results of its workers' calls are over TOOLQ_MAX_BODY_BYTES ({most:,})."
            raise Refused(413, "body_too_large", message)
        return dict(jsontext.parse(answers.read(store)))
