"""The commands that make, show and steer jobs."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from toolq.cli import values
from toolq.cli.command import connect, print_json
from toolq.cli.filters import AgentVersion, Since, Until
from toolq.core.statuses import OPEN_JOB, CallStatus

if TYPE_CHECKING:
    from toolq.client import Client

Json = Annotated[bool, Option("--json", help="Write only JSON to stdout, errors too.")]
Limit = Annotated[int, Option("--limit", "-n", min=1, metavar="N", help="List at most this many.")]
JobId = Annotated[str, Argument(metavar="JOB_ID", help="The job's id.")]
Follow = Annotated[bool, Option("--follow", "-f", help="Watch the job until it ends or requires action.")]
Conversation = Annotated[
    str | None, Option("--conversation", "-c", metavar="ID", help="The conversation to start or go on with.")
]
Instructions = Annotated[
    str | None, Option("--instructions", "-i", metavar="TEXT", help="The system prompt.")
]
AgentName = Annotated[
    str | None, Option("--agent", "-a", metavar="NAME", help="Run with this agent's settings.")
]
Model = Annotated[str | None, Option("--model", "-m", metavar="NAME", help="Another model than the default.")]
Tools = Annotated[
    list[str] | None, Option("--tool", "-t", metavar="NAME", help="Offer only this tool. Can be repeated.")
]
User = Annotated[str | None, Option("--user", metavar="ID", help="The end user's id, which tools can read.")]
Private = Annotated[
    bool | None,
    Option(
        "--private/--shared",
        help="Let the user's tokens reach the conversation, or let any user write in it.",
    ),
]
DetachAfter = Annotated[
    float | None,
    Option(metavar="SECONDS", help="Go on without a call that takes longer, or that awaits approval."),
]
Compact = Annotated[
    bool | None,
    Option(
        "--compact/--no-compact",
        help="Summarize old turns when the history grows too long.",
        show_default="on",
    ),
]
MaxContextTokens = Annotated[
    int | None, Option(metavar="N", help="Keep each request within about this many.")
]
MaxCost = Annotated[float | None, Option(metavar="DOLLARS", help="Fail once the job has cost this much.")]
MaxSteps = Annotated[int | None, Option(metavar="N", help="Fail after this many model calls.")]
Timeout = Annotated[float | None, Option(metavar="SECONDS", help="Fail after this long.")]
OfUser = Annotated[str | None, Option("--user", metavar="ID", help="Only this end user's.")]
RunAt = Annotated[
    str | None,
    Option(metavar="TIME", help="Run at this time, such as 2027-03-01T09:00+01:00, and do not wait."),
]


def run(
    prompt: Annotated[str, Argument(metavar="PROMPT", help="What to ask, or - to read standard input.")],
    files: Annotated[
        list[Path] | None, Option("--file", metavar="PATH", help="Send this file too. Can be repeated.")
    ] = None,
    agent: AgentName = None,
    conversation: Conversation = None,
    instructions: Instructions = None,
    model: Model = None,
    tools: Tools = None,
    user: User = None,
    private: Private = None,
    detach_after: DetachAfter = None,
    compact: Compact = None,
    max_context_tokens: MaxContextTokens = None,
    schema: Annotated[Path | None, Option(metavar="FILE", help="A JSON Schema for the answer.")] = None,
    max_steps: MaxSteps = None,
    max_cost: MaxCost = None,
    timeout: Timeout = None,
    run_at: RunAt = None,
    steer: Annotated[
        bool, Option("--steer", help="Join the conversation's running job, if it has one.")
    ] = False,
    idempotency_key: Annotated[str | None, Option(metavar="KEY", help="The same key, the same job.")] = None,
    detach: Annotated[bool, Option("--detach", "-d", help="Print the job's id, and do not wait.")] = False,
    as_json: Json = False,
) -> None:
    """Run one job and print its answer.

    A terminal shows each tool call as it happens, on stderr, and asks about approvals. Only the answer
    goes to stdout. Ctrl-C cancels the job.

    Examples:
      toolq run "How cold is it in Oslo?"
      toolq run "What is due?" --file invoice.pdf
      toolq run - --schema order.json --json < mail.txt
    """
    from toolq.cli.following import follow_job, is_watched

    with connect() as client:
        job = client.submit(
            [values.text_of(prompt), *map(values.file_at, files)] if files else values.text_of(prompt),
            agent=agent,
            conversation_id=conversation,
            instructions=instructions,
            model=model,
            tools=tools or None,
            user=user,
            private=private,
            detach_after=detach_after,
            compact=compact,
            max_context_tokens=max_context_tokens,
            output_schema=values.json_file(schema) if schema else None,
            max_steps=max_steps,
            max_cost=max_cost,
            timeout=timeout,
            if_busy="steer" if steer else None,
            run_at=run_at,
            # A key is tied to one body, which must not depend on where the command's output goes.
            stream=is_watched(as_json) and not detach and idempotency_key is None,
            idempotency_key=idempotency_key,
        )
        if not (detach or run_at):
            raise typer.Exit(follow_job(client, job, as_json, own=True))
    if as_json:
        print_json(job)
    else:
        print(job.id)


def chat(
    agent: AgentName = None,
    conversation: Conversation = None,
    instructions: Instructions = None,
    model: Model = None,
    tools: Tools = None,
    user: User = None,
    private: Private = None,
    detach_after: DetachAfter = None,
    compact: Compact = None,
    max_context_tokens: MaxContextTokens = None,
    as_json: Json = False,
) -> None:
    """Hold a conversation, one job for each line.

    In a terminal, a line that you type during a job steers it, and a detached call's progress and follow-up
    show as they come. Ctrl-C cancels the running job, and Ctrl-D leaves. Piped lines are run in turn, up to
    the first job that does not complete. With --json, each job is one line of JSON.

    Examples:
      toolq chat
      toolq chat --conversation support-1042 --tool refund
    """
    from toolq.cli.chat import run_chat

    with connect() as client:
        status = run_chat(
            client,
            as_json,
            agent=agent,
            conversation_id=conversation,
            instructions=instructions,
            model=model,
            tools=tools or None,
            user=user,
            private=private,
            detach_after=detach_after,
            compact=compact,
            max_context_tokens=max_context_tokens,
        )
    raise typer.Exit(status)


class CallTrouble(StrEnum):
    FAILED = "failed"
    RESOLVABLE = "resolvable"


def jobs(
    job_id: Annotated[str | None, Argument(metavar="JOB_ID", help="Show this job in full.")] = None,
    status: Annotated[str | None, Option("--status", "-s", metavar="STATUS", help="Such as failed.")] = None,
    conversation: Annotated[
        str | None, Option("--conversation", "-c", metavar="ID", help="Only this conversation's jobs.")
    ] = None,
    tool: Annotated[
        str | None, Option("--tool", "-t", metavar="NAME", help="Only jobs that called it.")
    ] = None,
    agent: Annotated[
        str | None, Option("--agent", "-a", metavar="NAME", help="Only this agent's jobs.")
    ] = None,
    agent_version: AgentVersion = None,
    since: Since = None,
    until: Until = None,
    user: OfUser = None,
    with_call: Annotated[
        CallTrouble | None, Option(help="Only jobs with a call that failed, or that can be resolved.")
    ] = None,
    limit: Limit = 20,
    follow: Follow = False,
    as_json: Json = False,
) -> None:
    """List jobs, newest first, or show one with its sub-agents.

    Examples:
      toolq jobs --status failed
      toolq jobs job_019b55f1c1e83b7a5c2d9e4f10 --follow
    """
    from toolq.cli import views
    from toolq.cli.following import calls_below, follow_job

    if follow and job_id is None:
        raise ValueError("--follow needs a job's id.")
    with connect() as client:
        if job_id is None:
            found = client.jobs(
                status=status,
                conversation_id=conversation,
                tool=tool,
                agent=agent,
                agent_version=agent_version,
                since=since,
                until=until,
                user=user,
                with_call=with_call.value if with_call else None,
                results=as_json,
                limit=limit,
            )
            views.report(list(found), views.job_table, as_json)
        elif follow:
            raise typer.Exit(follow_job(client, client.get(job_id), as_json, own=False))
        else:
            views.report(
                client.get(job_id), lambda job: views.job_details(job, calls_below(client, job)), as_json
            )


def cancel(
    subject: Annotated[str | None, Argument(metavar="ID", help="A job's id, or a detached call's.")] = None,
    agent_version: Annotated[
        str | None, Option(metavar="VERSION", help="Cancel all open work of this version of an agent.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Cancel a job and its running tools, or one detached call.

    One that has already ended stays as it is.

    Examples:
      toolq cancel job_019b55f1c1e83b7a5c2d9e4f10
      toolq cancel --agent-version 5d41402abc4b2a76
    """
    from toolq.cli import views
    from toolq.cli.terminal import line

    if bool(subject) == bool(agent_version):
        raise ValueError("Give an id or --agent-version, and not both.")
    with connect() as client:
        if subject:
            cancelled = client.cancel_call(subject) if subject.startswith("call_") else client.cancel(subject)
            views.report(cancelled, views.state, as_json)
            return
        ended: dict[str, None] = {}
        # Work changes its status and starts more meanwhile, so this goes on until a round finds nothing new.
        while found := [each for each in _open_work(client, agent_version) if each not in ended]:
            for each in found:
                (client.cancel_call if each.startswith("call_") else client.cancel)(each)
                ended[each] = None
    views.report(
        {"cancelled": list(ended)},
        lambda _: line(f"Cancelled {len(ended):,} jobs and detached calls."),
        as_json,
    )


def _open_work(client: "Client", version: str | None) -> Iterator[str]:
    for status in OPEN_JOB:
        yield from (job.id for job in client.jobs(status=status, agent_version=version, results=False))
    for of_call in (each for each in CallStatus if not each.final):
        calls = client.tool_calls(status=of_call, agent_version=version, results=False)
        yield from (call.id for call in calls if call.detached)


def retry(
    job_id: JobId,
    model: Model = None,
    compact: Compact = None,
    max_context_tokens: MaxContextTokens = None,
    max_steps: MaxSteps = None,
    max_cost: MaxCost = None,
    timeout: Timeout = None,
    follow: Follow = False,
    as_json: Json = False,
) -> None:
    """Take a failed job on from its last step, with its own settings but for those given.

    Examples:
      toolq retry job_019b55f1c1e83b7a5c2d9e4f10 --follow
    """
    from toolq.cli import views
    from toolq.cli.following import follow_job
    from toolq.client.connection import given

    limits = {
        "max_context_tokens": max_context_tokens,
        "max_steps": max_steps,
        "max_cost": max_cost,
        "timeout": timeout,
    }
    with connect() as client:
        job = client.retry(job_id, **given({"model": model, "compact": compact, **limits}))
        if follow:
            raise typer.Exit(follow_job(client, job, as_json, own=False))
    views.report(job, views.state, as_json)


def fork(
    conversation: Annotated[str, Argument(metavar="CONVERSATION", help="The id of the one to copy.")],
    before: Annotated[
        str | None, Option(metavar="JOB_ID", help="Leave out this job's messages, and all after them.")
    ] = None,
    name: Annotated[
        str | None, Option("--as", metavar="ID", help="The fork's id. By default a new one.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Begin a conversation with a copy of another's messages, and print its id.

    Examples:
      toolq fork support-1042 --before job_019b55f1c1e83b7a5c2d9e4f10 --as support-1042-b
    """
    from toolq.cli import views
    from toolq.cli.terminal import line

    with connect() as client:
        made = client.fork(conversation, before_job=before, conversation_id=name)
    views.report(made, lambda _: line(made.id), as_json)


def erase(
    user: Annotated[str, Argument(metavar="USER", help="The end user's id.")], as_json: Json = False
) -> None:
    """Delete, for good, each conversation that an end user wrote in.

    A conversation with an open job stays, and the command then fails. Run it again after that job's end.

    Examples:
      toolq erase ada@example.com
    """
    from toolq.cli import views
    from toolq.cli.terminal import line

    with connect() as client:
        client.delete_user(user)
    views.report({"erased": user}, lambda _: line(f"No conversation of {user} is left."), as_json)
