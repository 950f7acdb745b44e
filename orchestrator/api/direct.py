"""Making one call with no model, and awaiting a call. The native API and MCP share this."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial

from toolq.core.errors import DatabaseUnavailable, not_found
from toolq.core.statuses import AWAITING, FINAL, WaitsFor
from toolq.orchestrator.admission.draft import DirectCall, Idempotency, JobDraft
from toolq.orchestrator.api.bodies import CallRequest
from toolq.orchestrator.api.service import Service
from toolq.orchestrator.api.watches import Tick
from toolq.store.queries import reads
from toolq.store.queries.reads import CallSnapshot


async def submit_call(
    service: Service,
    tenant: str,
    asked: CallRequest,
    idempotency: Idempotency | None,
    traceparent: str | None,
) -> tuple[str, bool]:
    """The call's id, and whether it is new: a key that has been used gives its earlier call."""
    draft = JobDraft(
        call=DirectCall(asked.name, asked.arguments),
        user=asked.user,
        metadata=asked.metadata,
        run_at=asked.run_at,
        idempotency=idempotency,
        traceparent=traceparent,
    )
    job_id = await service.admit(draft, tenant)
    if not (found := await service.threads.call(lambda store: store.rows(reads.CALL_IDS(id=job_id)))):
        raise not_found("job", job_id)
    return found[0].id, job_id == draft.job_id


async def read_call(service: Service, tenant: str, call_id: str) -> CallSnapshot:
    found = await service.threads.call(reads.call, tenant, call_id)
    if found is None:
        raise not_found("tool call", call_id)
    return found


async def await_call(
    service: Service,
    tenant: str,
    call_id: str,
    seconds: float,
    on_look: Callable[[CallSnapshot], Awaitable[bool]] | None = None,
) -> CallSnapshot:
    """The call once it has ended or awaits someone, or as it is when the time is up or `on_look` says so."""
    call = await read_call(service, tenant, call_id)
    if not seconds or _has_ended_or_awaits(call):
        return call
    # A 503 would leave a new call's client without its id.
    with service.watches.watch(call.job_id, every_event=True) as watch, suppress(DatabaseUnavailable):
        watch.changed, watch.seen = True, -1  # Each poll looks again, for the events that have no notice.
        read = partial(service.threads.call, reads.call, tenant, call_id)
        async with aclosing(service.watches.follow(watch, read, seconds)) as news:
            async for found in news:
                if found is None:
                    raise not_found("tool call", call_id)
                if not isinstance(found, Tick):
                    call = found
                    if (on_look and await on_look(call)) or _has_ended_or_awaits(call):
                        break
    return call


def _has_ended_or_awaits(call: CallSnapshot) -> bool:
    return call.status in (*FINAL, *AWAITING) or call.waits_for == WaitsFor.HOLDERS_APPROVAL
