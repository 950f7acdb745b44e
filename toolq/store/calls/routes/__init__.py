"""One module for each `Route`. A new kind of call is a new module here, and a line in `ROUTES`."""

from typing import Protocol

from toolq.core.outcome import Failure
from toolq.core.route import Route
from toolq.store.calls.routes import agent, client, orchestrator, recorded, worker
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction


class Fulfiller(Protocol):
    """Each function leaves the call either ended or with a wait."""

    def dispatch(self, tx: Transaction, job: Job, call: Call) -> None:
        """Send a valid call on its way."""

    def cancel(self, tx: Transaction, job: Job, call: Call, cause: Failure) -> None:
        """Give the call its answer now, because its job is ending."""

    def wake(self, tx: Transaction, job: Job, call: Call) -> None:
        """Let the call expire or go on, because its `due_at` has come."""


ROUTES: dict[Route, Fulfiller] = {
    Route.WORKER: worker,
    Route.CLIENT: client,
    Route.AGENT: agent,
    Route.ORCHESTRATOR: orchestrator,
    Route.RECORDED: recorded,
}
