"""Stored rows in the shapes of `toolq.models`. A view may hold a `LargeValue`, so `Document` encodes it."""

from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any

from toolq.core.approval import Approval
from toolq.core.events import StoredEvent
from toolq.core.spec import JobKind
from toolq.core.statuses import FINAL, CallStatus
from toolq.core.usage import Usage
from toolq.orchestrator import waiting
from toolq.store.engine.large import LargeValue
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.store import Store
from toolq.store.fleet.registry import Fleet, RegisteredTool
from toolq.store.jobs import step_log
from toolq.store.jobs.step_log import Step
from toolq.store.queries import reads
from toolq.store.queries.inputs import ListedInput
from toolq.store.queries.reads import CallSnapshot, JobSnapshot

View = dict[str, Any]

_CAUSES = {JobKind.FOLLOW_UP: "follows", JobKind.REPLAY: "replay_of", JobKind.CHILD: "parent_call_id"}


def job(row: JobSnapshot, calls: list[CallSnapshot], fleet: Fleet, results: bool = True) -> View:
    below = [Usage(*each.child_usage) for each in calls if each.child_usage]
    return {
        "id": row.id,
        "conversation_id": row.conversation_id,
        "status": row.status,
        "waiting": _waiting(waiting.of_job(row, calls, fleet)),
        "agent": row.agent,
        "agent_version": row.agent_version,
        "overrides": row.overrides,
        "model": row.model,
        "preview": row.preview,
        "input_position": row.turn_start if row.message_count else None,
        "end_position": row.message_count or None,
        "output": row.output,
        "parsed": row.parsed,
        "truncated": row.truncated,
        "error": row.error,
        "steps": row.steps,
        "usage": usage(row.usage),
        "own_usage": usage(row.usage - sum(below, Usage())) if below else None,
        "tool_calls": [call(each, fleet, results) for each in calls],
        "user": row.user,
        "metadata": row.metadata,
        "blocked_by": row.blocked_by,
        "waits": _waits(row.waits, row.finished_at) if row.waits else [],
        **{name: row.cause_id if row.kind == kind else None for kind, name in _CAUSES.items()},
        "run_at": None if row.schedule else moment(row.run_at),
        "schedule": row.schedule,
        "scheduled_for": moment(row.run_at) if row.schedule else None,
        "root_job_id": row.root_job_id,
        "created_at": moment(row.created_at),
        "finished_at": moment(row.finished_at),
    }


def given_input(given: ListedInput, text: str | None) -> View:
    return {
        "job_id": given.job_id,
        "kind": given.kind,
        "user": given.user,
        "text": text,
        "input_position": given.start,
        "end_position": given.end,
        "at": moment(given.created_at),
    }


def call(row: CallSnapshot, fleet: Fleet, results: bool = True) -> View:
    return {
        "id": row.id,
        "job_id": row.job_id,
        "user": row.user,
        "step": row.step,
        "name": row.name,
        "arguments": row.arguments,
        "raw_arguments": row.raw_arguments,
        "status": row.status,
        "waiting": _waiting(waiting.of_call(row, fleet)),
        "result": row.result if results else None,
        "result_omitted": not results and row.result is not None,
        "late_result": row.late_result if results else None,
        "error": row.error,
        "cached": row.cached,
        **_approval(row),
        "duplicate_of": row.duplicate_of,
        "ran_with": row.decision.get("arguments") if row.duplicate_of and row.decision else None,
        "decision": None if row.duplicate_of else _decision(row.decision),
        "resolution": _decision(row.resolution),
        "resolvable": row.resolvable,
        "verify_said": row.verification and row.verification["said"],
        "callback": _decision(row.callback),
        "progress": row.progress,
        "detached": row.detached,
        "detached_at": moment(row.detached_at),
        "followed_by": row.followed_by,
        "child_job_id": row.child_job_id,
        "waits": _waits(row.waits),
        "attempts": [_attempt(number, attempt) for number, attempt in enumerate(row.attempts, start=1)],
        "created_at": moment(row.created_at),
        "finished_at": moment(row.finished_at),
    }


def tool(registered: RegisteredTool, backlog: int, paused: bool) -> View:
    view: View = asdict(registered.definition) | {
        "workers": registered.workers,
        "backlog": backlog,
        "paused": paused,
    }
    for internal in ("former_effects", "once_by", "has_validators", "converts_capped"):
        del view["policy"][internal]
    view["policy"]["at_most_once"] = registered.definition.policy.is_at_most_once()
    return view


def steps(row: Job, requests: Iterable[Step], events: Iterable[StoredEvent]) -> list[View]:
    """`events` are needed only for the pauses of a job that was retried."""
    found: dict[int, View] = {}

    def step(number: int) -> View:
        empty: View = {
            "number": number,
            "started_at": None,
            "finished_at": None,
            "model": None,
            "usage": None,
            "failed_tries": [],
            "pauses": [],
        }
        return found.setdefault(number, empty)

    for request in requests:
        span = {"started_at": moment(request.started_at), "finished_at": moment(request.finished_at)}
        if request.error:
            used = usage(request.usage) if request.usage_counts else None
            step(request.number)["failed_tries"].append(
                span | {"model": request.model, "usage": used} | _failed(request)
            )
        elif request.position is not None:
            step(request.number).update(span, **_answered(request))
    failed: StoredEvent | None = None
    for item in events:
        if item["event"] == "job.failed":
            failed = item
        elif item["event"] == "job.queued" and failed:
            pause = {"failed_at": moment(failed["at"]), "retried_at": moment(item["at"])}
            step(failed["step"])["pauses"].append(pause)
    if row.owner:
        step(row.steps + 1)["started_at"] = moment(row.claimed_at)
    return [found[number] for number in sorted(found)]


def read_events(
    store: Store, row: JobSnapshot, items: list[StoredEvent], fleet: Fleet, results: bool = True
) -> list[View] | None:
    """The data of a job's stored events, or None if it has just been deleted.

    An event stores only what changed. The rest is read from its job, call or message, which keeps
    large values stored once. The list stops after a step whose text is large.
    """
    whole_job = any(item["event"].startswith("job.") for item in items)
    call_ids = list({item["call_id"] for item in items if "call_id" in item})
    positions = [item["position"] for item in items if "position" in item]
    if not items:
        return []
    calls, messages = reads.calls_and_messages(store, row, None if whole_job else call_ids, positions)
    by_id = {each.id: each for each in calls}
    numbers = [item["step"] for item in items if "claim" in item]
    found = store.rows(step_log.of_steps(row.id, numbers[0], numbers[-1])) if numbers else []
    requests = {each.claim: each for each in found}
    if len(messages) < len(positions) or len(requests) < len(numbers) or not by_id.keys() >= set(call_ids):
        return None
    texts: dict[int, str] = {}
    for entry in messages:
        message, position = entry.message, entry.position
        if not isinstance(message, LargeValue):
            texts[position] = message["content"] or ""
        elif whole := store.rows(reads.MESSAGE(key=row.conversation_key, position=position)):
            texts[position] = whole[0]["message"]["content"] or ""
            items = items[: [item.get("position") for item in items].index(position) + 1]
            break
        else:
            return None
    job_view = cache(lambda: job(row, calls, fleet, results))

    def data(item: StoredEvent) -> View:
        kind, _, status = item["event"].partition(".")
        if kind == "job":
            return _as_of(job_view(), status, item, "output", "parsed")
        if kind == "tool_call":
            view = _as_of(
                call(by_id[item["call_id"]], fleet, results), item.get("status", status), item, "result"
            )
            view["progress"] = item.get("progress", view["progress"])
            return view | {"attempt": item["attempt"], "retry_at": moment(item.get("retry_at"))}
        if kind == "input":
            told = ("preview", "input_position", "end_position")
            return {"job_id": row.id} | {name: value for name, value in item.items() if name in told}
        request, told_of = requests[item["claim"]], {"job_id": row.id, "step": item["step"]}
        if status == "completed":
            return told_of | _answered(request) | {"text": texts[item["position"]]}
        return told_of | _failed(request)

    return [data(item) | {"at": moment(item["at"])} for item in items]


def moment(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    whole, microseconds = divmod(round(seconds * 1_000_000), 1_000_000)
    return f"{_second(whole)}.{microseconds:06}Z"


@lru_cache(maxsize=1024)  # a page of jobs has thousands of times, in few seconds
def _second(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()[:19]


def _as_of(view: View, status: str, item: StoredEvent, *outcome_fields: str) -> View:
    """Without what the object has only come to since the event."""
    if status != view["status"]:
        view = view | dict.fromkeys(("waiting", *outcome_fields))
    return view | {
        "status": status,
        "error": item.get("error"),
        "finished_at": moment(item["at"]) if status in FINAL else None,
    }


def usage(used: Usage) -> View:
    return {
        "input_tokens": used.input_tokens,
        "output_tokens": used.output_tokens,
        "total_tokens": used.total_tokens,
        "cached_tokens": used.cached_tokens,
        "cache_write_tokens": used.cache_write_tokens,
        "reasoning_tokens": used.reasoning_tokens,
        "estimated": used.estimated_tokens > 0,
        "cost": used.cost,
    }


def _answered(request: Step) -> View:
    return {"model": request.model, "usage": usage(request.usage)}


def _failed(request: Step) -> View:
    return {"error": request.error, "retry_at": moment(request.retry_at)}


def _waits(begun: list[tuple[str | None, float]], finished_at: float | None = None) -> list[View]:
    ends = [*(at for _, at in begun[1:]), finished_at]
    return [
        {"reason": reason, "started_at": moment(start), "finished_at": moment(end)}
        for (reason, start), end in zip(begun, ends, strict=False)
        if reason
    ]


def _attempt(number: int, attempt: dict[str, Any]) -> View:
    times = {name: moment(attempt.get(name)) for name in ("queued_at", "started_at", "finished_at")}
    return {"number": number, "worker": attempt["worker"], **times, "error": attempt.get("error")}


def _approval(row: Call) -> View:
    approval = Approval.from_stored(row.approval)
    terms, is_waiting = approval.terms, row.status == CallStatus.AWAITING_APPROVAL
    return {
        "approval_reason": terms.reason,
        "approval_role": terms.role,
        "approvals_required": terms.approvals if row.approval else None,
        "approvals": [
            _decision(each) for each in (approval.given_for(terms) if is_waiting else approval.given)
        ],
        "approval_id": approval.id_for(row.signature) if is_waiting else None,
    }


def _decision(decision: dict[str, Any] | None) -> View | None:
    if decision is None:
        return None
    return {
        name: decision.get(name) for name in ("action", "by", "person", "key", "reason", "original_arguments")
    } | {"at": moment(decision["at"])}


def _waiting(wait: waiting.Wait | None) -> View | None:
    return (
        None
        if wait is None
        else {"reason": wait.reason, "message": wait.message, "until": moment(wait.until)}
    )
