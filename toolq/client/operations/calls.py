"""Making tool calls, reading them, and deciding on them."""

import math
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from datetime import date, datetime
from functools import partial
from typing import Any
from uuid import UUID

from toolq.client import transactions
from toolq.client.connection import given
from toolq.client.fields import (
    Failure,
    id_of,
    idempotency_header,
    outcome_body,
)
from toolq.client.files import arguments_with_ids
from toolq.client.operations.base import call_path, period
from toolq.client.operations.files import FileOperations
from toolq.core.approval import FIRST_REQUEST
from toolq.models import (
    Job,
    Page,
    ToolCall,
)


class CallOperations(FileOperations):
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
        while made.status in ("queued", "in_progress") and not (
            made.waiting and made.waiting.reason == "scheduled"
        ):
            made = await self._api.fetch(
                ToolCall, "GET", call_path(made), wait_until=math.inf, longest_wait=2
            )
            if not made.finished_at:
                await self._api.transport.sleep(0.05)  # a server that is stopping answers at once
        return made

    async def get_tool_call(self, call: ToolCall | str, *, max_wait: float | None = 0) -> ToolCall:
        """The call once it has ended or awaits someone, or after `max_wait` seconds. None sets no limit."""
        until = time.monotonic() + (math.inf if max_wait is None else max_wait)
        while True:
            call = await self._api.fetch(
                ToolCall, "GET", call_path(call), wait_until=None if max_wait == 0 else until
            )
            if call.status not in ("queued", "in_progress") or time.monotonic() >= until:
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
        filters |= {"agent_version": agent_version, **period(since, until)}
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
        return await self._api.fetch(ToolCall, "POST", f"{call_path(call)}/{action}", body=body)
