"""`toolq schedules`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from toolq.cli import values
from toolq.cli.command import connect, print_json
from toolq.cli.job_commands import AgentName, Conversation, Json, User


class Action(StrEnum):
    LIST = "list"
    SHOW = "show"
    PUT = "put"
    PAUSE = "pause"
    RESUME = "resume"
    DELETE = "delete"


def schedules(
    action: Annotated[
        Action, Argument(metavar="[ACTION]", help="list, show, put, pause, resume or delete.")
    ] = Action.LIST,
    name: Annotated[str | None, Argument(metavar="[NAME]", help="The schedule's name.")] = None,
    prompt: Annotated[str | None, Argument(metavar="[PROMPT]", help="For put, each job's input.")] = None,
    cron: Annotated[str | None, Option(metavar="EXPRESSION", help="Such as '0 8 * * MON'.")] = None,
    every: Annotated[float | None, Option(metavar="SECONDS", help="Fire at this interval instead.")] = None,
    timezone: Annotated[str, Option(metavar="ZONE", help="The zone of --cron's times.")] = "UTC",
    agent: AgentName = None,
    conversation: Conversation = None,
    user: User = None,
    job: Annotated[Path | None, Option(metavar="FILE", help="The job's other fields, as JSON.")] = None,
    as_json: Json = False,
) -> None:
    """List, show or change the schedules that start jobs.

    Examples:
      toolq schedules
      toolq schedules put weekly "Sum up the week." --cron "0 8 * * MON" --timezone Europe/Berlin
      toolq schedules pause weekly
    """
    from toolq.cli import views

    given = {"input": prompt and values.text_of(prompt), "agent": agent, "conversation_id": conversation}
    fields: dict[str, Any] = {key: value for key, value in (given | {"user": user}).items() if value}
    if action != Action.PUT and (fields or cron or every or job):
        raise ValueError("Only `toolq schedules put` takes a job or its times.")
    with connect() as client:
        if action == Action.LIST:
            views.report(list(client.schedules()), views.schedule_table, as_json)
            return
        if name is None:
            raise ValueError(f"Name the schedule, as in `toolq schedules {action} weekly`.")
        if action == Action.DELETE:
            client.delete_schedule(name)
            if as_json:
                print_json({"deleted": name})
            return
        if action == Action.PUT:
            fields = (values.json_file(job) if job else {}) | fields
            found = client.put_schedule(name, fields, cron=cron, every=every, timezone=timezone)
        else:
            found = client.get_schedule(name)
        if action in (Action.PAUSE, Action.RESUME):
            times = found.model_dump(include={"cron", "every", "timezone"})
            found = client.put_schedule(name, found.job, **times, paused=action == Action.PAUSE)
    views.report(found, views.schedule_details, as_json)
