"""The routes of schedules."""

from difflib import get_close_matches
from functools import cache
from itertools import islice
from time import time
from typing import Annotated, Self
from zoneinfo import available_timezones

from cronsim import CronSimError
from fastapi import Path, Query, Response
from pydantic import Field, field_validator, model_validator

from toolq import models
from toolq.core.errors import Refused, not_found
from toolq.core.recurrence import Recurrence
from toolq.orchestrator import views
from toolq.orchestrator.admission.bodies import Body, JobRequest
from toolq.orchestrator.api.parameters import SCHEDULE_NAME, Limit, Moment
from toolq.orchestrator.api.routing import ApiRequest, needs, new_router
from toolq.orchestrator.api.sending import send_page, send_view
from toolq.store.engine.store import Store
from toolq.store.jobs import schedules
from toolq.store.jobs.schedules import Definition, Schedule

router = new_router("schedules")

_NEXT_RUNS = 5
_CRON_FORM = "Give five fields: minute, hour, day, month and weekday, as in `0 8 * * MON`"

Name = Annotated[str, Path(pattern=SCHEDULE_NAME, examples=["weekly-summary"])]


class ScheduleRequest(Body):
    """One of `cron` and `every`."""

    cron: Annotated[str, Field(max_length=500)] | None = Field(None, examples=["0 8 * * MON"])
    """Minute, hour, day, month and weekday."""
    every: Annotated[float, Field(ge=1, le=10**9, strict=True)] | None = None
    """Seconds."""
    timezone: Annotated[str, Field(max_length=100)] = Field("UTC", examples=["Europe/Berlin"])
    """The zone of the times in `cron`."""
    job: JobRequest
    """The body of each firing's job."""
    paused: bool = False

    @field_validator("cron")
    @classmethod
    def _fires(cls, cron: str | None) -> str | None:
        if cron is None:
            return None
        if len(cron.split()) != 5 or not cron.isascii():
            raise ValueError(f"it cannot be read. {_CRON_FORM}, or use `every` for seconds")
        try:
            next(Recurrence(cron, None, "UTC", 0).after(time()))
        except (CronSimError, StopIteration) as error:
            raise ValueError(f"{str(error).lower() or 'it never fires'}. {_CRON_FORM}") from None
        return " ".join(cron.split())

    @field_validator("timezone")
    @classmethod
    def _is_known(cls, zone: str) -> str:
        if zone in _zones():
            return zone
        cities = {name.rpartition("/")[2].lower(): name for name in sorted(_zones(), reverse=True)}
        close = get_close_matches(zone.rpartition("/")[2].lower(), cities, n=1, cutoff=0.75)
        example = cities[close[0]] if close else "Europe/Berlin"
        raise ValueError(f"there is no zone {zone!r}. Give an IANA name, such as {example}")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.cron is None) == (self.every is None):
            raise ValueError("give either `cron` or `every`")
        if self.job.run_at is not None:
            raise ValueError("the schedule says when its job runs, so leave `job.run_at` out")
        if self.job.if_busy == "steer":
            raise ValueError("each firing makes a job of its own, so `job.if_busy` cannot be `steer`")
        return self


@cache
def _zones() -> set[str]:
    return available_timezones() - {"localtime"}  # which could differ from one orchestrator to the next


@router.put(
    "/schedules/{name}",
    response_model=models.Schedule,
    responses={201: {"model": models.Schedule, "description": "The schedule is new."}},
    openapi_extra=needs("submit"),
)
async def put_schedule(request: ApiRequest, name: Name, body: ScheduleRequest) -> Response:
    """Make or replace a schedule. Putting the same one again changes nothing."""
    service, caller = request.service, request.caller
    given = Definition(body.cron, body.every, body.timezone, body.paused, request.sent["job"])

    def put(store: Store) -> tuple[views.View, int]:
        old = store.first(schedules.read(caller.tenant, name))
        try:
            if not (body.paused and old and old.job == given.job):  # one whose agent is gone can be paused
                service.runtime.admission.resolve(body.job.draft(), caller.tenant)
        except Refused as refused:
            raise Refused(refused.status, refused.code, f"In `job`: {refused.message}") from None
        is_new = store.run(schedules.put, caller.tenant, name, given, caller.decider())
        return _read(store, caller.tenant, name), 201 if is_new else 200

    return await send_view(service, *await service.threads.call(put))


@router.get("/schedules", response_model=models.Page[models.Schedule])
async def list_schedules(
    request: ApiRequest,
    limit: Limit = 100,
    after: Annotated[
        str | None, Query(pattern=SCHEDULE_NAME, description="The `next` of the page before.")
    ] = None,
) -> Response:
    """In the order of their names."""

    def read(store: Store) -> list[tuple[str, views.View]]:
        found = store.rows(schedules.page(request.caller.tenant, after or "", limit + 1))
        return [(each.name, _view(each)) for each in found]

    return await send_page(request.service, read, limit)


@router.get("/schedules/{name}", response_model=models.Schedule)
async def get_schedule(
    request: ApiRequest,
    name: Name,
    after: Annotated[Moment | None, Query(description="Give the `next_runs` after this time.")] = None,
) -> Response:
    if after and not 1970 <= after.year < 9000:
        raise Refused(422, "invalid_request", "after: give a year from 1970 to 8999.")
    start = after.timestamp() if after else None
    view = await request.service.threads.call(_read, request.caller.tenant, name, start)
    return await send_view(request.service, view)


@router.delete("/schedules/{name}", status_code=204, openapi_extra=needs("submit"))
async def delete_schedule(request: ApiRequest, name: Name) -> Response:
    """Its jobs stay, and an open one goes on."""
    await request.service.threads.run(schedules.remove, request.caller.tenant, name, request.caller.decider())
    return Response(status_code=204)


def _read(store: Store, tenant: str, name: str, after: float | None = None) -> views.View:
    if not (found := store.first(schedules.read(tenant, name))):
        raise not_found("schedule", name)
    return _view(found, after)


def _view(schedule: Schedule, after: float | None = None) -> views.View:
    coming, last = schedule.recurrence.after(schedule.now if after is None else after), schedule.last_firing
    return {name: getattr(schedule, name) for name in ("name", *Definition.__slots__)} | {
        "next_runs": [views.moment(each) for each in islice(coming, _NEXT_RUNS)],
        "last_firing": last and last | {"at": views.moment(last["at"])},
        "created_at": views.moment(schedule.created_at),
        "updated_at": views.moment(schedule.updated_at),
    }
