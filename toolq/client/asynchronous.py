"""Every operation of the API, written once. `Client` runs these same methods without an event loop."""

import json
import math
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any, ClassVar, Literal, Self, Unpack
from uuid import UUID

from toolq.client import transactions
from toolq.client.connection import Connection, as_json, given, segment
from toolq.client.errors import ApiError
from toolq.client.fields import (
    Failure,
    JobFields,
    JobSettings,
    by_name,
    id_of,
    idempotency_header,
    job_body,
    name_of,
    outcome_body,
    output_type_of,
    with_output,
)
from toolq.client.files import Input, arguments_with_ids, input_with_ids
from toolq.client.stream import ConversationEvents, JobEvents
from toolq.client.transport import AsyncTransport, Transport
from toolq.core.approval import FIRST_REQUEST
from toolq.core.files import File
from toolq.models import (
    AuditEntry,
    Conversation,
    Event,
    FileInfo,
    Job,
    Page,
    PublishedAgent,
    ResolvedSettings,
    Schedule,
    Step,
    Summary,
    Token,
    Tool,
    ToolCall,
    UsageTotal,
)
from toolq.tools.agent import Agent


class AsyncClient:
    """A client of toolq's API, for asyncio.

    Args:
        url: The orchestrator's address. By default TOOLQ_URL, or else http://127.0.0.1:8000.
        api_key: By default TOOLQ_API_KEY.
        retry_seconds: How long a request is tried again while the orchestrator is away.
    """

    _transport: ClassVar[type[Transport]] = AsyncTransport
    _blocking: ClassVar[bool] = False
    _joins_django: ClassVar[bool] = True

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, retry_seconds: float = 60
    ) -> None:
        self._api = Connection(self._transport, url, api_key, retry_seconds)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the connections. Jobs go on."""
        await self._api.transport.close()

    async def run(
        self,
        input: Input,
        *,
        output_type: Any = None,
        max_wait: float | None = None,
        idempotency_key: str | int | UUID | None = None,
        **fields: Unpack[JobFields],
    ) -> Job:
        """`submit`, then `wait`. A job that fails is returned too, with its `error`."""
        if "within" in dict(fields):
            raise TypeError(
                "`run` cannot wait for a job that is not committed. Use `submit`, commit, and `wait`."
            )
        await transactions.refuse_in_atomic_block("run", self._blocking)
        job = await self.submit(input, output_type=output_type, idempotency_key=idempotency_key, **fields)
        return await self.wait(job, output_type=output_type_of(output_type, fields), max_wait=max_wait)

    async def submit(
        self,
        input: Input,
        *,
        output_type: Any = None,
        idempotency_key: str | int | UUID | None = None,
        within: Any = None,
        **fields: Unpack[JobFields],
    ) -> Job:
        """Store a job and return at once. The schema of `output_type` is its `output_schema`.

        `input` is a text, a list of messages, or a list of texts and files. Each `File` is uploaded.

        `within` is a SQLAlchemy session or connection, or a psycopg connection, on toolq's database. The job
        then commits or rolls back with that transaction. Under `toolq.django` an atomic block does the same.
        """
        body, headers = job_body(input, output_type, fields), idempotency_header(idempotency_key)
        upload = partial(self.upload, user=fields.get("user")) if within is None else None
        body["input"] = await input_with_ids(input, upload)
        if within is not None or (self._joins_django and transactions.has_django()):
            # The body is copied, since the caller may change its parts before the commit.
            key = None if idempotency_key is None else headers["Idempotency-Key"]
            tied = transactions.Submission(json.loads(as_json(body)), self._api.key_digest, key)
            if within is not None:
                await transactions.write(within, tied, self._blocking)
                return tied.as_job()
            sent = {"id": tied.id, "conversation_id": tied.conversation_id, "job": tied.body}
            send = partial(self._api.send_blocking, "POST", "submissions", body=sent, headers=headers)
            if await transactions.join_django(tied, send, self._blocking):
                return tied.as_job()
        return await self._api.fetch(Job, "POST", "jobs", body=body, headers=headers)

    async def get(self, job: Job | str) -> Job:
        """The job as it is now."""
        return await self._api.fetch(Job, "GET", _job_path(job))

    async def wait(self, job: Job | str, *, output_type: Any = None, max_wait: float | None = None) -> Job:
        """The job once it is final or requires action, or as it is after `max_wait` seconds.

        A completed job's `parsed` is an instance of `output_type`, any type that Pydantic can validate.
        """
        until = time.monotonic() + (math.inf if max_wait is None else max_wait)
        while True:
            try:
                job = await self._api.fetch(Job, "GET", _job_path(job), wait_until=until)
            except ApiError as error:
                error.job_id = id_of(job)
                raise
            if job.final or job.status == "requires_action" or time.monotonic() >= until:
                return with_output(job, output_type)
            await self._api.transport.sleep(0.05)  # a server that is stopping answers at once

    def events(
        self, job: Job | str, *, after: str | None = None, timeout: float | None = None, results: bool = True
    ) -> AsyncGenerator[Event, None]:
        """The job's events, from its first or from `after` an event's id.

        They end when the job is final, or after `timeout` seconds. The job then goes on.
        """
        return JobEvents(self._api, _job_path(job), after, {"results": results and None}).read(timeout)

    async def cancel(self, job: Job | str) -> Job:
        """Stop the job and its running tools. One that has ended stays as it is."""
        return await self._api.fetch(Job, "POST", f"{_job_path(job)}/cancel")

    async def retry(self, job: Job | str, **changes: Unpack[JobSettings]) -> Job:
        """Take a failed job on from its last stored step, with any of its settings changed."""
        return await self._api.fetch(
            Job, "POST", f"{_job_path(job)}/retry", body=by_name(changes), repeatable=False
        )

    async def replay(
        self, job: Job | str, *, agent: Agent | str | None = None, **changes: Unpack[JobSettings]
    ) -> Job:
        """Start the job again in a fork, with no tool. With `agent`, on that agent's newest version."""
        body = by_name({**changes, **given({"agent": agent})})
        return await self._api.fetch(Job, "POST", f"{_job_path(job)}/replay", body=body, repeatable=False)

    def jobs(
        self,
        *,
        status: str | None = None,
        conversation_id: str | None = None,
        tool: str | None = None,
        agent: Agent | str | None = None,
        agent_version: str | None = None,
        since: date | str | None = None,
        until: date | str | None = None,
        user: str | int | UUID | None = None,
        replay_of: Job | str | None = None,
        schedule: str | None = None,
        with_call: Literal["failed", "resolvable"] | None = None,
        results: bool = True,
        order: Literal["desc", "asc"] = "desc",
        limit: int | None = None,
    ) -> AsyncGenerator[Job, None]:
        """The jobs that match, newest first: all of them, or the first `limit`."""
        filters = {"status": status, "conversation_id": conversation_id, "tool": tool, "order": order}
        return self._api.items(
            Page[Job],
            "jobs",
            limit,
            agent=name_of(agent),
            agent_version=agent_version,
            **_period(since, until),
            user=user,
            replay_of=None if replay_of is None else id_of(replay_of),
            with_call=with_call,
            schedule=schedule,
            results=results,
            **filters,
        )

    async def steps(self, job: Job | str) -> list[Step]:
        """The job's model calls, with their tokens and failed tries."""
        return [step async for step in self._api.items(Page[Step], f"{_job_path(job)}/steps")]

    async def settings(self, job: Job | str) -> ResolvedSettings:
        """What the job runs with: its own fields, its agent's, and the defaults."""
        return await self._api.fetch(ResolvedSettings, "GET", f"{_job_path(job)}/settings")

    async def call(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        user: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        run_at: datetime | str | None = None,
        max_wait: float | None = None,
        idempotency_key: str | int | UUID | None = None,
    ) -> ToolCall:
        """Run one tool with no model, and wait as `get_tool_call` does. A failed call has its `error`.

        With no `max_wait`, a call that waits for its due time is returned as it is.
        """
        await transactions.refuse_in_atomic_block("call", self._blocking)
        arguments = await arguments_with_ids(arguments, partial(self.upload, user=user))
        body = given(
            {"name": name, "arguments": arguments, "user": user, "metadata": metadata, "run_at": run_at}
        )
        made = await self._api.fetch(
            ToolCall, "POST", "tool-calls", body=body, headers=idempotency_header(idempotency_key)
        )
        if max_wait is not None:
            return await self.get_tool_call(made, max_wait=max_wait)
        while _moves_by_itself(made) and not (made.waiting and made.waiting.reason == "scheduled"):
            made = await self._api.fetch(
                ToolCall, "GET", _call_path(made), wait_until=math.inf, longest_wait=2
            )
            if not made.finished_at:
                await self._api.transport.sleep(0.05)  # a server that is stopping answers at once
        return made

    async def get_tool_call(self, call: ToolCall | str, *, max_wait: float | None = 0) -> ToolCall:
        """The call once it has ended or awaits someone, or after `max_wait` seconds. None sets no limit."""
        until = time.monotonic() + (math.inf if max_wait is None else max_wait)
        while True:
            call = await self._api.fetch(
                ToolCall, "GET", _call_path(call), wait_until=None if max_wait == 0 else until
            )
            if not _moves_by_itself(call) or time.monotonic() >= until:
                return call
            await self._api.transport.sleep(0.05)  # a server that is stopping answers at once

    def tool_calls(
        self,
        *,
        status: str | None = None,
        name: str | None = None,
        job: Job | str | None = None,
        tree: Job | str | None = None,
        user: str | int | UUID | None = None,
        agent_version: str | None = None,
        since: date | str | None = None,
        until: date | str | None = None,
        resolvable: bool = False,
        scheduled: bool = False,
        results: bool = True,
        limit: int | None = None,
    ) -> AsyncGenerator[ToolCall, None]:
        """The calls that match. `resolvable` keeps only those whose outcome a person must settle.

        `scheduled` keeps only those that wait for their due time. `tree` is a job, and keeps its calls and
        those of all its sub-agents.
        """
        job_id = None if job is None else id_of(job)
        filters = {"status": status, "name": name, "job_id": job_id, "resolvable": resolvable or None}
        filters["scheduled"] = scheduled or None
        filters["tree"] = None if tree is None else id_of(tree)
        filters |= {"agent_version": agent_version, **_period(since, until)}
        return self._api.items(Page[ToolCall], "tool-calls", limit, user=user, results=results, **filters)

    async def approve(
        self,
        call: ToolCall | str,
        arguments: Mapping[str, Any] | None = None,
        *,
        by: str | None = None,
        roles: Sequence[str] | None = None,
        approval_id: str | None = None,
    ) -> ToolCall:
        """Approve a call, with `arguments` in place of the model's if they are given.

        Given the call itself or its `approval_id`, it approves only the arguments and the reason seen there.
        Given only the call's id, it approves only what the call asked first.
        With the scope `vouch`, `by` is the person who decides, and `roles` are theirs.
        """
        seen = approval_id or (call.approval_id if isinstance(call, ToolCall) else None) or FIRST_REQUEST
        body = {"arguments": arguments, "by": by, "roles": roles, "approval_id": seen}
        return await self._decide(call, "approve", given(body))

    async def reject(
        self,
        call: ToolCall | str,
        reason: str | None = None,
        *,
        by: str | None = None,
        roles: Sequence[str] | None = None,
    ) -> ToolCall:
        """Refuse a call. The model is told the reason."""
        return await self._decide(call, "reject", given({"reason": reason, "by": by, "roles": roles}))

    async def submit_result(
        self, call: ToolCall | str, result: Any = ..., *, error: Failure | None = None, by: str | None = None
    ) -> ToolCall:
        """Answer a call of one of your own tools, or a deferred one, with a result or an error."""
        return await self._decide(call, "result", outcome_body(result, error, by))

    async def cancel_call(self, call: ToolCall | str) -> ToolCall:
        """Stop a detached or scheduled call, and start no job for it. One that has ended stays as it is."""
        return await self._decide(call, "cancel", {})

    async def resolve(
        self, call: ToolCall | str, result: Any = ..., *, error: Failure | None = None, by: str | None = None
    ) -> ToolCall:
        """Settle an unknown outcome: a result if the effect took place, an error if it did not."""
        return await self._decide(call, "resolve", outcome_body(result, error, by))

    async def _decide(self, call: ToolCall | str, action: str, body: dict[str, Any]) -> ToolCall:
        # Safe to send again: the API takes the same decision twice as one.
        return await self._api.fetch(ToolCall, "POST", f"{_call_path(call)}/{action}", body=body)

    async def upload(self, file: File, *, user: str | int | UUID | None = None) -> FileInfo:
        """Store a file for inputs and calls to name. With `user`, only that user's jobs may."""
        form = {} if user is None else {"user": str(user)}
        return await self._api.fetch(FileInfo, "POST", "files", body=form, file=file)

    async def download(self, file: FileInfo | Mapping[str, Any] | str) -> File:
        """The file with this id, or the one that this part of a call's `result` stands for."""
        file_id = file["file_id"] if isinstance(file, Mapping) else file if isinstance(file, str) else file.id
        info = await self._api.fetch(FileInfo, "GET", path := f"files/{segment(file_id)}")
        return File((await self._api.send("GET", f"{path}/content")).content, info.media_type, info.filename)

    def conversation_events(
        self,
        conversation: Job | str | int | UUID,
        *,
        after: str | None = None,
        from_job: Job | str | None = None,
        timeout: float | None = None,
        results: bool = True,
    ) -> AsyncGenerator[Event, None]:
        """The events of a conversation's jobs, future ones too: all, from a job on, or `after` an event's id.

        They end after `timeout` seconds, or when the conversation is deleted.
        """
        query = {"results": results and None, "from_job": None if from_job is None else id_of(from_job)}
        return ConversationEvents(self._api, _conversation_path(conversation), after, query).read(timeout)

    async def messages(self, conversation: Job | str | int | UUID) -> list[dict[str, Any]]:
        """The messages of a conversation, or of a job's, oldest first, in the Chat Completions form."""
        path = f"{_conversation_path(conversation)}/messages"
        return [message async for message in self._api.items(Page[dict[str, Any]], path)]

    async def summaries(self, conversation: Job | str) -> list[Summary]:
        """Those that `compact` made of a conversation, or of a job's, oldest first."""
        path = f"{_conversation_path(conversation)}/summaries"
        return [summary async for summary in self._api.items(Page[Summary], path)]

    async def fork(
        self,
        conversation: Job | str | int | UUID,
        *,
        before_job: Job | str | None = None,
        conversation_id: str | None = None,
    ) -> Conversation:
        """A new conversation with a copy of this one's messages: all, or those before a job's."""
        before = None if before_job is None else id_of(before_job)
        body = given({"before_job": before, "conversation_id": conversation_id})
        path = f"{_conversation_path(conversation)}/fork"
        return await self._api.fetch(Conversation, "POST", path, body=body, repeatable=False)

    async def delete_conversation(self, conversation: Job | str | int | UUID) -> None:
        """Remove a conversation, or a job's, with all its jobs, messages and cached results."""
        await self._api.send("DELETE", _conversation_path(conversation), repeatable=False)

    async def delete_user(self, user: str | int | UUID) -> None:
        """Remove each conversation that the user ever wrote in. After a 409, call it again later."""
        await self._api.send("DELETE", f"users/{segment('' if user is None else str(user))}")

    async def create_token(self, user: str | int | UUID, agent: Agent | str, *, ttl: float = 900) -> Token:
        """A token with which this user's page can talk to this agent, for `ttl` seconds."""
        body = {"user": user, "agent": agent if isinstance(agent, str) else agent.name, "ttl": ttl}
        return await self._api.fetch(Token, "POST", "tokens", body=body)

    async def put_schedule(
        self,
        name: str,
        job: str | Mapping[str, Any],
        *,
        cron: str | None = None,
        every: float | timedelta | None = None,
        timezone: str = "UTC",
        paused: bool = False,
    ) -> Schedule:
        """Make or replace a schedule. `job` is an input, or a dict of `input` and a job's other fields."""
        seconds = every.total_seconds() if isinstance(every, timedelta) else every
        body = given({"cron": cron, "every": seconds, "timezone": str(timezone), "paused": paused})
        fields = body["job"] = by_name({"input": job} if isinstance(job, str) else job)
        fields["input"] = await input_with_ids(
            fields.get("input", ""), partial(self.upload, user=fields.get("user"))
        )
        return await self._api.fetch(Schedule, "PUT", f"schedules/{segment(name)}", body=body)

    async def get_schedule(self, name: str, *, after: datetime | str | None = None) -> Schedule:
        """The schedule, with its next five times from now or from `after`."""
        query = {"after": after and str(after)}
        return await self._api.fetch(Schedule, "GET", f"schedules/{segment(name)}", query=query)

    def schedules(self, *, limit: int | None = None) -> AsyncGenerator[Schedule, None]:
        """Your tenant's schedules, in the order of their names."""
        return self._api.items(Page[Schedule], "schedules", limit)

    async def delete_schedule(self, name: str) -> None:
        """Remove a schedule. Its jobs stay, and an open one goes on."""
        await self._api.send("DELETE", f"schedules/{segment(name)}", repeatable=False)

    async def tools(self) -> list[Tool]:
        """The registered tools, each with its number of live workers."""
        return [tool async for tool in self._api.items(Page[Tool], "tools")]

    async def remove_tool(self, tool: Tool | str) -> None:
        """Unregister a tool that no live worker serves."""
        name = tool if isinstance(tool, str) else tool.name
        await self._api.send("DELETE", f"tools/{segment(name)}", repeatable=False)

    async def pause(self, tool: Tool | str, *, all_tenants: bool = False, by: str | None = None) -> Tool:
        """Hold the tool's calls. Once this returns, no attempt starts."""
        return await self._switch(tool, "pause", all_tenants, by)

    async def resume(self, tool: Tool | str, *, all_tenants: bool = False, by: str | None = None) -> Tool:
        """Let a paused tool's calls go on."""
        return await self._switch(tool, "resume", all_tenants, by)

    async def _switch(self, tool: Tool | str, action: str, all_tenants: bool, by: str | None) -> Tool:
        path = f"tools/{segment(tool if isinstance(tool, str) else tool.name)}/{action}"
        query = {"all_tenants": all_tenants or None}
        return await self._api.fetch(Tool, "POST", path, query=query, body=given({"by": by}))

    async def pause_all(
        self, *patterns: str, writes: bool = False, all_tenants: bool = False, by: str | None = None
    ) -> list[Tool]:
        """Pause the tools that match, or with `writes` are not `read_only`, even those deployed later."""
        return await self._switch_all(patterns, writes, "pause", all_tenants, by)

    async def resume_all(
        self, *patterns: str, writes: bool = False, all_tenants: bool = False, by: str | None = None
    ) -> list[Tool]:
        """Undo `pause_all`."""
        return await self._switch_all(patterns, writes, "resume", all_tenants, by)

    async def _switch_all(
        self, patterns: tuple[str, ...], writes: bool, action: str, all_tenants: bool, by: str | None
    ) -> list[Tool]:
        query = {"all_tenants": all_tenants or None}
        body = given({"patterns": list(patterns), "writes": writes, "by": by})
        return (await self._api.fetch(Page[Tool], "POST", f"tools/{action}", query=query, body=body)).data

    async def agents(self) -> list[PublishedAgent]:
        """The published agents, each in the version that a job would get."""
        return [agent async for agent in self._api.items(Page[PublishedAgent], "agents")]

    async def remove_agent(self, agent: Agent | str) -> None:
        """Withdraw an agent that no live worker publishes."""
        await self._api.send("DELETE", f"agents/{segment(name_of(agent))}", repeatable=False)

    async def usage(
        self, group_by: Literal["user", "agent", "model", "day"] = "day", *, since: date | str | None = None
    ) -> list[UsageTotal]:
        """Your tenant's tokens and cost, from the day `since` (UTC) on. Deleting jobs changes no total."""
        totals = self._api.items(Page[UsageTotal], "usage", group_by=group_by, since=since and str(since))
        return [total async for total in totals]

    def audit(
        self,
        *,
        since: date | str | None = None,
        until: date | str | None = None,
        kind: str | None = None,
        tool: str | None = None,
        call_id: str | None = None,
        user: str | int | UUID | None = None,
        person: str | None = None,
        agent_version: str | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[AuditEntry, None]:
        """The audit log's entries that match, newest first: all of them, or the first `limit`."""
        filters = {"kind": kind, "tool": tool, "call_id": call_id, "user": user, "person": person}
        filters |= {"agent_version": agent_version, **_period(since, until)}
        return self._api.items(Page[AuditEntry], "audit", limit, **filters)


def _period(since: date | str | None, until: date | str | None) -> dict[str, Any]:
    return {"since": since and str(since), "until": until and str(until)}


def _job_path(job: Job | str) -> str:
    return f"jobs/{segment(id_of(job))}"


def _moves_by_itself(call: ToolCall) -> bool:
    return call.status in ("queued", "in_progress") and not call.repeats_one_awaiting_approval


def _call_path(call: ToolCall | str) -> str:
    return f"tool-calls/{segment(id_of(call))}"


def _conversation_path(subject: Job | str | int | UUID) -> str:
    identifier = str(subject) if isinstance(subject, str | int | UUID) else subject.conversation_id
    return f"conversations/{segment(identifier)}"
