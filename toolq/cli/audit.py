"""`toolq audit`."""

import csv
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from toolq.cli.command import connect
from toolq.cli.filters import AgentVersion, Since, Until
from toolq.cli.job_commands import Json, OfUser

if TYPE_CHECKING:
    from toolq.models import AuditEntry


def audit(
    since: Since = None,
    until: Until = None,
    kind: Annotated[str | None, Option("--kind", metavar="KIND", help="Such as call.approved.")] = None,
    tool: Annotated[str | None, Option("--tool", "-t", metavar="NAME", help="Only this tool's.")] = None,
    call: Annotated[str | None, Option(metavar="CALL_ID", help="Only this call's.")] = None,
    user: OfUser = None,
    person: Annotated[str | None, Option(metavar="NAME", help="Only this person's decisions.")] = None,
    agent_version: AgentVersion = None,
    limit: Annotated[
        int | None, Option("--limit", "-n", min=1, metavar="N", help="By default 100, or all with --csv.")
    ] = None,
    as_csv: Annotated[bool, Option("--csv", help="Write every field, as CSV.")] = False,
    as_json: Json = False,
) -> None:
    """List the audit log, newest first.

    Examples:
      toolq audit --kind call.approved --tool pay
      toolq audit --since 2026-10-01 --until 2027-01-01 --csv > fourth-quarter.csv
    """
    from toolq.cli import views

    if as_csv and as_json:
        raise ValueError("Give --csv or --json, and not both.")
    with connect() as client:
        entries = client.audit(
            since=since,
            until=until,
            kind=kind,
            tool=tool,
            call_id=call,
            user=user,
            person=person,
            agent_version=agent_version,
            limit=limit or (None if as_csv else 100),
        )
        if as_csv:
            _write_csv(entries)
        else:
            views.report(list(entries), views.audit_table, as_json)


def _write_csv(entries: Iterable["AuditEntry"]) -> None:
    from toolq.models import AuditEntry

    # Every cell is quoted, since a spreadsheet may also split at a semicolon or a tab.
    output = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL)
    output.writerow(AuditEntry.model_fields)
    for entry in entries:
        fields = dict(entry) | {"at": entry.at.isoformat()}
        output.writerow(_cell(fields[name]) for name in AuditEntry.model_fields)


def _cell(value: Any) -> str:
    """Text that no spreadsheet runs as a formula, and that no terminal obeys."""
    from toolq.cli.terminal import literal, prose

    text = "" if value is None else prose(value) if isinstance(value, str) else literal(value)
    is_formula = text.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) or text.startswith(
        ("\t", "\n")
    )
    return f"'{text}" if is_formula else text
