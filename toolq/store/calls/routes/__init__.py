"""One module for each `Route`. A new kind of call is a new module here, and a line in `ROUTES`."""

from typing import Protocol

from toolq.core.outcome import Failure
from toolq.core.route import Route
from toolq.store.calls.routes import agent, client, orchestrator, recorded, worker
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction


class Fulfiller(Protocol):
    """A job's clock stops while a route has its call `awaiting` someone, or `paused`."""

    def dispatch(self, tx: Transaction, job: Job, call: Call) -> None:
        """Send a valid call on its way."""

    def cancel(self, tx: Transaction, job: Job, call: Call, cause: Failure) -> None:
        """Its job is ending, so the call must have its answer now."""

    def wake(self, tx: Transaction, job: Job, call: Call) -> None:
        """Its `due_at` has come: it expires, or its backoff is over."""


ROUTES: dict[Route, Fulfiller] = {
    Route.WORKER: worker,
    Route.CLIENT: client,
    Route.AGENT: agent,
    Route.ORCHESTRATOR: orchestrator,
    Route.RECORDED: recorded,
}
