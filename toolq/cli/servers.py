"""The commands that a deployment runs."""

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from toolq.settings import Settings

Port = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]
Sources = Annotated[
    list[str] | None,
    typer.Argument(metavar="[TOOLS]...", help="Python files or modules. With none, the example tools."),
]
McpFile = Annotated[
    Path | None, typer.Option("--mcp", help="An mcpServers JSON file, whose tools are served too.")
]


class Part(StrEnum):
    api = "api"
    loop = "loop"


def register(app: typer.Typer) -> None:
    for command in (migrate, orchestrator, worker):
        app.command()(command)


def server_settings() -> "Settings":
    """The settings, with logging set up by them."""
    from toolq import logs
    from toolq.settings import load_settings

    settings = load_settings()
    logs.configure(settings)
    return settings


def migrate() -> None:
    """Bring the database to this version's schema. Safe to run twice, or twice at once."""
    from toolq.store.engine import version

    url = server_settings().database_url
    state = "now" if version.migrate(url) else "already"
    print(f"The database ({version.place_of(url)}) is {state} at schema {version.REVISION}.")


def orchestrator(
    host: Annotated[
        str, typer.Option(help="The address to listen on. Beyond loopback needs keys.")
    ] = "127.0.0.1",
    port: Port = 8000,
    concurrency: Annotated[int, typer.Option(min=1, help="How many model calls may be open at once.")] = 1000,
    only: Annotated[Part | None, typer.Option(help="Run just the API, or just the model loop.")] = None,
) -> None:
    """Run the API and the model loop. Run any number."""
    settings = server_settings()

    from toolq.orchestrator.main import run_orchestrator

    run_orchestrator(settings, host, port, concurrency, api=only != Part.loop, loop=only != Part.api)


def worker(
    tools: Sources = None,
    only: Annotated[str | None, typer.Option(metavar="NAME,...", help="Serve just these tools.")] = None,
    concurrency: Annotated[
        int | None,
        typer.Option(min=1, help="How many calls run at once. [default: the cores, and at least 4]"),
    ] = None,
    mcp: McpFile = None,
) -> None:
    """Run tools. Run any number, on any machines."""
    settings = server_settings()

    from toolq.workers.main import run_worker

    sources = tools or ([] if mcp else ["toolq.workers.examples"])
    names = only.replace(",", " ").split() if only else None
    raise typer.Exit(run_worker(settings, sources, names, mcp, concurrency or max(4, os.cpu_count() or 1)))
