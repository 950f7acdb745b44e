"""The `toolq` command. Each command imports what it needs as it runs, so that `--help` is quick."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from toolq.cli import access, clients, local, maintenance, servers
from toolq.core.errors import DatabaseUnavailable, SetupError

app = typer.Typer(
    help="Runs a language model's tool calls durably. Start with `toolq demo`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (local, servers, clients, maintenance, access):
    commands.register(app)


def main() -> None:
    from toolq.envfile import load_env_file

    with exiting_on_errors():
        load_env_file()
        app(prog_name="toolq")


@contextmanager
def exiting_on_errors() -> Iterator[None]:
    try:
        yield
    except SetupError as error:
        print(f"toolq: {error}", file=sys.stderr)
        sys.exit(2)
    except DatabaseUnavailable as error:
        print(f"toolq: the database at TOOLQ_DATABASE_URL is away: {error}", file=sys.stderr)
        sys.exit(1)
