"""A call of a tool that the client defined, and runs itself."""

from toolq.core.outcome import Failure
from toolq.core.statuses import WaitsFor
from toolq.store.calls import lifecycle
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import Work
from toolq.store.fleet.specs import spec_of


def dispatch(tx: Transaction, job: Job, call: Call) -> None:
    lifecycle.wait(tx, job, call, WaitsFor.RESULT, until=tx.now + job.action_timeout)


def cancel(tx: Transaction, job: Job, call: Call, cause: Failure) -> None:
    lifecycle.cancel(tx, job, call, cause)


def wake(tx: Transaction, job: Job, call: Call) -> None:
    if spec_of(tx, job).client_has_loop:
        tx.then(Work.CANCEL_JOB, job.id)  # the client has left, and the job has nobody to go on for
    else:
        lifecycle.expire(tx, job, call, "sent its result")
