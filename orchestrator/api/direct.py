"""Making one call with no model, and awaiting a call. The native API and MCP share this."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial

from toolq.core.errors import DatabaseUnavailable, Refused, not_found
from toolq.core.message import Message
from toolq.core.plan import PlannedCall
from toolq.core.route import Route
from toolq.core.spec import Driver, JobSpec
from toolq.core.statuses import AWAITING, FINAL
from toolq.database.sql import Record
from toolq.orchestrator.api.bodies import CallRequest, JobSettings
from toolq.orchestrator.api.parsing import check_reread_fields
from toolq.orchestrator.api.service import Idempotency, Service
from toolq.orchestrator.api.watches import Tick
from toolq.schemas import schema_for
from toolq.store.calls import effects
from toolq.store.engine.rows import new_id
from toolq.store.engine.store import Store
from toolq.store.jobs import direct
from toolq.store.jobs.creation import Submission
from toolq.store.queries import reads


async def submit_call(
    service: Service,
    tenant: str,
    asked: CallRequest,
    idempotency: Idempotency | None,
    traceparent: str | None,
) -> tuple[str, bool]:
    """The call's id, and whether it is new: a key that has been used gives its earlier call."""
    fresh_id = new_id("job")

    def store_job(store: Store, key: str | None, request_hash: str | None) -> str:
        job, call = _prepare(service, tenant, fresh_id, asked)
        service.count_against_limit(store, tenant)
        job = replace(job, idempotency_key=key, request_hash=request_hash, traceparent=traceparent)
        return store.run(direct.submit, job, call)

    def submit(store: Store) -> tuple[str, bool]:
        job_id = service.once(store, tenant, idempotency, store_job)
        if not (found := store.rows(reads.CALL_IDS(id=job_id))):
            raise not_found("job", job_id)
        return found[0]["id"], job_id == fresh_id

    return await service.threads.call(submit)


def _prepare(
    service: Service, tenant: str, job_id: str, asked: CallRequest
) -> tuple[Submission, PlannedCall]:
    check_reread_fields({"arguments": asked.arguments, "metadata": asked.metadata}, service.settings)
    tool = service.tool(tenant, asked.name)
    if problems := schema_for(tool.parameters).problems(asked.arguments):
        raise Refused(422, "invalid_arguments", " ".join(["arguments:", *problems]))
    # The job's own clock only ends a call that no worker gets to, so the tool's attempts come on top.
    timeout = JobSpec().timeout + tool.policy.timeout * (tool.policy.retries + 1)
    job = Submission(
        job_id=job_id,
        driver=Driver.DIRECT,
        tenant=tenant,
        conversation_id=new_id("conv"),
        messages=[Message.prompt(f"Call {tool.name}.")],
        preview=f"Call {tool.name}.",
        model="",
        spec=JobSpec(tools=[tool.name], timeout=timeout),
        action_timeout=JobSettings().action_timeout,
        user=asked.user,
        metadata=asked.metadata,
        webhooks=service.settings.webhook_url is not None,
    )
    call = PlannedCall(
        model_call_id=new_id("call"),
        name=tool.name,
        arguments=asked.arguments,
        signature=tool.signature(asked.arguments),
        route=Route.WORKER,
        options=tool.policy.to_stored(),
        effects=effects.keys_of(tenant, tool, asked.arguments),
    )
    return job, call


async def read_call(service: Service, tenant: str, call_id: str) -> Record:
    found = await service.threads.call(reads.call, tenant, call_id)
    if found is None:
        raise not_found("tool call", call_id)
    return found


async def await_call(
    service: Service,
    tenant: str,
    call_id: str,
    seconds: float,
    on_look: Callable[[Record], Awaitable[bool]] | None = None,
) -> Record:
    """The call once it has ended or awaits someone, or as it is when the time is up or `on_look` says so."""
    call = await read_call(service, tenant, call_id)
    if not seconds or _is_settled(call):
        return call
    # A 503 would leave a new call's client without its id.
    with service.watches.watch(call["job_id"], every_event=True) as watch, suppress(DatabaseUnavailable):
        watch.changed, watch.seen = True, -1  # Each poll looks again, for the events that have no notice.
        read = partial(reads.call, tenant=tenant, call_id=call_id)
        async with aclosing(service.watches.follow(watch, read, seconds)) as news:
            async for found in news:
                if found is None:
                    raise not_found("tool call", call_id)
                if not isinstance(found, Tick):
                    call = found
                    if (on_look and await on_look(call)) or _is_settled(call):
                        break
    return call


def _is_settled(call: Record) -> bool:
    return call["status"] in (*FINAL, *AWAITING)
