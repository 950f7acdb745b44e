"""How jobs, calls and tools look in a terminal."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import TypeVar

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from toolq.cli.command import print_json
from toolq.cli.terminal import Part, console, count, duration, line, literal, prose, signature, status
from toolq.models import (
    AuditEntry,
    Decision,
    Error,
    Job,
    PublishedAgent,
    Schedule,
    Tool,
    ToolCall,
    UsageTotal,
)

Subject = TypeVar("Subject")

_SHOWN_POLICIES = (
    "read_only",
    "approval",
    "at_most_once",
    "once_per",
    "cache_ttl",
    "max_concurrency",
    "rate_limit",
)


def report(subject: Subject, view: Callable[[Subject], RenderableType], as_json: bool) -> None:
    if as_json:
        print_json(subject)
    else:
        console().print(view(subject))


def job_table(jobs: list[Job]) -> RenderableType:
    rows = [(job.id, status(job.status), (_age(job.created_at), "dim"), job.preview) for job in jobs]
    return _table(("JOB", "STATUS", "AGE", "INPUT"), rows) if jobs else line("No jobs found.")


def call_table(calls: list[ToolCall]) -> RenderableType:
    rows = [(call.id, status(call.status), (_age(call.created_at), "dim"), signature(call)) for call in calls]
    return _table(("CALL", "STATUS", "AGE", "TOOL"), rows) if calls else line("No calls found.")


def inbox(calls: list[ToolCall]) -> RenderableType:
    if not calls:
        return line("No call waits for a person.")
    rows: list[tuple[Part, ...]] = []
    for call in calls:
        rows.append((call.id, (_verb(call), "yellow"), (_age(call.created_at), "dim"), signature(call)))
        if call.status == "awaiting_approval" and call.approval_reason:
            rows.append(("", "", "", (call.approval_reason, "yellow")))
    hint = line(("Read one in full with: toolq calls CALL_ID", "dim"))
    return Group(_table(("CALL", "NEEDS", "AGE", "TOOL"), rows), Text(), hint)


def tool_table(tools: list[Tool]) -> RenderableType:
    if not tools:
        return line("No tools are registered. Serve some with: toolq worker my_tools.py")
    rows = [
        (
            (tool.name, "bold"),
            (str(tool.workers), "green" if tool.workers else "red"),
            str(tool.backlog),
            line(
                *([("[paused] ", "red")] if tool.paused else []),
                *((f"[{name}] ", "yellow") for name in _SHOWN_POLICIES if tool.policy.get(name)),
                tool.description,
            ),
        )
        for tool in tools
    ]
    return _table(("TOOL", "WORKERS", "QUEUED", "DESCRIPTION"), rows)


def agent_table(agents: list[PublishedAgent]) -> RenderableType:
    if not agents:
        return line("No agents are published. Define one beside your tools, with toolq.Agent.")
    rows = [
        (
            (agent.name, "bold"),
            agent.version,
            (str(agent.workers), "green" if agent.workers else "red"),
            agent.description,
        )
        for agent in agents
    ]
    return _table(("AGENT", "VERSION", "WORKERS", "DESCRIPTION"), rows)


def usage_table(group_by: str, totals: list[UsageTotal]) -> RenderableType:
    def cost(total: UsageTotal) -> str:
        if total.cost is None:
            return "unknown"
        unpriced = f", and {count(total.unpriced_tokens, 'token')} with no price"
        return _dollars(total.cost) + (unpriced if total.unpriced_tokens else "")

    rows = [(t.key or ("(none)", "dim"), f"{t.jobs:,}", f"{t.total_tokens:,}", cost(t)) for t in totals]
    return _table((group_by.upper(), "JOBS", "TOKENS", "COST"), rows) if totals else line("No usage found.")


def schedule_table(schedules: list[Schedule]) -> RenderableType:
    rows = [(each.name, _times(each), _next_runs(each)[0], _last_firing(each)) for each in schedules]
    return _table(("NAME", "WHEN", "NEXT", "LAST"), rows) if schedules else line("No schedules found.")


def schedule_details(schedule: Schedule) -> RenderableType:
    return _fields(
        name=line(schedule.name),
        when=line(_times(schedule)),
        next=line(", ".join(_next_runs(schedule))),
        last=line(_last_firing(schedule)),
        job=line(literal(schedule.job)),
    )


def _times(schedule: Schedule) -> str:
    return f"{schedule.cron} ({schedule.timezone})" if schedule.cron else f"every {schedule.every:.10g} s"


def _next_runs(schedule: Schedule) -> list[str]:
    times = [f"{each.astimezone():%Y-%m-%d %H:%M:%S %Z}" for each in schedule.next_runs]
    return ["paused"] if schedule.paused else times or ["never"]


def _last_firing(schedule: Schedule) -> str:
    if (last := schedule.last_firing) is None:
        return ""
    return f"no job: {last.error.message}" if last.error else last.job_id or ""


def audit_table(entries: list[AuditEntry]) -> RenderableType:
    rows = [
        (
            (f"{entry.at.astimezone():%Y-%m-%d %H:%M:%S}", "dim"),
            entry.kind,
            entry.person or entry.key or "",
            entry.call_id or "",
            entry.outcome or "",
            line((entry.tool or "", "bold"), "" if entry.arguments is None else literal(entry.arguments)),
        )
        for entry in entries
    ]
    headings = ("TIME", "KIND", "BY", "CALL", "OUTCOME", "WHAT")
    return _table(headings, rows) if entries else line("No entries found.")


def state(subject: Job | ToolCall) -> Text:
    return line(subject.id, "  ", status(subject.status))


def job_totals(job: Job) -> Text:
    totals = [
        count(job.steps, "step"),
        count(len(job.tool_calls), "call"),
        count(job.usage.total_tokens, "token"),
    ]
    if job.usage.cost:
        totals.append(_dollars(job.usage.cost))
    if job.finished_at:
        totals.append(duration(job.created_at, job.finished_at))
    return line(" · ".join(totals))


def job_details(job: Job, below: Mapping[str, list[ToolCall]]) -> RenderableType:
    """`below` has the calls of its sub-agents' jobs, by the job."""
    fields = _fields(
        job=state(job),
        waiting=line((job.waiting.message, "yellow")) if job.waiting else None,
        error=failure(job.error) if job.error else None,
        input=line(job.preview),
        conversation=line(job.conversation_id),
        user=line(job.user or ""),
        metadata=line(literal(job.metadata)) if job.metadata else None,
        agent=line(job.agent, (f"  {job.agent_version}", "dim")) if job.agent else None,
        overrides=line(", ".join(job.overrides)),
        below=line(job.root_job_id or ""),
        model=line(job.model),
        created=_moment(job.created_at),
        used=job_totals(job),
    )
    parts: list[RenderableType] = [fields]
    for call in job.tool_calls:
        head = line(call.id, "  ", status(call.status), "  ", signature(call), cut=True)
        parts += [Text(), head, line("  ", outcome(call), cut=True), *_branch(call, below, "  ")]
    if job.output:
        parts += [Text(), Text(prose(job.output))]
    if steps := next_steps([*job.tool_calls, *(call for calls in below.values() for call in calls)]):
        parts += [Text(), *steps]
    return Group(*parts)


def _branch(call: ToolCall, below: Mapping[str, list[ToolCall]], indent: str) -> Iterator[Text]:
    if call.child_job_id is None:
        return
    yield line((f"{indent}{call.child_job_id}", "dim"), cut=True)
    calls = below.get(call.child_job_id, [])
    for each in calls:
        fork, trunk = ("└─ ", "   ") if each is calls[-1] else ("├─ ", "│  ")
        error = line("  ", failure(each.error)) if each.error else ""
        yield line(
            (indent + fork, "dim"), each.id, "  ", status(each.status), "  ", signature(each), error, cut=True
        )
        yield from _branch(each, below, indent + trunk)


def call_details(call: ToolCall) -> RenderableType:
    attempts = [
        line(
            f"{attempt.number}. {attempt.worker}  ",
            (duration(attempt.started_at, attempt.finished_at) if attempt.finished_at else "running", "dim"),
            line("  ", failure(attempt.error)) if attempt.error else "",
        )
        for attempt in call.attempts
    ]
    refusal = call.decision if call.decision and call.decision.action != "approve" else None
    decisions = [
        line(f"{made.action} by {_decider(made)}, ", _moment(made.at))
        for made in (*call.approvals, refusal, call.resolution)
        if made
    ]
    fields = _fields(
        call=line(call.id, "  ", status(call.status)),
        waiting=line((call.waiting.message, "yellow")) if call.waiting else None,
        job=line(call.job_id),
        child=line(call.child_job_id or ""),
        user=line(call.user or ""),
        tool=line((call.name, "bold")),
        arguments=Text(literal(call.raw_arguments or call.arguments, indent=2)),
        reason=Text(prose(call.approval_reason or ""), "yellow"),
        result=Text(literal(call.result, indent=2)) if call.status == "completed" else None,
        error=failure(call.error) if call.error else None,
        repeats=line(call.duplicate_of or ""),
        decided=Text("\n").join(decisions),
        attempts=Text("\n").join(attempts),
    )
    steps = next_steps([call])
    return Group(fields, Text(), *steps) if steps else fields


def _decider(made: Decision) -> str:
    """A name that the request gave proves nothing, so whoever is known to have sent it is shown beside it."""
    known = made.person or made.key
    return f"{made.by} ({known})" if known not in (None, made.by) else made.by or "someone"


def decided(verb: str) -> Callable[[ToolCall], Text]:
    def view(call: ToolCall) -> Text:
        waits = f". {call.waiting.message}" if call.status == "awaiting_approval" and call.waiting else ""
        return line(f"{verb} ", signature(call), (f" in {call.job_id}", "dim"), (waits, "yellow"))

    return view


def outcome(call: ToolCall) -> Text:
    if call.status == "completed":
        return line((literal(call.result), "dim"), cut=True)
    if call.error:
        return failure(call.error)
    if call.status == "awaiting_approval" and call.approval_reason:
        return line((call.approval_reason, "yellow"))
    return line((call.waiting.message if call.waiting else "No result yet.", "dim"))


def failure(error: Error) -> Text:
    return line((error.code, "red"), f": {error.message}")


def next_steps(calls: Iterable[ToolCall]) -> list[Text]:
    """The commands with which a person would move these calls on."""
    steps = []
    for call in calls:
        if call.status == "awaiting_approval":
            command = f"toolq approve {call.id} --approval-id {call.approval_id}"
            steps.append(line((command, "cyan"), ("  # or reject", "dim")))
        elif call.status == "awaiting_result" or call.resolvable:
            command = f"toolq {_verb(call)} {call.id} --result VALUE"
            steps.append(line((command, "cyan"), ("  # or --error", "dim")))
    return steps


def _verb(call: ToolCall) -> str:
    return {"awaiting_approval": "approve", "awaiting_result": "result"}.get(call.status, "resolve")


def _table(headings: tuple[str, ...], rows: Iterable[tuple[Part, ...]]) -> Group:
    """Only a line's end is ever cut, so that ids can be copied whole from a narrow terminal."""
    cells = [[line(cell) for cell in row] for row in (tuple((name, "dim") for name in headings), *rows)]
    for column in list(zip(*cells, strict=True))[:-1]:
        width = max(cell.cell_len for cell in column) + 2
        for cell in column:
            cell.pad_right(width - cell.cell_len)
    return Group(*(line(*row, cut=True) for row in cells))


def _fields(**fields: Text | None) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in fields.items():
        if value:
            table.add_row(name, value)
    return table


def _dollars(cost: float) -> str:
    """With two digits at least, since a job often costs less than a cent."""
    places = max(2, 1 - math.floor(math.log10(cost))) if cost else 2
    return f"${cost:,.{places}f}"


def _age(moment: datetime) -> str:
    return duration(moment, datetime.now(UTC))


def _moment(moment: datetime) -> Text:
    return line(f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}", (f"  {_age(moment)} ago", "dim"))
