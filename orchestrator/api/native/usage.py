"""What a tenant has used, and what that cost."""

from datetime import UTC, date, datetime
from typing import Annotated, Any

from fastapi import Query, Response

from toolq import models
from toolq.core.usage import NANODOLLARS, Usage
from toolq.database.sql import Record
from toolq.orchestrator import views
from toolq.orchestrator.api.parameters import Limit
from toolq.orchestrator.api.routing import ApiRequest, new_router, reply
from toolq.store.engine.store import Store
from toolq.store.telemetry import metrics, spending
from toolq.store.telemetry.spending import Grouping

router = new_router("usage")


@router.get("/usage", response_model=models.Page[models.UsageTotal])
async def list_usage(
    request: ApiRequest,
    group_by: Grouping = Grouping.DAY,
    since: Annotated[date | datetime | None, Query(description="The first day to count, in UTC.")] = None,
    limit: Limit = 1000,
    after: Annotated[
        str | None, Query(pattern=r"^[ -\x7f]{1,300}$", description="The `next` of the page before.")
    ] = None,
) -> Response:
    """Your tenant's totals, in the order of their keys. Deleting and pruning jobs changes none."""
    if isinstance(since, datetime):
        since = (since.astimezone(UTC) if since.tzinfo else since).date()

    def read(store: Store) -> tuple[list[Record], str | None]:
        metrics.drain(store)
        return spending.read_page(store, request.caller.tenant, group_by, since, after, limit)

    rows, cursor = await request.service.threads.call(read)
    return reply({"data": [_total(row) for row in rows], "next": cursor})


def _total(row: Record) -> dict[str, Any]:
    used = Usage.of(row)
    return {
        "key": row["name"],
        "jobs": row["jobs"],
        **views.usage(used),
        "cost": used.nanodollars / NANODOLLARS if used.priced_tokens else None,
        "unpriced_tokens": used.total_tokens - used.priced_tokens,
    }
