"""A call of a sub-agent. It starts a child job, which `toolq/store/jobs/children.py` follows from then on."""

from dataclasses import replace

from toolq.core import jsontext
from toolq.core.agent import reachable
from toolq.core.codes import Code
from toolq.core.message import Message, Origin, preview_of
from toolq.core.outcome import Failure
from toolq.core.spec import JobKind, JobSpec
from toolq.core.statuses import WaitsFor
from toolq.store.calls import lifecycle
from toolq.store.conversations.lookup import lookup_of
from toolq.store.engine.rows import Call, Conversation, Job, new_id
from toolq.store.engine.rows.conversation import Ownership
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import Work
from toolq.store.fleet.specs import spec_of
from toolq.store.jobs import creation
from toolq.store.telemetry import spans


def dispatch(tx: Transaction, job: Job, call: Call) -> None:
    """The child's rows are new, so it can be made here without a lock of its own."""
    spec = spec_of(tx, job)
    if spec.levels_below < 1:
        message = "Agents are nested as deep as TOOLQ_MAX_AGENT_DEPTH allows. Do this task yourself."
        lifecycle.end(tx, job, call, Failure(Code.TOO_DEEP, message))
        return
    member, task = spec.team[call.name], tx.large(call, "arguments")["input"]
    messages = [Message.prompt(task, Origin.MODEL)]
    child = creation.Submission(
        job_id=new_id("job"),
        tenant=job.tenant,
        conversation_id=new_id("conv"),
        messages=messages,
        preview=preview_of(messages),
        agent=call.name,
        agent_version=member.version,
        kind=JobKind.CHILD,
        cause_id=call.id,
        root_job_id=job.root_job_id or job.id,
        spec=_spec_below(job, spec, replace(member.spec, agent=member)),
        user=job.user,
        metadata=tx.large(job, "metadata"),
        webhooks=job.webhooks,
        traceparent=tx.tracer.traceparent(spans.address_of_call(job, call)) if tx.tracer else job.traceparent,
    )
    conversation = Conversation.new(
        key=new_id("cv"),
        lookup=lookup_of(job.tenant, child.conversation_id),
        ownership=Ownership.PRIVATE,
        owner=jsontext.fingerprint(child.job_id),  # no user's, so no other job can join it
        turns=0,
        open_jobs=0,
        message_count=0,
    )
    creation.add_job(tx, tx.add(conversation), child)
    call.update(child_job_id=child.job_id)
    lifecycle.wait(tx, job, call, WaitsFor.AGENT)


def cancel(tx: Transaction, job: Job, call: Call, cause: Failure) -> None:
    lifecycle.cancel(tx, job, call, cause)
    if call.child_job_id:
        call.update(waits_for=WaitsFor.AGENTS_END)
        tx.then(Work.STOP_CHILD, call.id)


def wake(tx: Transaction, job: Job, call: Call) -> None:
    """The call is never due, because its child job has a timeout of its own."""


def _spec_below(job: Job, spec: JobSpec, own: JobSpec) -> JobSpec:
    """Give the child what is left of its parent's budget, so it runs no call beyond that."""
    team = reachable(own.sub_agents, lambda name: spec.team[name].spec.sub_agents)
    own = replace(own, team={name: spec.team[name] for name in team}, levels_below=spec.levels_below - 1)
    return job.allowance.bound(spec, own)
