"""Query parameters and headers that several routes take."""

from difflib import get_close_matches
from typing import Annotated, Literal

from fastapi import Query, Request

from toolq.core.errors import Refused
from toolq.settings import Settings

_OTHER_NAMES = ("limit", "after", "order", "results")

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


def given_filters(request: Request, **filters: object) -> dict[str, str]:
    """Those that are set. A mistyped name is refused, since the list would then hold everyone's items."""
    for name in request.query_params.keys() - {*filters, *_OTHER_NAMES}:
        if meant := get_close_matches(name[:50].lower(), [*filters, "results"], n=1, cutoff=0.65):
            message = f"{name[:50]}: there is no such filter. Did you mean `{meant[0]}`?"
            raise Refused(422, "invalid_request", message)
    return {name: str(value) for name, value in filters.items() if value}
