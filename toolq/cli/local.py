"""The commands that run toolq on one machine, and Flower."""

from typing import Annotated

import typer

from toolq.cli.servers import McpFile, Port, Preload, Sources, server_settings
from toolq.core.startup import importing


def register(app: typer.Typer) -> None:
    for command in (demo, dev, flower):
        app.command()(command)


def demo() -> None:
    """Start everything, run one example job with a live trace, and stop.

    It uses your model if one is set, and else a scripted one. It leaves nothing behind.
    """
    with importing():
        from toolq.local.demo import run_demo

    raise typer.Exit(run_demo())


def dev(
    tools: Sources = None,
    port: Port = 8000,
    flower_port: Annotated[int, typer.Option(min=1, max=65535, help="Flower's port.")] = 5555,
    mcp: McpFile = None,
    preload: Preload = False,
) -> None:
    """Run everything on this machine until Ctrl-C, and reload the tools as you edit them.

    It brings its own database, in .toolq/, and its own broker. For example: toolq dev my_tools.py
    """
    with importing():
        from toolq.local.dev import run_dev

    run_dev(tools or [], mcp, port, flower_port, preload)


def flower(
    port: Port = 5555,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Beyond loopback needs FLOWER_BASIC_AUTH.")
    ] = "127.0.0.1",
) -> None:
    """Run Flower, Celery's dashboard, read-only on this broker."""
    with importing():
        settings = server_settings()

        from toolq.broker.flower import run_flower

    run_flower(settings.broker_url, host, port)
