"""One request's part in a job: it starts, joins or resumes the job, and then replies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, ClassVar, Generic, TypeVar

from fastapi import Header, Response

from toolq.core import jsontext
from toolq.core.errors import DatabaseUnavailable, Refused
from toolq.core.outcome import Success
from toolq.core.spec import READ_RESULT
from toolq.orchestrator.admission.client_messages import Message
from toolq.orchestrator.admission.draft import Idempotency, JobDraft
from toolq.orchestrator.admission.results import admit_result, is_file
from toolq.orchestrator.api.protocols.openai.delivery import Delivery
from toolq.orchestrator.api.protocols.openai.errors import error_reply, job_headers
from toolq.orchestrator.api.protocols.openai.request import CompatRequest, invalid
from toolq.orchestrator.api.routing import ApiRequest
from toolq.store.engine.store import Store
from toolq.store.openai import requests, resumption
from toolq.store.openai.resumption import Resumption
from toolq.store.queries import reads
from toolq.store.queries.output import Cursor

PAST_RESUMING = ("already_decided", "expired", "job_ended", "not_awaiting")

Body = TypeVar("Body", bound=CompatRequest)
IdempotencyKey = Annotated[
    str | None, Header(description="The same key gives the same job, which outlives a disconnect.")
]


class Handler(ABC, Generic[Body]):
    wording: ClassVar[Mapping[str, str]]
    keeps_instructions: ClassVar[bool] = True
    """Whether a job keeps them when a request that has none resumes it."""
    _stored: requests.Request
    """What is stored of this request with its job."""

    def __init__(self, request: ApiRequest, body: Body, idempotency: Idempotency | None) -> None:
        self._request, self._service, self._tenant = request, request.service, request.caller.tenant
        self._body, self._idempotency = body, idempotency
        self._delivery = Delivery(request, has_key=idempotency is not None)
        self._job_id: str | None = None
        """The request's job, once that is known. Its errors name it."""

    async def respond(self) -> Response:
        try:
            if self._service.watches.closed:
                raise Refused(503, "shutting_down", "This orchestrator is stopping. Send the request again.")
            found = await self._service.threads.call(self._identify_and_prepare)
            cursor = found if isinstance(found, Cursor) else Cursor(await self._start_or_join(found))
            self._job_id = cursor.job_id
            response = await self._reply(cursor)
        except Exception as error:
            return error_reply(error, self.wording, self._job_id)
        response.headers.update(job_headers(cursor.job_id))
        return response

    @abstractmethod
    def _resume_or_prepare(self, store: Store) -> Cursor | JobDraft:
        """Return where the output of the job that the request has resumed begins, or else the new job."""

    @abstractmethod
    async def _reply(self, cursor: Cursor) -> Response: ...

    def _identify_and_prepare(self, store: Store) -> Cursor | JobDraft:
        request = self._request
        same = (self._tenant, request.headers.get("authorization"), request.url.path, request.sent)
        stored = self._delivery.as_stored(jsontext.fingerprint(*same))
        self._stored = replace(stored, unstored=not self._body.store)
        return self._resume_or_prepare(store)

    async def _start_or_join(self, asked: JobDraft) -> str:
        if not self._idempotency and await self._request.is_disconnected():
            raise invalid("The client has disconnected.")
        try:
            return await self._submit(asked)
        except DatabaseUnavailable:
            self._delivery.abandon(asked.job_id)  # The commit may have landed.
            raise
        except Refused:
            # A job is joined even if a new one would be refused, as at the tenant's limit.
            if earlier := await self._service.threads.run(requests.join, self._stored):
                return earlier
            raise

    async def _submit(self, asked: JobDraft) -> str:
        traceparent = self._request.headers.get("traceparent")
        draft = replace(asked, idempotency=self._idempotency, traceparent=traceparent)
        return await self._service.admit(draft, self._tenant, partial(requests.submit, request=self._stored))

    def _resume(
        self,
        store: Store,
        results: list[Message],
        remarks: list[Message],
        is_its_conversation: Callable[[str], bool] = lambda _: True,
    ) -> Cursor | None:
        """Return None if the results are only history, for a new job."""
        texts = {message.tool_call_id or "": message for message in results}
        ids = [each for each in texts if each.isascii() and each.isidentifier()]
        known = store.rows(resumption.CLIENT_CALLS(tenant=self._tenant, ids=ids)) if ids else []
        setup = reads.setup_of(store, self._tenant, known[0]["job_id"]) if known else None
        if not (setup and setup.spec.resumable and is_its_conversation(known[0]["conversation_id"])):
            return None
        before, job_id, step = setup.spec, known[0]["job_id"], known[0]["step"]
        self._job_id = job_id
        if sum((call["job_id"], call["step"]) == (job_id, step) for call in known) < len(texts):
            raise invalid("messages: the last tool messages answer calls of different replies.")

        names, catalog = self._body.toolq_tools, self._service.runtime.catalog
        if names is None:
            fleet = catalog.fleet if catalog.knows(before.tools) else catalog.refresh()
            offered = catalog.offered_to(self._tenant, fleet).tools
            names = [name for name in before.tools if name in offered or name == READ_RESULT]
            names += [name for name in before.sub_agents if name in fleet.agents]
        job = self._body.job(names, step)
        own = replace(job, agent=None, settings={**job.settings, "model": before.model}) if job.agent else job
        spec = self._service.runtime.admission.resolve(own, self._tenant).spec
        if job.agent is not None:  # The job keeps its agent's version, and only the client's part changes.
            spec = replace(
                before,
                client_tools=spec.client_tools or before.client_tools,
                allowed_tools=spec.allowed_tools,
                tool_choice=spec.tool_choice,
                first_step=spec.first_step,
                stream=spec.stream and before.output_schema is None,
            )
        elif spec.instructions is None and self.keeps_instructions:
            spec = replace(spec, instructions=before.instructions)
        asked = Resumption(
            tenant=self._tenant,
            user=job.user,
            by=self._request.caller.decider(),
            job_id=job_id,
            step=step,
            results={call_id: self._result(store, message) for call_id, message in texts.items()},
            remarks=[message.stored() for message in remarks],
            agent=job.agent,
            spec=replace(spec, protocol=before.protocol),
            request=self._stored,
        )
        try:
            return store.run(resumption.resume, asked)
        except Refused as refused:
            if refused.code not in PAST_RESUMING or not any(m.role == "user" for m in remarks):
                raise
            # The user has spoken again after a turn that came to nothing, and the chat must go on.
            self._job_id = None
            return None

    def _result(self, store: Store, message: Message) -> Success:
        """A result with files is a list of its texts and files, as an MCP tool's is."""
        parts = message.content if isinstance(message.content, list) else []
        if not all(part["type"] == "text" or is_file(part) for part in parts):
            raise invalid("messages: a result may hold only text, and files as `data:` URLs or uploads.")
        items: list[Any] = [part["text"] if part["type"] == "text" else dict(part) for part in parts]
        value = items if any(map(is_file, parts)) else "\n".join(items) or message.text()
        return admit_result(store, self._service.settings, self._tenant, message.tool_call_id or "", value)
