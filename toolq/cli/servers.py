"""The commands that a deployment runs."""

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolq.core.startup import importing

if TYPE_CHECKING:
    from toolq.settings import Settings

Port = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]
Sources = Annotated[
    list[str] | None,
    typer.Argument(metavar="[TOOLS]...", help="Python files or modules. With none, the example tools."),
]
Preload = Annotated[bool, typer.Option("--preload", help="Import the tools once and fork, to save memory.")]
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


def migrate(
    drain: Annotated[
        bool, typer.Option("--drain", help="Ask the older version's processes to finish and exit first.")
    ] = False,
) -> None:
    """Bring the database to this version's schema. Safe to run twice, or twice at once."""
    from toolq.store.engine import version

    settings = server_settings()
    url, patience = settings.database_url, settings.shutdown_seconds + settings.lease_seconds
    state = "now" if version.migrate(url, patience if drain else None) else "already"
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
    with importing():
        settings = server_settings()

        from toolq.orchestrator.main import run_orchestrator

    run_orchestrator(settings, host, port, concurrency, api=only != Part.loop, loop=only != Part.api)


def worker(
    tools: Sources = None,
    only: Annotated[str | None, typer.Option(metavar="NAME,...", help="Serve just these tools.")] = None,
    concurrency: Annotated[
        int | None,
        typer.Option(min=1, help="How many isolated calls run at once. [default: the cores, and at least 4]"),
    ] = None,
    mcp: McpFile = None,
    shared_concurrency: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="How many calls of tools with isolated=False run at once. "
            "[default: 500, or 20 under Django with no database pool]",
        ),
    ] = None,
    max_memory: Annotated[
        int | None,
        typer.Option(min=1, metavar="MB", help="Replace a tool process that is larger after a call."),
    ] = None,
    preload: Preload = False,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Answer /healthz on this port.")] = None,
    host: Annotated[str, typer.Option(help="The address for --port.")] = "127.0.0.1",
) -> None:
    """Run tools. Run any number, on any machines."""
    with importing():
        settings = server_settings()

        from toolq.workers.main import run_worker
        from toolq.workers.process.protocol import Options

    options = Options(
        sources=sources_or_examples(tools, mcp),
        concurrency=concurrency or max(4, os.cpu_count() or 1),
        only=only.replace(",", " ").split() if only else None,
        mcp_file=mcp,
        shared_concurrency=shared_concurrency or default_shared_concurrency(),
        max_memory=max_memory,
        preload=preload,
    )
    raise typer.Exit(run_worker(settings, options, probe_at=(host, port) if port else None))


def default_shared_concurrency() -> int:
    """`toolq.django` lowers it through this variable, which also reaches the worker of `toolq dev`."""
    return int(os.environ.get("_TOOLQ_SHARED_CONCURRENCY", 500))


def sources_or_examples(tools: list[str] | None, mcp: Path | None) -> list[str]:
    return tools or ([] if mcp else ["toolq.workers.examples"])
