"""Query parameters and headers that several routes take."""

from typing import Annotated, Literal

from fastapi import Query

from toolq.core.errors import Refused
from toolq.settings import Settings

Limit = Annotated[int, Query(ge=1, le=1000, description="How many to give at most.")]
After = Annotated[
    str | None, Query(pattern=r"^(job|call)_[0-9a-f]{1,40}$", description="The `next` of the page before.")
]
Order = Annotated[Literal["desc", "asc"], Query(description="Newest or oldest first.")]
Wait = Annotated[
    float,
    Query(
        ge=0,
        allow_inf_nan=False,
        description="Hold the answer for up to so many seconds, until the job is final or requires action.",
    ),
]


def check_wait(settings: Settings, wait: float) -> None:
    if wait > settings.max_wait_seconds:
        message = (
            f"wait: at most TOOLQ_MAX_WAIT_SECONDS ({settings.max_wait_seconds:g}). Ask again to wait longer."
        )
        raise Refused(422, "wait_too_long", message)


def given(**filters: object) -> dict[str, str]:
    return {name: str(value) for name, value in filters.items() if value}
