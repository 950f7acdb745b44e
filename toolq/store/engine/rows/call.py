"""A call, as a transition holds it."""

from functools import cached_property
from typing import Any, Generic, TypeVar

from sqlalchemy import ColumnElement

from toolq.core.definition import Policy
from toolq.core.route import Route
from toolq.core.statuses import OPEN_WAITS, VERIFICATION, CallStatus, JobWaitsFor, WaitsFor
from toolq.database.sql import Record
from toolq.store.engine import tables
from toolq.store.engine.rows.row import COLUMN, LARGE, Columns, Row, taking
from toolq.store.engine.tables.call_tables import IS_PAUSED

T = TypeVar("T")


class Detail(Generic[T]):
    """A value that no query searches by. It is stored in the call's `details`, unless it has its default."""

    def __init__(self, default: T) -> None:
        self.default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, call: "CallColumns", owner: type) -> T:
        value: T = (call.details or {}).get(self._name, self.default)
        return value

    def __set__(self, call: "CallColumns", value: T) -> None:
        raise AttributeError(self._name)  # mypy takes the type that `update` accepts from here


class CallColumns(Columns):
    __slots__ = ()

    id: str = COLUMN
    job_id: str = COLUMN
    tenant: str = COLUMN
    step: int = COLUMN
    position: int = COLUMN
    model_call_id: str = COLUMN
    name: str = COLUMN
    signature: str = COLUMN
    """A hash of its name and arguments."""
    written_signature: Detail[str | None] = Detail(None)
    """For a guarded tool, that hash with each value as it was spelled. toolq 0.2.0 stored no other."""
    validated_signature: Detail[str | None] = Detail(None)
    """That hash with the `once_per` values, or else all values, as their validators gave them."""
    route: Route = COLUMN
    options: dict[str, Any] | None = COLUMN
    """Its tool's policy, if a worker is to run it."""
    status: CallStatus = COLUMN
    error: dict[str, str] | None = COLUMN
    answered: bool = COLUMN
    """Whether it has an `answer`. The answers join the history when the step's last call has one."""
    details: dict[str, Any] | None = COLUMN
    created_at: float = COLUMN
    finished_at: float | None = COLUMN

    waits_for: WaitsFor | None = COLUMN
    waits: Detail[list[tuple[str | None, float]]] = Detail([])
    """Why and when each of its waits began. An entry with no reason is the end of the wait before it."""
    due_at: float | None = COLUMN
    """When its backoff is over, or its wait for an action expires."""
    queue: str | None = COLUMN
    queued_at: float | None = COLUMN
    published_at: float | None = COLUMN
    """When it was last announced to the workers or, while it awaits approval, to people."""
    was_left: Detail[bool] = Detail(False)
    """Whether a worker has taken its message, and left it to another version of its tool."""

    worker: str | None = COLUMN
    """The worker of its open attempt or check, which can stay open a moment longer than the call does."""
    token: Detail[str | None] = Detail(None)
    """The token of that attempt or check."""
    attempts: list[dict[str, Any]] = COLUMN
    progress: Detail[dict[str, Any] | None] = Detail(None)
    callback: Detail[dict[str, Any] | None] = Detail(None)
    """Who brought its outcome, after its tool deferred."""
    resolution: Detail[dict[str, Any] | None] = Detail(None)
    """Who settled its unknown outcome."""
    verification: Detail[dict[str, Any] | None] = Detail(None)
    """How far the asking of its tool's `verify` has come."""

    checked: Detail[bool] = Detail(False)
    """Whether its tool's check has let it through, with the arguments that it has now."""
    check_failures: Detail[int] = Detail(0)
    effect: Detail[str | None] = Detail(None)
    """The key of its `once_per` hold."""
    former_effects: Detail[list[str] | None] = Detail(None)
    """Other keys under which the same effect may be held, such as those from before its tools shared it."""
    unvalidated_effects: Detail[list[str] | None] = Detail(None)
    """Those of its keys that come from its arguments as written, if validators made other values of them."""
    duplicate_of: str | None = COLUMN
    approval: Detail[dict[str, Any] | None] = Detail(None)
    """An `Approval`, from when it is known to need one."""
    decision: dict[str, Any] | None = COLUMN
    shares: Detail[list[Any] | None] = Detail(None)
    """A `Share` for each of its tool's caps, as its check worked them out."""
    reserved_shares: Detail[list[Any] | None] = Detail(None)
    cap_terms: Detail[dict[str, list[Any]] | None] = Detail(None)
    """The terms on which people were asked, for each cap and amount that would pass it."""
    cached: Detail[bool] = Detail(False)
    files: Detail[dict[str, int] | None] = Detail(None)
    """The sizes of the files in its result, by their ids."""

    detach_at: float | None = COLUMN
    detached: Detail[bool] = Detail(False)
    """Whether the model was told that it is pending."""
    detached_at: Detail[float | None] = Detail(None)
    unreported_in: str | None = COLUMN
    """The key of its conversation, from when it is detached until its outcome has started a job there."""
    report: Detail[str | None] = Detail(None)
    """What that job will be told of its outcome."""
    followed_by: Detail[str | None] = Detail(None)

    child_job_id: str | None = COLUMN
    child_usage: Detail[list[int] | None] = Detail(None)
    """How much of the child's usage its own job has been given."""

    arguments: dict[str, Any] = LARGE
    raw_arguments: str | None = LARGE
    result: Any = LARGE
    late_result: Any = LARGE
    answer: str | None = LARGE
    """What the model is told."""


class Call(Row, CallColumns):
    __slots__ = ("counted_as",)
    table = tables.calls
    status_type = CallStatus

    def __init__(self, record: Record, stored: bool = True) -> None:
        record["status"] = CallStatus(record["status"])
        record.setdefault("answered", False)
        details = {} if stored else {name: record.pop(name) for name in record.keys() & _DETAILS.keys()}
        super().__init__(record, stored)
        self.counted_as: JobWaitsFor | None
        """What `holds_job_for` was when the row was read, which is how its job has counted it."""
        object.__setattr__(self, "counted_as", self.holds_job_for if stored else None)
        if details:
            self.assign(**details)

    def assign(self, **values: Any) -> None:
        if changed := {name: values.pop(name) for name in values.keys() & _DETAILS.keys()}:
            merged = (self.details or {}) | changed
            values["details"] = {name: value for name, value in merged.items() if value != _DETAILS[name]}
        if "answer" in values:
            vars(self)["answered"] = True
        if "options" in values:
            vars(self).pop("policy", None)
        super().assign(**values)

    update = taking(CallColumns, assign)

    def record_wait(self, reason: str | None, at: float) -> None:
        if reason != (self.waits[-1][0] if self.waits else None):
            self.update(waits=[*(each for each in self.waits if each[1] != at), (reason, at)])

    @classmethod
    def columns(cls, *large: str) -> list[ColumnElement[Any]]:
        derived = {"answered": cls.table.c.answer.is_not(None), "is_paused": IS_PAUSED}
        return [
            derived[name].label(name) if name in derived else cls.table.c[name]
            for name in (*cls.small, *large)
        ]

    @cached_property
    def policy(self) -> Policy:
        return Policy.from_stored(self.options) if self.options else _DEFAULT_POLICY

    @property
    def signatures(self) -> tuple[str, str]:
        """Those under which an equal call may be stored."""
        return self.signature, self.written_signature or self.signature

    @property
    def holds_job_for(self) -> JobWaitsFor | None:
        if self.answered:
            return None
        # An approved call stops the clock until it starts, or the job's timeout could waste the approval.
        if self.is_approved and self.status == CallStatus.QUEUED and not (self.attempts or self.duplicate_of):
            return JobWaitsFor.PAUSED
        return OPEN_WAITS[self.waits_for].job_waits_for if self.waits_for else JobWaitsFor.TOOL

    @property
    def at_most_once(self) -> bool:
        return self.policy.is_at_most_once(self.is_approved)

    @property
    def is_approved(self) -> bool:
        return (self.decision or {}).get("action") == "approve"

    @property
    def resolvable(self) -> bool:
        return self.waits_for == WaitsFor.SETTLEMENT

    @property
    def outcome_is_unknown(self) -> bool:
        """Whether it has yet to be settled, or runs on after its job has told the model so."""
        runs_on = self.answered and not self.detached and not self.status.final
        return self.resolvable or self.waits_for in VERIFICATION or runs_on

    @property
    def attempt_is_open(self) -> bool:
        return bool(self.attempts) and "finished_at" not in self.attempts[-1]


_DETAILS = {name: each.default for name, each in vars(CallColumns).items() if isinstance(each, Detail)}
_DEFAULT_POLICY = Policy()
