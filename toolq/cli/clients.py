"""The commands that are clients of the API. Each imports what it needs when it runs, to keep help fast."""

import inspect
from collections.abc import Callable

import typer

from toolq.cli import call_commands, job_commands, pausing
from toolq.cli.audit import audit
from toolq.cli.command import ClientCommand
from toolq.cli.replay import replay
from toolq.cli.schedules import schedules
from toolq.cli.usage import usage

_STATUSES = "2 bad usage, 4 refused by the API, 5 API unavailable"
_JOB_STATUSES = f"0 completed, 1 failed or cancelled, 3 requires action, {_STATUSES}, 130 interrupted"


def register(app: typer.Typer) -> None:
    run, chat, jobs, retry = job_commands.run, job_commands.chat, job_commands.jobs, job_commands.retry
    panels: dict[str, list[Callable[..., None]]] = {
        "Jobs (at TOOLQ_URL)": [
            run,
            chat,
            jobs,
            job_commands.cancel,
            retry,
            replay,
            schedules,
            job_commands.fork,
            job_commands.erase,
            usage,
        ],
        "Tools, agents and their calls (at TOOLQ_URL)": [
            call_commands.tools,
            call_commands.agents,
            call_commands.call,
            call_commands.calls,
            call_commands.download,
            call_commands.approve,
            call_commands.reject,
            call_commands.result,
            call_commands.resolve,
            pausing.pause,
            pausing.resume,
            audit,
        ],
    }
    for panel, commands in panels.items():
        for command in commands:
            statuses = _JOB_STATUSES if command in (run, chat, call_commands.call) else f"0 done, {_STATUSES}"
            if command is replay:
                statuses += ", 1 a replay failed or has a change of --fail-on"
            if command in (jobs, retry):
                statuses += "; with --follow, as for `toolq run`"
            text, _, examples = (inspect.getdoc(command) or "").partition("\n\nExamples:\n")
            # Typer keeps the line breaks of a paragraph that starts with \b, and wraps the others.
            paragraphs = [paragraph.replace("\n", " ") for paragraph in text.split("\n\n")]
            paragraphs += [f"\b\nExamples:\n{examples}", f"Exit status: {statuses}."]
            app.command(cls=ClientCommand, help="\n\n".join(paragraphs), rich_help_panel=panel)(command)
