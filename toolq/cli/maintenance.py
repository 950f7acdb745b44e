"""The commands that look after a deployment. They go to its database, not through its API."""

import os
import re
import sys
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolq.cli.command import ClientCommand, Status, print_json
from toolq.core.errors import DatabaseUnavailable

if TYPE_CHECKING:
    from toolq.store.upkeep.pruning import Tally

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]

_UNITS = {
    spelling: seconds
    for seconds, spellings in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        7 * 86400: "w wk wks week weeks",
    }.items()
    for spelling in spellings.split()
}
_PART = r"([0-9]+(?:\.[0-9]+)?|\.[0-9]+)\s*([A-Za-z]+)[\s,]*"
_KEPT = {
    "open_attempt": "with an attempt still open",
    "open_call": "with a detached or deferred call still open",
    "unresolved_call": "with a call that awaits `toolq resolve`",
    "undelivered_webhook": "with a webhook still to deliver",
}
_COLOURS = {"ok": "green", "warning": "yellow", "failed": "bold red", "skipped": "dim"}


def register(app: typer.Typer) -> None:
    for command in (doctor, prune):
        app.command(cls=ClientCommand)(command)


def doctor(as_json: AsJson = False) -> None:
    """Check the settings, database, schema, broker, model, workers and loops.

    It changes nothing, and asks the model's server only for its list of models.

    Example: toolq doctor --json

    Exit status: 0 no check failed, 1 one did, 2 bad usage.
    """
    from toolq.cli.terminal import console, line
    from toolq.orchestrator.doctor import examine

    follow_dev()
    findings = examine()
    healthy = all(finding.status != "failed" for finding in findings)
    if as_json:
        print_json({"ok": healthy, "checks": findings})
    else:
        output = console()
        for each in findings:
            status = (f"{each.status:<9}", _COLOURS[each.status])
            output.print(line(status, (f"{each.check:<10}", "bold"), each.message), soft_wrap=True)
    raise typer.Exit(0 if healthy else 1)


def prune(
    older_than: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="How long ago a job must have finished: 90s, 15m, 12h, 30d, 2w."),
    ] = None,
    audit_older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Remove the audit log's entries that are this old.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and remove nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove old jobs, with their calls and events. Safe beside live traffic, and safe to stop.

    A conversation's messages go with its last job. An open job stays, and so does one with an open
    attempt, an unresolved call or an undelivered webhook. The audit log has its own option.

    Example: toolq prune --older-than 30d --dry-run

    Exit status: 0 done, 1 the database went away, 2 bad usage or setup, 130 interrupted.
    """
    if older_than is None and audit_older_than is None:
        raise ValueError("Give --older-than, --audit-older-than, or both.")
    age = None if older_than is None else seconds_in(older_than)
    audit_age = None if audit_older_than is None else seconds_in(audit_older_than, "--audit-older-than")

    import logging
    from contextlib import closing

    from toolq.broker.publishers import open_broker
    from toolq.settings import load_settings
    from toolq.store import audit
    from toolq.store.engine import version
    from toolq.store.engine.store import Store
    from toolq.store.upkeep import pruning
    from toolq.store.work_handlers import WORK_HANDLERS

    follow_dev()
    settings = load_settings()
    version.require_current_schema(settings.database_url, patience=0)
    # The broker only tells loops to drop their copies of a history, so its absence is worth no warning.
    logging.getLogger("toolq.broker").setLevel(logging.ERROR)
    tally, shown_at = None, time.monotonic()
    status, error, entries = 0, None, 0
    with closing(Store(settings.database_url, 1, open_broker(settings.broker_url), WORK_HANDLERS)) as store:
        try:
            for tally in () if age is None else pruning.prune(store, age, dry_run=dry_run):
                if tally.reached and time.monotonic() - shown_at >= (1 if sys.stderr.isatty() else 5):
                    so_far = f"{'Found' if dry_run else 'Removed'} {tally.jobs:,} jobs so far"
                    print(f"{so_far}, created up to {_date(tally.reached)}.", file=sys.stderr)
                    shown_at = time.monotonic()
            for removed in () if audit_age is None else audit.remove_older(store, audit_age, dry_run=dry_run):
                entries += removed
        except DatabaseUnavailable as cause:
            message = f"The database at TOOLQ_DATABASE_URL is away: {cause}. Run it again to go on."
            status, error = 1, {"code": "unavailable", "message": message}
        except KeyboardInterrupt:
            message = "Interrupted. Run it again to go on."
            status, error = Status.INTERRUPTED, {"code": "interrupted", "message": message}
    if as_json:
        fields = _fields(tally, dry_run) if tally else {}
        if audit_age is not None:
            fields |= {"dry_run": dry_run, "removed": fields.get("removed", {}) | {"audit_entries": entries}}
        print_json(fields | ({"error": error} if error else {}))
    else:
        if tally:
            print(_summary(tally, dry_run))
        if audit_age is not None:
            print(f"{'Would remove' if dry_run else 'Removed'} {entries:,} of the audit log's entries.")
        if error:
            print(error["message"], file=sys.stderr)
    raise typer.Exit(status)


def seconds_in(age: str, option: str = "--older-than") -> float:
    """Reads `30d`, `30 days`, `1.5h` and `1d12h`. It never guesses, as a wrong guess removes data."""
    parts = re.findall(_PART, age) if re.fullmatch(f"(?:{_PART})+", age.strip()) else []
    if any(unit == "M" for _, unit in parts):
        raise ValueError(f"{option}: M may mean minutes or months. Write m for minutes, or days, as in 90d.")
    if not parts or any(unit.lower() not in _UNITS for _, unit in parts):
        raise ValueError(f"{option}: {age[:50]!r} must be a number and a unit (s, m, h, d or w), as in 30d.")
    # No job is older than the clock's own start, and a date must be able to show the cutoff.
    return min(sum(float(number) * _UNITS[unit.lower()] for number, unit in parts), time.time())


def follow_dev() -> None:
    """In the folder of a running `toolq dev`, look after that, unless the user has named another."""
    from toolq.envfile import load_env_file
    from toolq.settings import DATA_FOLDER

    if not {"TOOLQ_DATABASE_URL", "TOOLQ_BROKER_URL"} & os.environ.keys():
        load_env_file(DATA_FOLDER / "dev.env")


def _fields(tally: "Tally", dry_run: bool) -> dict[str, Any]:
    return {
        "dry_run": dry_run,
        "cutoff": datetime.fromtimestamp(tally.cutoff, UTC),
        "removed": {"jobs": tally.jobs, "tool_calls": tally.calls, "conversations": tally.conversations},
        "kept": {reason: tally.kept[reason] for reason in _KEPT},
    }


def _summary(tally: "Tally", dry_run: bool) -> str:
    from toolq.cli.terminal import count

    remove, keep = ("Would remove", "Would keep") if dry_run else ("Removed", "Kept")
    removed = (
        f"{remove} {count(tally.jobs, 'job')} that finished before {_date(tally.cutoff)}, "
        f"with {count(tally.calls, 'tool call')} and {count(tally.conversations, 'conversation')}."
    )
    kept = [f"{keep} {count(tally.kept[key], 'job')} {why}." for key, why in _KEPT.items() if tally.kept[key]]
    return "\n".join([removed, *kept])


def _date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
