"""A call of a built-in tool. The loop works out its result with the step, so it is never stored open."""

from toolq.core.outcome import Failure, Success
from toolq.store.calls import lifecycle
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction


def dispatch(tx: Transaction, job: Job, call: Call) -> None:
    lifecycle.end(tx, job, call, Success(tx.large(call, "result")))


def cancel(tx: Transaction, job: Job, call: Call, cause: Failure) -> None:
    lifecycle.cancel(tx, job, call, cause)


def wake(tx: Transaction, job: Job, call: Call) -> None:
    """The call ends as it is made, so it is never due."""
