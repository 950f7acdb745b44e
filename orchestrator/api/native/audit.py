"""The route of the audit log."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Query, Response

from toolq import models
from toolq.orchestrator import views
from toolq.orchestrator.api.parameters import AgentVersion, Limit, Since, Until, User, given_filters
from toolq.orchestrator.api.routing import ApiRequest, new_router
from toolq.orchestrator.api.sending import send_page
from toolq.store import audit
from toolq.store.engine.store import Store

router = new_router("audit")

Name = Annotated[str | None, Query(pattern=r"^[!-~]{1,100}$")]


@router.get("/audit", response_model=models.Page[models.AuditEntry])
async def list_audit_entries(
    request: ApiRequest,
    since: Since = None,
    until: Until = None,
    kind: Annotated[
        str | None,
        Query(pattern=r"^(call|key|tenant|tool|schedule|user)\.[a-z_]{1,30}$", examples=["call.approved"]),
    ] = None,
    tool: Name = None,
    call_id: Name = None,
    user: User = None,
    person: Annotated[str | None, Query(min_length=1)] = None,
    agent_version: AgentVersion = None,
    limit: Limit = 100,
    after: Annotated[
        str | None, Query(pattern=r"^audit_[0-9a-f]{1,40}$", description="The `next` of the page before.")
    ] = None,
) -> Response:
    """Your tenant's decisions, effects and changes of access, newest first."""
    filters = given_filters(
        since=since,
        until=until,
        kind=kind,
        tool=tool,
        call_id=call_id,
        user=user,
        person=person,
        agent_version=agent_version,
    )

    def read(store: Store) -> Iterator[tuple[str, views.View]]:
        for entry in audit.page(store, request.caller.tenant, filters, after, limit + 1):
            view = {name: entry[name] for name in models.AuditEntry.model_fields}
            yield entry["id"], view | {"at": views.moment(entry["at"])}

    return await send_page(request.service, read, limit)
