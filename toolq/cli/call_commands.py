"""The commands for tools, and for the calls that wait for a person."""

import sys
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from toolq.cli import values
from toolq.cli.command import connect
from toolq.cli.filters import AgentVersion, Since, Until
from toolq.cli.job_commands import Json, Limit, OfUser, RunAt

CallId = Annotated[str, Argument(metavar="CALL_ID", help="The call's id, from `toolq calls`.")]
By = Annotated[str | None, Option("--by", metavar="NAME", help="Who decides. By default, your login name.")]
Roles = Annotated[
    list[str] | None, Option("--role", metavar="NAME", help="A role of theirs, if your key may vouch for it.")
]
Result = Annotated[
    str | None, Option("--result", metavar="VALUE", help="JSON or plain text, or - to read standard input.")
]
Error = Annotated[
    str | None, Option("--error", metavar="TEXT", help="What went wrong, in place of a result.")
]


def tools(
    remove: Annotated[str | None, Option(metavar="NAME", help="Unregister a tool with no worker.")] = None,
    as_json: Json = False,
) -> None:
    """List the tools and their live workers, or remove one.

    Examples:
      toolq tools
      toolq tools --remove old_search
    """
    from toolq.cli import views
    from toolq.cli.terminal import line

    with connect() as client:
        if remove is None:
            views.report(client.tools(), views.tool_table, as_json)
        else:
            client.remove_tool(remove)
            views.report({"removed": remove}, lambda _: line(f"Removed {remove}."), as_json)


def agents(
    remove: Annotated[str | None, Option(metavar="NAME", help="Withdraw an agent with no worker.")] = None,
    as_json: Json = False,
) -> None:
    """List the agents and their versions, or remove one.

    Examples:
      toolq agents
      toolq agents --remove old_support
    """
    from toolq.cli import views
    from toolq.cli.terminal import line

    with connect() as client:
        if remove is None:
            views.report(client.agents(), views.agent_table, as_json)
        else:
            client.remove_agent(remove)
            views.report({"removed": remove}, lambda _: line(f"Removed {remove}."), as_json)


def call(
    name: Annotated[str, Argument(metavar="TOOL", help="The tool's name, from `toolq tools`.")],
    arguments: Annotated[
        str, Argument(metavar="[JSON]", help="Its arguments, or - to read standard input.")
    ] = "{}",
    files: Annotated[
        list[str] | None, Option("--file", metavar="NAME=PATH", help="Upload a file for this parameter.")
    ] = None,
    user: Annotated[str | None, Option(metavar="ID", help="The end user that the tool sees.")] = None,
    run_at: RunAt = None,
    idempotency_key: Annotated[
        str | None, Option(metavar="KEY", help="The same key gives the same call.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run one tool with no model, and show what came of it.

    Examples:
      toolq call get_weather '{"city": "Oslo"}'
    """
    from toolq.cli import views

    given = values.json_object(values.text_of(arguments), "The argument JSON")
    for parameter, _, path in (each.partition("=") for each in files or ()):
        if not path:
            raise ValueError("Give --file a parameter's name and a path, as in --file invoice=march.pdf.")
        given[parameter] = values.file_at(Path(path))
    with connect() as client:
        made = client.call(name, given, user=user, run_at=run_at, idempotency_key=idempotency_key)
    views.report(made, views.call_details, as_json)
    raise Exit({"completed": 0, "failed": 1, "cancelled": 1}.get(made.status, 3))


def download(
    file_id: Annotated[str, Argument(metavar="FILE_ID", help="The file's id, from a call's result.")],
    path: Annotated[str, Argument(metavar="PATH", help="Where to save it, or - for standard output.")],
) -> None:
    """Save a file that a tool returned, or that was uploaded.

    Examples:
      toolq download file_9c1f0a7be2d44c58a1b36e07 page.png
    """
    with connect() as client:
        data = client.download(file_id).data
    try:
        sys.stdout.buffer.write(data) if path == "-" else Path(path).write_bytes(data)
    except OSError as error:
        raise ValueError(f"{path} cannot be written: {error.strerror}.") from None


def calls(
    call_id: Annotated[str | None, Argument(metavar="CALL_ID", help="Show this call in full.")] = None,
    status: Annotated[
        str | None,
        Option("--status", "-s", metavar="STATUS", help="List the calls with this status instead."),
    ] = None,
    tool: Annotated[
        str | None, Option("--tool", "-t", metavar="NAME", help="Only this tool's calls.")
    ] = None,
    job: Annotated[str | None, Option(metavar="JOB_ID", help="Only this job's calls.")] = None,
    user: OfUser = None,
    agent_version: AgentVersion = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = 100,
    as_json: Json = False,
) -> None:
    """List the calls that wait for a person, or show one.

    A call can wait for an approval, for a client tool's result, or for an unknown outcome to be resolved.

    Examples:
      toolq calls
      toolq calls --status failed --tool refund
    """
    from toolq.cli import views

    with connect() as client:
        matching = partial(
            client.tool_calls,
            name=tool,
            job=job,
            user=user,
            agent_version=agent_version,
            since=since,
            until=until,
            results=as_json,
        )
        if call_id is not None:
            views.report(client.get_tool_call(call_id), views.call_details, as_json)
        elif status is not None:
            views.report(list(matching(status=status, limit=limit)), views.call_table, as_json)
        else:
            waiting = chain(
                matching(status="awaiting_approval"),
                matching(status="awaiting_result"),
                matching(resolvable=True),
            )
            views.report(list(islice(waiting, limit)), views.inbox, as_json)


def approve(
    call_id: CallId,
    arguments: Annotated[
        str | None, Option(metavar="JSON", help="Use these in place of the model's.")
    ] = None,
    approval_id: Annotated[
        str | None, Option(metavar="ID", help="What you were shown. By default, what the call asked first.")
    ] = None,
    by: By = None,
    roles: Roles = None,
    as_json: Json = False,
) -> None:
    """Let a call that awaits approval run.

    Examples:
      toolq approve CALL_ID
      toolq approve CALL_ID --arguments '{"order_id": "A1", "amount": 20}'
    """
    from toolq.cli import views

    edited = None if arguments is None else values.json_object(values.text_of(arguments), "--arguments")
    with connect() as client:
        views.report(
            client.approve(call_id, edited, by=values.decider(by), roles=roles, approval_id=approval_id),
            views.decided("Approved"),
            as_json,
        )


def reject(
    call_id: CallId,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Why. The model is told.")] = None,
    by: By = None,
    roles: Roles = None,
    as_json: Json = False,
) -> None:
    """Refuse a call that awaits approval.

    Examples:
      toolq reject CALL_ID --reason "The order was never paid."
    """
    from toolq.cli import views

    with connect() as client:
        views.report(
            client.reject(call_id, reason, by=values.decider(by), roles=roles),
            views.decided("Rejected"),
            as_json,
        )


def result(
    call_id: CallId, result: Result = None, error: Error = None, by: By = None, as_json: Json = False
) -> None:
    """Answer a call of a client's own tool.

    Examples:
      toolq result CALL_ID --result '{"city": "Oslo"}'
      toolq result CALL_ID --error "The user said no."
    """
    from toolq.cli import views

    with connect() as client:
        call = client.submit_result(call_id, by=values.decider(by), **values.outcome(result, error))
    views.report(call, views.decided("Answered"), as_json)


def resolve(
    call_id: CallId, result: Result = None, error: Error = None, by: By = None, as_json: Json = False
) -> None:
    """Settle a call whose outcome is unknown.

    Give a result if its effect took place. Give an error if it did not, which lets it be tried again.

    Examples:
      toolq resolve CALL_ID --result '{"refunded": true}'
      toolq resolve CALL_ID --error "The bank has no such refund."
    """
    from toolq.cli import views

    with connect() as client:
        call = client.resolve(call_id, by=values.decider(by), **values.outcome(result, error))
    views.report(call, views.decided("Resolved"), as_json)
