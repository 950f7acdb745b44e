"""A tenant's usage and its audit log."""

from collections.abc import AsyncGenerator
from datetime import date
from typing import Literal
from uuid import UUID

from toolq.client.operations.base import Operations, period
from toolq.models import (
    AuditEntry,
    Page,
    UsageTotal,
)


class ReportOperations(Operations):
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
        filters |= {"agent_version": agent_version, **period(since, until)}
        return self._api.items(Page[AuditEntry], "audit", limit, **filters)
