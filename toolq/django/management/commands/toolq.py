import argparse
import os
import sys
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import connections

from toolq import cli
from toolq.core.errors import SetupError
from toolq.django import conf


class Command(BaseCommand):  # type: ignore[misc]
    help = "Runs a toolq command with Django set up. With no TOOLS, it serves each app's `tools` module."
    requires_system_checks = ()

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("args", nargs=argparse.REMAINDER, metavar="COMMAND")

    def run_from_argv(self, argv: list[str]) -> None:
        """Every option is toolq's, `--help` too, but for the two that `manage.py` has already acted on."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--settings")
        parser.add_argument("--pythonpath")
        end = argv.index("--") if "--" in argv else len(argv)
        sys.exit(_run([*parser.parse_known_args(argv[2:end])[1], *argv[end:]]))

    def handle(self, *arguments: str, **_: Any) -> None:
        """For `call_command`."""
        if status := _run(list(arguments)):
            raise CommandError(f"toolq ended with status {status}.", returncode=status)


def _run(arguments: list[str]) -> int:
    def apps_tools() -> list[str]:
        if conf.tools_modules():
            return ["toolq.django.tools"]
        if any(argument.startswith("--mcp") for argument in arguments):
            return []
        raise SetupError("No installed app has a `tools` module. Add a tools.py to one, or name the TOOLS.")

    defaults = {command: {"tools": apps_tools} for command in ("dev", "worker")}
    try:
        with cli.exiting_on_errors():
            conf.export_for_command()
            os.environ.update(conf.worker_variables())
            if arguments[:1] == ["worker"]:
                connections.close_all()  # it would only hold them, and it forks
            cli.app(arguments, prog_name="manage.py toolq", default_map=defaults)
    except SystemExit as ended:
        return int(ended.code or 0)
    return 0
