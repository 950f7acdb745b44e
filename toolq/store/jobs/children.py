"""Keeps a sub-agent's call and its child job in step.

A child's end would lock the child and then the parent, and a parent's cancel the reverse. So each only marks
its own row, and `reconcile` follows, which takes both locks in order.
"""

from sqlalchemy import or_, select, text

from toolq.core.codes import Code
from toolq.core.outcome import Failure, Success
from toolq.core.statuses import CallStatus, JobStatus, JobWaitsFor, WaitsFor
from toolq.core.text import clip
from toolq.core.usage import Usage
from toolq.database.sql import Among, Arg, Sql
from toolq.store.calls import lifecycle
from toolq.store.engine.locks import locked_conversations, locked_jobs
from toolq.store.engine.rows import Call, Conversation, Job
from toolq.store.engine.tables import CHILD_OUTLIVES_CALL, calls, conversations, jobs
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import BATCH
from toolq.store.fleet.specs import spec_of
from toolq.store.jobs import turns

JOBS_OF_TREE = select(jobs.c.id).where(or_(jobs.c.id == Arg("tree"), jobs.c.root_job_id == Arg("tree")))
WITH_NEWS = Sql(select(jobs.c.cause_id.label("id")).where(text("has_news = true")).limit(BATCH))
ABANDONED = Sql(select(calls.c.id).where(text(CHILD_OUTLIVES_CALL)).limit(BATCH))

_given = calls.c.id == Arg("id")
_both = jobs.c.id.in_(
    [select(end).where(_given).scalar_subquery() for end in calls.c["job_id", "child_job_id"]]
)
_LOCK_CONVERSATIONS = Sql(
    locked_conversations(Among(conversations.c.key, select(jobs.c.conversation_key).where(_both)))
)
_LOCK_JOBS = Sql(locked_jobs(_both, large=("settings",)))
_CALL = Sql(select(*Call.columns()).where(_given))


def reconcile(tx: Transaction, call_id: str) -> None:
    """Pass a call's cancellation to its child job, and the child's usage, waits and outcome back."""
    locked_turns, locked, found = tx.read(
        *(sql(id=call_id) for sql in (_LOCK_CONVERSATIONS, _LOCK_JOBS, _CALL))
    )
    if not found:
        return
    for record in locked_turns:
        tx.load(Conversation, record)
    call, both = tx.load(Call, found[0]), {record["id"]: tx.load(Job, record) for record in locked}
    parent, child = both[call.job_id], both.get(call.child_job_id or "")
    if child is None:
        return

    _bring_usage_up(tx, parent, call, child)
    over_budget = parent.allowance.overspent(spec_of(tx, parent))
    if cause := turns.CANCELLED if call.status.final else over_budget:
        _stop(tx, child, cause)
    if child.status.final:
        _bring_outcome_up(tx, parent, call, child)
    else:
        _bring_wait_up(tx, parent, call, child)
    child.update(has_news=False)
    # A parent that is not waiting for calls checks its budget itself, at its next step.
    if over_budget and parent.unanswered:
        _stop(tx, parent, over_budget)


def _bring_usage_up(tx: Transaction, parent: Job, call: Call, child: Job) -> None:
    before, now = Usage(*call.child_usage or ()), child.usage
    if now != before:
        call.update(child_usage=now.to_list())
        parent.add_usage(now - before)
        tx.tell_parent(parent)


def _stop(tx: Transaction, job: Job, cause: Failure) -> None:
    if job.status == JobStatus.REQUIRES_ACTION and cause.code != Code.CANCELLED:
        tx.move_job(job, JobStatus.IN_PROGRESS)  # only from there can a job fail
    if not job.status.final:
        turns.end(tx, job, cause)


def _bring_outcome_up(tx: Transaction, parent: Job, call: Call, child: Job) -> None:
    if call.status.final:
        call.update(waits_for=None)
        return
    if child.error:
        acted = " Calls that the agent had made may have taken effect, so do not just ask it again."
        message = child.error["message"] + (acted if child.call_count else "")
        lifecycle.end(tx, parent, call, Failure(child.error["code"], message))
    elif child.status == JobStatus.CANCELLED:
        cancelled = Failure(Code.CANCELLED, "The agent's job was cancelled before it had an answer.")
        lifecycle.end(tx, parent, call, cancelled, CallStatus.CANCELLED)
    elif child.truncated:
        message = (
            "The agent's answer was cut off at its limit on tokens, so do not rely on it. Ask for a shorter "
            f"one. It got as far as: {tx.large(child, 'output')}"
        )
        lifecycle.end(tx, parent, call, Failure(Code.TRUNCATED, clip(message, 32_000)))
    else:
        has_schema = spec_of(tx, child).output_schema is not None
        lifecycle.end(tx, parent, call, Success(tx.large(child, "parsed" if has_schema else "output")))


def _bring_wait_up(tx: Transaction, parent: Job, call: Call, child: Job) -> None:
    if JobWaitsFor.APPROVAL in (child.waits_for or ()):
        reason = WaitsFor.AGENTS_APPROVAL
    elif child.needs_action:
        reason = WaitsFor.AGENTS_RESULT
    else:
        reason = WaitsFor.PAUSED_AGENT if child.is_paused else WaitsFor.AGENT
    if reason != call.waits_for:
        lifecycle.wait(tx, parent, call, reason)
        if reason == WaitsFor.AGENTS_APPROVAL:
            lifecycle.detach_for_approval(tx, parent, call)
        if child.needs_action:  # the parent may require action already, and then has no event of its own
            lifecycle.note(tx, parent, call, "awaiting_child")
