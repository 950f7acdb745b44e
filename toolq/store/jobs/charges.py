"""Counts each reply that was paid for once: on its job, and in its tenant's totals."""

from collections.abc import Sequence

from toolq.core.usage import Payment
from toolq.store.engine.locks import lock_job
from toolq.store.engine.rows import Job
from toolq.store.engine.transaction import Transaction
from toolq.store.jobs import step_log
from toolq.store.jobs.step_log import Step
from toolq.store.telemetry import facts


def charge_step(tx: Transaction, job: Job, payment: Payment, last_paid: list[Step]) -> bool:
    """`last_paid` is the job's latest paid request, if it has one. That usually saves reading the others.

    Returns False if the reply has been charged before.
    """
    is_routine = all(step.claim < payment.claim and step.model == payment.model for step in last_paid)
    return _charge(tx, job, payment, last_paid if is_routine else tx.rows(step_log.PAID(job_id=job.id)))


def charge_extra(tx: Transaction, job: Job, payment: Payment) -> None:
    """Charge the job for a reply that did not become a step. Doing so again changes nothing."""
    if _charge(tx, job, payment, tx.rows(step_log.PAID(job_id=job.id))):
        step_log.add_payment(tx, job, payment)
        facts.extra_reply(tx, payment)


def charge_unused(tx: Transaction, claimed: Job, payments: Sequence[Payment]) -> None:
    """Charge for replies that a claim could not store, as when its job was cancelled or taken over."""
    job = lock_job(tx, claimed.id)
    for payment in payments:
        if job:
            charge_extra(tx, job, payment)
        else:  # it counts under no name, since its user's erasure may be why the job is gone
            facts.paid(tx, claimed, payment, None, is_first=False, is_models_first=False)
            facts.extra_reply(tx, payment)


def _charge(tx: Transaction, job: Job, payment: Payment, paid: list[Step]) -> bool:
    """Returns False if the reply is among those `paid`, as when the answer to a commit was lost."""
    if any((step.claim, step.summary) == (payment.claim, payment.summary) for step in paid):
        return False
    is_models_first = all(step.model != payment.model for step in paid)
    facts.paid(tx, job, payment, job.user, is_first=not paid, is_models_first=is_models_first)
    job.add_usage(payment.usage)
    tx.tell_parent(job)
    return True
