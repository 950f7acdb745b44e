"""The options with which several commands filter a list."""

from typing import Annotated

from typer import Option

Since = Annotated[
    str | None, Option(metavar="TIME", help="Only from this time on: 2026-03-01, or 2026-03-01T09:30Z.")
]
Until = Annotated[
    str | None, Option(metavar="TIME", help="Only before this time. With no offset it is in UTC.")
]
AgentVersion = Annotated[str | None, Option(metavar="VERSION", help="Only this version of an agent's.")]
