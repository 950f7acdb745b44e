"""`toolq usage`."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from typer import Option

from toolq.cli.command import connect
from toolq.cli.job_commands import Json


class GroupBy(StrEnum):
    DAY = "day"
    USER = "user"
    AGENT = "agent"
    MODEL = "model"


def usage(
    group_by: Annotated[GroupBy, Option("--group-by", help="What each line is for.")] = GroupBy.DAY,
    since: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="The first day, in UTC.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the tenant's jobs, tokens and cost.

    Examples:
      toolq usage
      toolq usage --group-by user --since 2026-12-01
    """
    from toolq.cli import views

    with connect() as client:
        totals = client.usage(group_by.value, since=since.date() if since else None)
    views.report(totals, lambda found: views.usage_table(group_by, found), as_json)
