"""The routes of tool calls, and of the decisions on them."""

import asyncio
import time
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import Header, Query, Response

from toolq import models
from toolq.core.errors import Refused, not_found
from toolq.core.outcome import Failure, Outcome
from toolq.core.statuses import CallStatus
from toolq.orchestrator import views
from toolq.orchestrator.admission.direct import require_valid_time
from toolq.orchestrator.admission.draft import Idempotency
from toolq.orchestrator.admission.limits import check_reread_fields
from toolq.orchestrator.admission.results import admit_result
from toolq.orchestrator.api.bodies import Approval, CallRequest, GivenOutcome, Rejection
from toolq.orchestrator.api.direct import await_call, read_call, submit_call
from toolq.orchestrator.api.parameters import (
    After,
    AgentVersion,
    Limit,
    Order,
    Results,
    Since,
    Until,
    User,
    Wait,
    check_wait,
    given_filters,
)
from toolq.orchestrator.api.routing import ApiRequest, needs, new_router
from toolq.orchestrator.api.sending import send_page, send_view
from toolq.schemas import schema_for
from toolq.store.calls import decisions
from toolq.store.engine.large import LargeValue
from toolq.store.engine.store import Store
from toolq.store.jobs import cancelled_calls
from toolq.store.queries import reads

router = new_router("tool calls")


@router.get("/tool-calls", response_model=models.Page[models.ToolCall])
async def list_calls(
    request: ApiRequest,
    status: CallStatus | None = None,
    name: str | None = None,
    job_id: str | None = None,
    tree: Annotated[
        str | None, Query(description="Only calls of this top job, or of a job below it.")
    ] = None,
    user: User = None,
    agent_version: AgentVersion = None,
    since: Since = None,
    until: Until = None,
    resolvable: bool = False,
    scheduled: Annotated[bool, Query(description="Only calls that wait for their due time.")] = False,
    results: Results = True,
    limit: Limit = 100,
    after: After = None,
    order: Order = "desc",
) -> Response:
    """With `resolvable`, only the calls whose outcome a person has yet to settle."""
    filters = given_filters(
        status=status,
        name=name,
        job_id=job_id,
        tree=tree,
        user=user,
        agent_version=agent_version,
        since=since,
        until=until,
        resolvable=resolvable,
        scheduled=scheduled,
    )
    fleet = request.service.runtime.catalog.fleet

    def read(store: Store) -> Iterator[tuple[str, views.View]]:
        for call in reads.list_calls(store, request.caller.tenant, filters, after, limit + 1, order == "asc"):
            yield call.id, views.call(call, fleet, results)

    return await send_page(request.service, read, limit)


@router.post("/tool-calls", status_code=201, response_model=models.ToolCall, openapi_extra=needs("submit"))
async def make_call(
    request: ApiRequest,
    body: CallRequest,
    wait: Wait = 0,
    idempotency_key: Annotated[str | None, Header(description="The same key gives the same call.")] = None,
) -> Response:
    """Run one call with no model. It has its tool's check, approval, effect, limits and retries."""
    service, tenant = request.service, request.caller.tenant
    check_wait(service.settings, wait)
    idempotency = Idempotency(idempotency_key, request.sent) if idempotency_key else None
    call_id, is_new = await submit_call(
        service, tenant, body, idempotency, request.headers.get("traceparent")
    )
    call = await await_call(service, tenant, call_id, wait)
    return await send_view(service, views.call(call, service.runtime.catalog.fleet), 201 if is_new else 200)


@router.get("/tool-calls/{call_id}", response_model=models.ToolCall)
async def get_call(request: ApiRequest, call_id: str, wait: Wait = 0) -> Response:
    """With `wait`, once the call has ended or awaits someone."""
    service = request.service
    check_wait(service.settings, wait)
    call = await await_call(service, request.caller.tenant, call_id, wait)
    return await send_view(service, views.call(call, service.runtime.catalog.fleet))


@router.post("/tool-calls/{call_id}/approve", response_model=models.ToolCall, openapi_extra=needs("approve"))
async def approve_call(request: ApiRequest, call_id: str, body: Approval) -> Response:
    """Let a call run, with the model's arguments or with others."""
    service, caller = request.service, request.caller
    if body.arguments:
        await asyncio.to_thread(check_reread_fields, {"arguments": body.arguments}, service.settings)
    call, edited = await read_call(service, caller.tenant, call_id), body.arguments
    fleet = await request.offered()
    if call.status == CallStatus.AWAITING_APPROVAL and not fleet.permits(call.name):
        raise Refused(409, "unknown_tool", f"The tenant no longer has `{call.name}`. Reject the call.")
    offered = fleet.tools.get(call.name)
    tool = offered.definition if offered else None
    if edited is not None and tool is None:
        message = f"`{call.name}` is no worker's tool, so no arguments can be checked for it."
        raise Refused(409, "unknown_tool", message)
    if tool and (edited is not None or call.status == CallStatus.AWAITING_APPROVAL):
        arguments = call.arguments if edited is None else edited
        if isinstance(arguments, LargeValue):
            arguments = await service.threads.call(_whole_arguments, call_id)
        if problems := await asyncio.to_thread(schema_for(tool.parameters).problems, arguments):
            changed = "Its tool has changed. Approve the call with other `arguments`, or reject it:"
            raise Refused(
                422, "invalid_arguments", " ".join([changed if edited is None else "arguments:", *problems])
            )
        require_valid_time(tool, arguments)
    await service.threads.run(
        decisions.approve,
        caller.tenant,
        call_id,
        caller.decider(body.by, body.roles),
        tool,
        edited,
        body.approval_id,
    )
    return await get_call(request, call_id)


@router.post("/tool-calls/{call_id}/reject", response_model=models.ToolCall, openapi_extra=needs("approve"))
async def reject_call(request: ApiRequest, call_id: str, body: Rejection) -> Response:
    """The call does not run, and the model is told why."""
    caller = request.caller
    await request.service.threads.run(
        decisions.reject, caller.tenant, call_id, caller.decider(body.by, body.roles), body.reason
    )
    return await get_call(request, call_id)


@router.post("/tool-calls/{call_id}/result", response_model=models.ToolCall, openapi_extra=needs("submit"))
async def give_result(request: ApiRequest, call_id: str, body: GivenOutcome) -> Response:
    """The outcome of a call of one of the client's own tools, or of a tool that raised `Deferred`.

    One that comes while the tool still runs waits for it, and counts only if that attempt defers.
    """
    service, caller = request.service, request.caller
    outcome, attempt, began = await _outcome(request, call_id, body), None, time.monotonic()
    while True:
        try:
            await service.threads.run(
                decisions.give_result,
                caller.tenant,
                call_id,
                caller.decider(body.by, body.roles),
                outcome,
                attempt,
            )
        except decisions.StillRunning as running:
            attempt, waited = running.attempt, time.monotonic() - began
            if service.watches.closed or waited > service.settings.max_wait_seconds:
                message = "The call's tool is still running. Send this again."
                raise Refused(503, "still_running", message, {"retry-after": "1"}) from None
            await asyncio.sleep(min(1, 0.02 + waited / 4))
        else:
            return await get_call(request, call_id)


@router.post("/tool-calls/{call_id}/cancel", response_model=models.ToolCall, openapi_extra=needs("submit"))
async def cancel_call(request: ApiRequest, call_id: str) -> Response:
    """Stop a detached or scheduled call, and its duplicates in its conversation. The model is told."""
    await request.service.threads.run(cancelled_calls.cancel, request.caller.tenant, call_id)
    return await get_call(request, call_id)


@router.post("/tool-calls/{call_id}/resolve", response_model=models.ToolCall, openapi_extra=needs("approve"))
async def resolve_call(request: ApiRequest, call_id: str, body: GivenOutcome) -> Response:
    """Settle an unknown outcome. A result keeps the hold on the call's effect, and an error frees it."""
    caller, outcome = request.caller, await _outcome(request, call_id, body)
    await request.service.threads.run(
        decisions.resolve, caller.tenant, call_id, caller.decider(body.by, body.roles), outcome
    )
    return await get_call(request, call_id)


def _whole_arguments(store: Store, call_id: str) -> Any:
    if not (found := store.first(reads.ARGUMENTS(id=call_id))):
        raise not_found("tool call", call_id)
    return found.arguments


async def _outcome(request: ApiRequest, call_id: str, body: GivenOutcome) -> Outcome:
    if body.error:
        return Failure(body.error.code, body.error.message)
    service, tenant = request.service, request.caller.tenant
    return await service.threads.call(admit_result, service.settings, tenant, call_id, body.result)
