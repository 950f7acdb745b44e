"""Schedules, which start a job again and again."""

from collections.abc import AsyncGenerator, Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from toolq.client.connection import given, segment
from toolq.client.fields import (
    by_name,
)
from toolq.client.files import input_with_ids
from toolq.client.operations.files import FileOperations
from toolq.models import (
    Page,
    Schedule,
)


class ScheduleOperations(FileOperations):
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
