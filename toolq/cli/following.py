"""Following a job from a terminal or a script: its trace, its approvals, its answer, and Ctrl-C."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing

from rich.console import Console
from rich.text import Text

from toolq.cli import approvals, views
from toolq.cli.command import Status, print_json, status_of
from toolq.cli.terminal import console, line, prose, signature
from toolq.cli.trace import Trace
from toolq.client import ApiError, Client
from toolq.models import Event, Job, ToolCall


def show_trace(client: Client, job: Job | str) -> Job:
    """Show a job's live trace and then its answer on stdout, terminal or not, and give the job as it ends.

    The answer streams if the job has `stream=True`. Ctrl-C is left to the caller.
    """
    screen = console()
    job = _watch(client, client.get(job), screen)
    print_ending(job, screen, totals=True, can_retry=False, below=awaited_below(client, job))
    return job


def calls_below(client: Client, job: Job) -> dict[str, list[ToolCall]]:
    """The calls of the jobs below this one, by the job."""
    children = [call.child_job_id for call in job.tool_calls if call.child_job_id]
    if not children:
        return {}
    by_job: dict[str, list[ToolCall]] = defaultdict(list)
    for call in client.tool_calls(tree=job.root_job_id or job.id, results=False):
        by_job[call.job_id].insert(0, call)
    for child in children:
        children += [call.child_job_id for call in by_job[child] if call.child_job_id]
    return {child: by_job[child] for child in children}


def awaited_below(client: Client, job: Job) -> list[ToolCall]:
    """The calls of its sub-agents that wait for someone here."""
    if job.status != "requires_action":
        return []
    below = calls_below(client, job).values()
    return [call for calls in below for call in calls if _awaits_someone_here(call)]


def is_watched(as_json: bool) -> bool:
    return not as_json and sys.stderr.isatty()


def follow_job(client: Client, job: Job, as_json: bool, *, own: bool) -> Status:
    """Stay until the job ends or needs someone else. Ctrl-C cancels it only if it is this command's `own`."""
    screen, watched, interrupted = console(stderr=True), is_watched(as_json), False
    try:
        job = _watch(client, job, screen) if watched else _wait(client, job)
    except KeyboardInterrupt:
        if not own:
            screen.print(line((f"The job goes on. To stop it: toolq cancel {job.id}", "dim")))
            raise
        interrupted = True
        job = cancel(client, job.id, screen)
    except ApiError as error:
        error.job_id = job.id
        raise
    if as_json:
        print_json(job)
    else:
        print_ending(job, screen, totals=watched, below=awaited_below(client, job))
    return Status.INTERRUPTED if interrupted else status_of(job)


def _watch(client: Client, job: Job, screen: Console) -> Job:
    trace = Trace(screen)
    with trace.showing(client, job), closing(client.events(job)) as events:
        for event in events:
            trace.handle(event)
            if may_need_someone(event, trace) and not ask_approvals(client, job.id, trace):
                break
    return client.get(job)


def _wait(client: Client, job: Job) -> Job:
    """As `Client.wait`, but also through deferred calls, which whoever has the work will answer."""
    job = client.wait(job)
    if job.final or any(map(_awaits_someone_here, job.tool_calls)) or awaited_below(client, job):
        return job
    with closing(client.events(job, results=False)) as events:
        for event in events:
            is_a_wait = event.event.startswith("tool_call.awaiting_")
            if is_a_wait and _awaits_someone_here(client.get_tool_call(event.data["id"])):
                break
            if event.event == "job.requires_action" and any(
                map(_awaits_someone_here, client.get(job).tool_calls)
            ):
                break
            if event.event == "tool_call.awaiting_child" and awaited_below(client, client.get(job)):
                break
    return client.get(job)


def may_need_someone(event: Event, trace: Trace) -> bool:
    is_a_wait = event.event.startswith(("job.requires_action", "tool_call.awaiting_"))
    return is_a_wait and trace.status == "requires_action"


def _is_deferred(call: ToolCall) -> bool:
    return call.status == "awaiting_result" and bool(call.attempts)


def _awaits_someone_here(call: ToolCall) -> bool:
    awaits = call.status.startswith("awaiting_") or call.repeats_one_awaiting_approval
    return awaits and not call.detached and not _is_deferred(call)


def ask_approvals(client: Client, job_id: str, trace: Trace) -> bool:
    """Ask about the calls that await approval. False if one is left waiting."""
    decided = _ask_about(client, list(trace.open_calls.values()), trace)
    while decided and (below := awaited_below(client, client.get(job_id))):
        decided = _ask_about(client, below, trace)
    return decided


def _ask_about(client: Client, calls: list[ToolCall], trace: Trace) -> bool:
    decided = True
    for seen in calls:
        # An event tells of the past: the call may have been decided since.
        if _awaits_someone_here(seen) and (call := client.get_tool_call(seen)).status == seen.status:
            if call.status == "awaiting_approval" and sys.stdin.isatty() and trace.console.is_terminal:
                with trace.paused():
                    decided &= approvals.ask(client, call, trace.console)
            else:
                decided = False
    return decided


def cancel(client: Client, job_id: str, screen: Console) -> Job:
    try:
        with screen.status(Text("Cancelling. Ctrl-C again leaves at once.", "dim"), spinner_style="cyan"):
            return client.cancel(job_id)
    except (KeyboardInterrupt, ApiError):
        screen.print(line(f"The job may still be running. To stop it: toolq cancel {job_id}"), soft_wrap=True)
        raise


def print_ending(
    job: Job, screen: Console, totals: bool, can_retry: bool = True, below: Sequence[ToolCall] = ()
) -> None:
    """The answer goes to stdout, and whatever else there is to say to `screen`."""
    notes: list[Text] = []
    if job.status == "completed":
        answer = prose(job.output or "").removesuffix("\n")
        if sys.stdout.isatty() and job.parsed is None:
            console().print(Text(answer))  # broken between words, as it was while it streamed
        else:
            print(answer, flush=True)
        notes += [Text()] * totals
        if job.truncated:
            notes.append(line(("The answer was cut at the model's limit on tokens.", "yellow")))
    elif job.error:
        notes.append(line(("The job failed. ", "bold red"), views.failure(job.error)))
        notes += [line((f"toolq retry {job.id}", "cyan"))] * can_retry
    elif job.status == "cancelled":
        notes.append(line(("The job was cancelled.", "yellow")))
    for call in (*job.tool_calls, *below):
        if call.detached and not call.finished_at and call.status != "awaiting_approval":
            notes.append(line(signature(call), (f" goes on. To stop it: toolq cancel {call.id}", "dim")))
        elif call.repeats_one_awaiting_approval:
            notes.append(line(signature(call), (" repeats a call that is awaiting approval:", "yellow")))
            notes.append(line("  ", (f"toolq calls {call.duplicate_of}", "cyan")))
        elif not _is_deferred(call) and (steps := views.next_steps([call])):
            state = "has an unknown outcome" if call.resolvable else f"is {call.status.replace('_', ' ')}"
            notes += [line(signature(call), (f" {state}:", "yellow")), line("  ", *steps)]
    if job.status == "requires_action":
        notes.append(line("Then: ", (f"toolq jobs {job.id} --follow", "cyan")))
    elif totals:
        notes.append(line((f"{views.job_totals(job)} · {job.id}", "dim")))
    for note in notes:
        screen.print(note, soft_wrap=True)
