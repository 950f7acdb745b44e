"""Says in a sentence why a job or a call is not moving."""

from collections.abc import Sequence
from typing import NamedTuple

from toolq.core.approval import Approval
from toolq.core.statuses import FINAL, OPEN_WAITS, VERIFICATION, CallStatus, WaitsFor
from toolq.store.engine.rows import Call
from toolq.store.fleet.registry import Fleet
from toolq.store.queries.reads import JobSnapshot

# Where several calls wait, a job shows the one that most needs someone to act.
_URGENCY = (
    "paused",
    "no_worker",
    "approval",
    "result",
    "deferred",
    "verify",
    "duplicate",
    "limit",
    "backoff",
    "check",
    "worker",
    "agent",
    "scheduled",
)


class Wait(NamedTuple):
    reason: str
    message: str
    until: float | None = None


def of_job(job: JobSnapshot, calls: Sequence[Call], fleet: Fleet) -> Wait | None:
    if job.status in FINAL:
        return None
    if not job.turn:
        return Wait("scheduled", "It waits for its `run_at`.", job.run_at)
    if job.blocked_by:
        return Wait("conversation", f"It waits for {job.blocked_by}, which is before it in its conversation.")
    if job.waits_for:
        waits = [wait for call in calls if not call.answered and (wait := of_call(call, fleet))]
        running = dict.fromkeys(f"`{call.name}`" for call in calls if call.status == CallStatus.IN_PROGRESS)
        return min(
            waits,
            key=lambda wait: _URGENCY.index(wait.reason),
            default=Wait("tool", f"Running {', '.join(running)}."),
        )
    if job.model_failures:
        said = job.model_error["message"]
        tries = "once" if job.model_failures == 1 else f"{job.model_failures} times"
        return Wait(
            "model_retry",
            f"The model's provider has failed {tries}, and is being tried again: {said}",
            job.ready_at,
        )
    if job.owner:
        return Wait("model", "The model is answering.")
    if not fleet.processes["loop"]:
        return Wait("no_loop", "No live orchestrator runs the model loop.")
    return Wait("loop", "It waits for an orchestrator to take its next step.")


def of_call(call: Call, fleet: Fleet) -> Wait | None:
    name, waits_for = f"`{call.name}`", call.waits_for
    if waits_for not in OPEN_WAITS:
        return None
    if waits_for == WaitsFor.APPROVAL:
        approval = Approval.from_stored(call.approval)
        terms = approval.terms
        missing = terms.approvals - len(approval.given_for(terms))
        who = f"{missing} people" if missing > 1 else "One more person" if terms.approvals > 1 else "A person"
        role = f" with the role `{terms.role}`" if terms.role else ""
        message = f"{who}{role} {'have' if missing > 1 else 'has'} to approve or reject {name}."
        return Wait("approval", message, call.due_at)
    if waits_for == WaitsFor.SCHEDULED:
        return Wait("scheduled", f"{name} waits for its due time.", call.due_at)
    if waits_for == WaitsFor.DEFERRED:
        return Wait("deferred", f"{name} has handed its work on, and awaits a callback.", call.due_at)
    if waits_for == WaitsFor.RESULT:
        return Wait("result", f"The client has to send the result of {name}.", call.due_at)
    if call.child_job_id:
        child = f"{name} ({call.child_job_id})"
        if waits_for == WaitsFor.AGENTS_APPROVAL:
            return Wait("approval", f"A person has to approve or reject a call of {child}, or below it.")
        if waits_for == WaitsFor.AGENTS_RESULT:
            return Wait("result", f"A call of {child}, or below it, awaits its result.")
        return Wait("agent", f"The agent {child} has no answer yet.")
    if waits_for == WaitsFor.HOLDERS_APPROVAL:
        message = f"A person has to approve or reject {call.duplicate_of}, which {name} repeats."
        return Wait("approval", message)
    if waits_for in (WaitsFor.HOLDER, WaitsFor.PAUSED_HOLDER):
        return Wait("duplicate", f"{name} waits for {call.duplicate_of}, which holds the same effect.")
    if waits_for == WaitsFor.RESUME:
        if (tool := fleet.tools.get(call.name)) and tool.loss:
            cause = "it would not see what an earlier tool or version has done"
            return Wait(
                "paused", f"{name} is paused, because {cause}. The log and `toolq doctor` name the fix."
            )
        return Wait("paused", f"{name} is paused.")
    if waits_for in VERIFICATION:
        said = (
            f" So far it said: {call.verification['said']}"
            if call.verification and call.verification["said"]
            else ""
        )
        return Wait(
            "verify",
            f"The outcome of {name} is unknown, and its `verify` is being asked.{said}",
            call.due_at,
        )
    if waits_for == WaitsFor.VERDICT:
        return Wait("check", f"A worker is running the check of {name}.")
    if waits_for == WaitsFor.BACKOFF and call.check_failures:
        return Wait("backoff", f"The check of {name} failed, and will be tried again.", call.due_at)
    if waits_for == WaitsFor.BACKOFF:
        error = call.attempts[-1]["error"]["message"][:200]
        return Wait("backoff", f"{name} failed, and will be tried again: {error}", call.due_at)
    if call.name not in fleet.tools or not fleet.tools[call.name].workers:
        hint = " Some workers have another TOOLQ_BROKER_URL." if fleet.other_brokers else ""
        return Wait("no_worker", f"No live worker serves {name}.{hint}")
    if waits_for == WaitsFor.LIMIT:
        options = call.options or {}
        rate = f"rate limit of {options['rate_limit']}" if "rate_limit" in options else None
        slots = f"limit of {options['max_concurrency']} at a time" if "max_concurrency" in options else None
        return Wait("limit", f"{name} is held back by its {' or its '.join(filter(None, (rate, slots)))}.")
    return Wait("worker", f"{name} waits for a free worker.")
