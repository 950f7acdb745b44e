"""A call, as a transition holds it."""

from typing import Any

from toolq.core.definition import Policy
from toolq.core.route import Route
from toolq.core.statuses import CallStatus
from toolq.database.sql import Record
from toolq.store.engine import tables
from toolq.store.engine.rows.row import Row


class Call(Row):
    """Large: `arguments`, `raw_arguments`, `result`, `late_result`, and `answer`, which the model is told."""

    __slots__ = ()
    table = tables.calls

    id: str
    job_id: str
    tenant: str
    step: int
    position: int
    model_call_id: str
    name: str
    signature: str
    """A hash of its name and arguments."""
    route: Route
    options: dict[str, Any] | None
    """Its tool's policy, if a worker is to run it."""
    status: CallStatus
    error: dict[str, str] | None
    cached: bool
    answered: bool
    """Whether the model has its answer. That joins the history when the step's last call has one."""

    waits_for: str | None
    paused: bool
    """Whether it stops its job's clock: it is approved and queued, or what it waits for awaits someone."""
    due_at: float | None
    """When its backoff is over, or its wait for an action expires."""
    queue: str | None
    queued_at: float | None
    published_at: float | None
    """When it was last announced to the workers or, while it awaits approval, to people."""
    worker: str | None
    """Set while an attempt or a check is open, which can be a moment longer than the call is."""
    token: str | None
    """Of that attempt or check."""
    attempts: list[dict[str, Any]]
    progress: dict[str, Any] | None
    callback: dict[str, Any] | None
    """Who brought its outcome, after its tool deferred."""

    detach_at: float | None
    detached: bool
    """Whether the model was told that it is pending. Its `report` then has what the model hears later."""
    unreported_in: str | None
    """The key of its conversation, from when it is detached until its outcome has started a job there."""
    followed_by: str | None

    child_job_id: str | None
    child_state: str | None
    """A `ChildState`, until the child's end has come up."""
    child_usage: list[int] | None
    """How much of the child's usage its own job has been given."""

    checked: bool
    """Whether its tool's check has let it through, with the arguments that it has now."""
    check_failures: int
    approval: dict[str, Any] | None
    """An `Approval`, from when it is known to need one."""
    decision: dict[str, Any] | None

    effect: str | None
    """The key of its `once_per` hold."""
    former_effects: list[str] | None
    """The keys that the same effect may have been held under before its tools shared it."""
    duplicate_of: str | None
    provisional: bool
    """Whether it is a duplicate that was given an outcome which has yet to be settled."""
    resolvable: bool
    resolution: dict[str, Any] | None

    created_at: float
    finished_at: float | None

    def __init__(self, record: Record, stored: bool = True) -> None:
        record["status"] = CallStatus(record["status"])
        super().__init__(record, stored)

    @property
    def policy(self) -> Policy:
        return Policy.from_stored(self.options) if self.options else _DEFAULT_POLICY

    @property
    def at_most_once(self) -> bool:
        return self.policy.is_at_most_once(self.is_approved)

    @property
    def is_approved(self) -> bool:
        return (self.decision or {}).get("action") == "approve"

    @property
    def outcome_is_unknown(self) -> bool:
        """Whether it has yet to be settled, or runs on after its job has told the model so."""
        return self.resolvable or (self.answered and not self.detached and not self.status.final)

    @property
    def attempt_is_open(self) -> bool:
        return bool(self.attempts) and "finished_at" not in self.attempts[-1]


_DEFAULT_POLICY = Policy()
