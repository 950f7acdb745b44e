"""The commands that hold a tool's calls, and let them go on."""

from typing import Annotated

from typer import Argument, Option

from toolq.cli import values
from toolq.cli.call_commands import By
from toolq.cli.command import connect
from toolq.cli.job_commands import Json

Patterns = Annotated[list[str] | None, Argument(metavar="[TOOL]...", help="Names, or patterns like 'pay*'.")]
Writes = Annotated[bool, Option("--writes", help="Every tool that is not read_only.")]
AllTenants = Annotated[bool, Option("--all-tenants", help="For every tenant. It needs the scope operate.")]


def pause(
    patterns: Patterns = None,
    writes: Writes = False,
    all_tenants: AllTenants = False,
    by: By = None,
    as_json: Json = False,
) -> None:
    """Hold the calls of tools. Once it has answered, no attempt starts, and no waiting call is lost.

    Examples:
      toolq pause refund 'pay*'
      toolq pause --writes --all-tenants
    """
    _switch("paused", patterns or [], writes, all_tenants, values.decider(by), as_json)


def resume(
    patterns: Patterns = None,
    writes: Writes = False,
    all_tenants: AllTenants = False,
    by: By = None,
    as_json: Json = False,
) -> None:
    """Let the calls of paused tools go on. Each is checked again first.

    Examples:
      toolq resume --writes
    """
    _switch("resumed", patterns or [], writes, all_tenants, values.decider(by), as_json)


def _switch(
    change: str, patterns: list[str], writes: bool, all_tenants: bool, by: str | None, as_json: bool
) -> None:
    from toolq.cli import views
    from toolq.cli.terminal import line

    if not (patterns or writes):
        raise ValueError("Name the tools, or give --writes.")
    with connect() as client:
        switch = client.pause_all if change == "paused" else client.resume_all
        switched = switch(*patterns, writes=writes, all_tenants=all_tenants, by=by)
    text = f"{change.capitalize()} {', '.join(tool.name for tool in switched) or 'nothing'}."
    if change == "resumed" and (held := [tool.name for tool in switched if tool.paused]):
        how = "for this tenant, or by a deploy" if all_tenants else "for all tenants"
        text += f" Still paused {how}: {', '.join(held)}."
    views.report(switched, lambda _: line(text), as_json)
