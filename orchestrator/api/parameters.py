"""Query parameters and headers that several routes take."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import Query
from pydantic import BeforeValidator

from toolq.core.errors import Refused
from toolq.settings import Settings

SCHEDULE_NAME = r"^[A-Za-z0-9_][A-Za-z0-9_.:@+=-]{0,199}$"


def _moment(text: str) -> datetime:
    """Pydantic would read `2026` as so many seconds after 1970, which filters nothing out."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("write it as 2026-03-01 or 2026-03-01T09:30:00Z, with any + as %2B") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


Moment = Annotated[datetime, BeforeValidator(_moment)]
Since = Annotated[Moment | None, Query(description="Only from this time on. With no offset it is in UTC.")]
Until = Annotated[Moment | None, Query(description="Only before this time. With no offset it is in UTC.")]
AgentVersion = Annotated[str | None, Query(pattern=r"^[!-~]{1,64}$", description="Only this version's.")]
Limit = Annotated[int, Query(ge=1, le=1000, description="How many to give at most.")]
After = Annotated[
    str | None, Query(pattern=r"^(job|call)_[0-9a-f]{1,40}$", description="The `next` of the page before.")
]
Order = Annotated[Literal["desc", "asc"], Query(description="Newest or oldest first.")]
User = Annotated[str | None, Query(min_length=1, description="Only this end user's.")]
Results = Annotated[bool, Query(description="False leaves out the calls' results.")]
Wait = Annotated[
    float,
    Query(
        ge=0,
        allow_inf_nan=False,
        examples=[30],
        description="Hold the answer for up to so many seconds, until the job is final or requires action.",
    ),
]


def check_wait(settings: Settings, wait: float) -> None:
    if wait > settings.max_wait_seconds:
        message = (
            f"wait: at most TOOLQ_MAX_WAIT_SECONDS ({settings.max_wait_seconds:g}). Ask again to wait longer."
        )
        raise Refused(422, "wait_too_long", message)


def given_filters(**filters: object) -> dict[str, Any]:
    """The filters that are set, as the store takes them."""
    return {
        name: value.timestamp() if isinstance(value, datetime) else str(value)
        for name, value in filters.items()
        if value
    }
