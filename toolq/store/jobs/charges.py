"""Counts each reply that was paid for once: on its job, and in its tenant's totals."""

from collections.abc import Sequence

from sqlalchemy import select

from toolq.core.codes import Code
from toolq.core.outcome import Failure
from toolq.core.spec import JobSpec
from toolq.core.usage import Payment, in_dollars, to_nanodollars
from toolq.database.sql import Arg, Sql
from toolq.store.calls import lifecycle
from toolq.store.engine.locks import lock_job
from toolq.store.engine.rows import Job
from toolq.store.engine.tables import events
from toolq.store.engine.transaction import Transaction
from toolq.store.telemetry import facts

_EVENTS = Sql(select(events.c["items"]).where(events.c.job_id == Arg("id")))


def past_max_cost(job: Job, spec: JobSpec, more_nanodollars: int = 0) -> Failure | None:
    used = job.nanodollars_used + more_nanodollars
    if spec.max_cost is None or used < (budget := to_nanodollars(spec.max_cost)):
        return None
    message = f"The job cost {in_dollars(used)}, and its `max_cost` is {in_dollars(budget)}."
    return Failure(Code.COST_BUDGET, message)


def charge(tx: Transaction, job: Job, payment: Payment) -> None:
    lifecycle.tell_parent(tx, job)
    if payment.id in (job.extra_payments or ()):
        return  # a loop that was stopping gave up on the step while it was being stored
    models = job.paid_models or []
    facts.paid(tx, job, payment, job.user, is_first=not models, is_models_first=payment.model not in models)
    job.add_usage(payment.usage)
    if payment.model not in models:
        job.update(paid_models=[*models, payment.model])


def charge_extra(tx: Transaction, job: Job, payment: Payment) -> None:
    """For a reply that is no step. Doing it again changes nothing."""
    if payment.id not in (earlier := job.extra_payments or []):
        charge(tx, job, payment)
        facts.extra_reply(tx, payment)
        job.update(extra_payments=[*earlier, payment.id])


def charge_unused(tx: Transaction, claimed: Job, payments: Sequence[Payment]) -> None:
    """For what a claim paid for and could not store, as when its job was cancelled or taken over."""
    job = lock_job(tx, claimed.id)
    if job is None:
        for payment in payments:  # with no name, since its user's erasure may be why the job is gone
            facts.paid(tx, claimed, payment, None, is_first=False, is_models_first=False)
            facts.extra_reply(tx, payment)
        return
    # A step may have been stored by a commit whose answer was lost.
    items = [item for row in tx.rows(_EVENTS(id=job.id)) for item in row["items"]]
    stored = {item["claim"] for item in items if item["event"] == "step.completed"}
    for payment in payments:
        if payment.summary or payment.claim not in stored:
            charge_extra(tx, job, payment)
