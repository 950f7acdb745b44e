"""What every client command shares: its connection, its exit status, and how it reports an error."""

import io
import json
import sys
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NoReturn

import typer
from typer.core import TyperCommand

from toolq.core.errors import SetupError

if TYPE_CHECKING:
    from toolq.client import Client
    from toolq.models import Job

# Click's in an older Typer and its own in a newer one, and neither exports it.
_UsageError: Any = typer.BadParameter.__base__


class Status(IntEnum):
    OK = 0
    JOB_FAILED = 1
    BAD_USAGE = 2
    REQUIRES_ACTION = 3
    REFUSED = 4
    UNAVAILABLE = 5
    INTERRUPTED = 130


def status_of(job: "Job") -> Status:
    if job.status == "requires_action":
        return Status.REQUIRES_ACTION
    return Status.JOB_FAILED if job.status in ("failed", "cancelled") else Status.OK


def connect() -> "Client":
    from toolq.client import Client

    try:
        return Client()
    except ValueError as error:
        raise SetupError(str(error)) from None


def print_json(value: Any) -> None:
    """One line of ASCII, in which no character can act on a terminal."""
    from pydantic import BaseModel
    from pydantic_core import to_jsonable_python

    def plain(item: Any) -> Any:
        # Pydantic's own JSON refuses a lone surrogate.
        return dict(item) if isinstance(item, BaseModel) else to_jsonable_python(item)

    print(json.dumps(value, default=plain), flush=True)


class ClientCommand(TyperCommand):
    """Ends any failure with a message and an exit status. Under `--json`, the message is JSON on stdout."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        as_json = "--json" in args
        try:
            return super().parse_args(ctx, args)
        except _UsageError as error:
            if not as_json:
                raise
            _fail(as_json, Status.BAD_USAGE, "bad_usage", error.format_message())

    def invoke(self, ctx: Any) -> Any:
        from toolq.client import ApiError

        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        as_json = ctx.params.get("as_json", False)
        try:
            return super().invoke(ctx)
        except ApiError as error:
            refused = error.code != "bad_response" and 400 <= (error.status or 0) < 500
            status = Status.REFUSED if refused else Status.UNAVAILABLE
            _fail(as_json, status, error.code, error.message, None if refused else error.job_id)
        except (SetupError, ValueError) as error:
            _fail(as_json, Status.BAD_USAGE, "bad_usage", str(error))
        except KeyboardInterrupt:
            if not as_json:
                raise
            _fail(as_json, Status.INTERRUPTED, "interrupted", "Interrupted.")


def _fail(as_json: bool, status: Status, code: str, message: str, job_id: str | None = None) -> NoReturn:
    from toolq.cli.terminal import console, line

    if as_json:
        print_json({"error": {"code": code, "message": message} | ({"job_id": job_id} if job_id else {})})
    else:
        errors = console(stderr=True)
        errors.print(line(("Error: ", "bold red"), message), soft_wrap=not errors.is_terminal)
        if job_id:
            errors.print(line(f"The job is stored. See it with: toolq jobs {job_id}"), soft_wrap=True)
    raise typer.Exit(status)
