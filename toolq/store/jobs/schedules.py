"""Schedules. A firing's job commits together with the schedule's next time, so each firing makes one job."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import delete, select

from toolq.core import file_parts, jsontext
from toolq.core.decider import Decider
from toolq.core.errors import Refused, not_found
from toolq.core.recurrence import Recurrence
from toolq.database.sql import Arg, Now, Query, Sql, insert_into, update_by_id
from toolq.store import audit
from toolq.store.conversations import files
from toolq.store.conversations.writers import writer_of
from toolq.store.engine.due import DueRows
from toolq.store.engine.tables import jobs, schedules
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import BATCH
from toolq.store.jobs import submission
from toolq.store.jobs.creation import Submission


@dataclass(frozen=True, slots=True)
class Definition:
    """What a client puts."""

    cron: str | None
    every: float | None
    timezone: str
    paused: bool
    job: dict[str, Any]
    """A job's body as it was sent. It is admitted afresh at each firing."""

    @property
    def user(self) -> str | None:
        return None if self.job.get("user") is None else str(self.job["user"])

    @property
    def file_ids(self) -> list[str]:
        messages = self.job["input"] if isinstance(self.job["input"], list) else []
        contents = (each["content"] for each in messages if isinstance(each.get("content"), list))
        return [file_id for parts in contents for file_id in file_parts.ids_of(parts)]


@dataclass(frozen=True, slots=True)
class Schedule(Definition):
    id: str
    tenant: str
    name: str
    starts_at: float
    next_at: float | None
    """The earliest firing that has not been dealt with. A paused schedule has none."""
    writer: str | None
    """A hash of its job's user, by which erasure finds it."""
    last_job_id: str | None
    last_firing: dict[str, Any] | None
    """Its time `at`, and its `job_id` or its `error`."""
    created_at: float
    updated_at: float
    now: float
    """The database's clock when the row was read."""

    @property
    def recurrence(self) -> Recurrence:
        return Recurrence(self.cron, self.every, self.timezone, self.starts_at)

    @property
    def firing_time(self) -> float:
        """The time of the firing that is due."""
        assert self.next_at is not None
        return self.recurrence.last_until(self.now, self.next_at)


class Superseded(Exception):
    """Another orchestrator has dealt with the firing, or the schedule has changed since it was read."""


DUE = DueRows(schedules, "tenant", "next_at", schedules.c.next_at.is_not(None))

_whole = select(schedules, Now().label("now"))
_given = schedules.c.id == Arg("id")
_READ = Sql(_whole.where(_given), Schedule)
READ_IF_DUE = Sql(_whole.where(_given, schedules.c.next_at <= Now()), Schedule)
_LOCK = Sql(_whole.where(_given).with_for_update(), Schedule)
_PAGE = Sql(
    _whole.where(schedules.c.id > Arg("after"), schedules.c.id < Arg("end"))
    .order_by(schedules.c.id)
    .limit(Arg("count")),
    Schedule,
)
_LOCK_OF_WRITER = Sql(
    _whole.where(schedules.c.writer == Arg("writer")).order_by(schedules.c.id).limit(BATCH).with_for_update(),
    Schedule,
)
_LOCK_UNCHANGED = Sql(
    select(schedules.c.id)
    .where(
        _given,
        *(schedules.c[name] == Arg(name, schedules.c[name].type) for name in ("next_at", "updated_at")),
    )
    .with_for_update()
)
_OPEN_JOB = Sql(select(jobs.c.id).where(jobs.c.id == Arg("id"), jobs.c.finished_at.is_(None)))
_PUT = ("cron", "every", "timezone", "paused", "job", "starts_at", "next_at", "writer", "updated_at")
_ADD = insert_into(schedules, "id", "tenant", "name", "created_at", *_PUT)
_CHANGE = update_by_id(schedules, *_PUT)
_ADVANCE = update_by_id(schedules, "next_at", "last_job_id", "last_firing")
_DELETE = Sql(delete(schedules).where(_given))


def id_of(tenant: str, name: str) -> str:
    """A tenant's name holds no space, so its schedules are one range of ids, in the order of their names."""
    return f"{tenant} {name}"


def read(tenant: str, name: str) -> Query[Schedule]:
    return _READ(id=id_of(tenant, name))


def page(tenant: str, after: str, count: int) -> Query[Schedule]:
    return _PAGE(after=id_of(tenant, after), end=f"{tenant}!", count=count)


def put(tx: Transaction, tenant: str, name: str, given: Definition, decider: Decider | None) -> bool:
    """Returns whether the schedule is new. It keeps its next time unless its times change.

    So an application may put its schedules each time that it starts, and no firing is lost or put off.
    """
    old = tx.first(_LOCK(id=id_of(tenant, name)))
    values = {field: getattr(given, field) for field in Definition.__slots__}
    if old and all(getattr(old, field) == value for field, value in values.items()):
        return False
    if old and (old.cron, old.every, old.timezone) == (given.cron, given.every, given.timezone):
        times, next_at = old.recurrence, old.next_at
    else:
        times, next_at = Recurrence(given.cron, given.every, given.timezone, round(tx.now, 3)), None
    values |= {
        "id": id_of(tenant, name),
        "starts_at": times.starts_at,
        "next_at": None if given.paused else next_at or next(times.after(tx.now), None),
        "writer": None if given.user is None else writer_of(tenant, given.user),
        "updated_at": tx.now,
    }
    tx.write(_CHANGE(**values) if old else _ADD(**values, tenant=tenant, name=name, created_at=tx.now))
    files.keep_for(tx, _files_key(id_of(tenant, name), given), tenant, given.user, given.file_ids)
    if old and old.file_ids != given.file_ids:
        files.release(tx, [_files_key(old.id, old)])
    _audit(tx, tenant, name, "schedule.updated" if old else "schedule.created", given, decider)
    return old is None


def remove(tx: Transaction, tenant: str, name: str, decider: Decider | None) -> None:
    """Remove a schedule. Its jobs stay, and an open one goes on."""
    if not (found := tx.first(_LOCK(id=id_of(tenant, name)))):
        raise not_found("schedule", name)
    _remove(tx, found, decider)


def remove_of_user(tx: Transaction, tenant: str, user: str, decider: Decider | None) -> bool:
    """Remove a batch of the user's schedules, and return whether there may be more."""
    found = tx.rows(_LOCK_OF_WRITER(writer=writer_of(tenant, user)))
    for schedule in found:
        _remove(tx, schedule, decider)
    return len(found) == BATCH


def fire(tx: Transaction, asked: Submission, schedule: Schedule) -> str | None:
    """Store the due firing's job, as `submission.submit` does. Raises `Superseded` or `Refused`."""
    _lock_unchanged(tx, schedule)
    if schedule.last_job_id and tx.rows(_OPEN_JOB(id=schedule.last_job_id)):
        message = f"The job of an earlier firing, {schedule.last_job_id}, was still open."
        raise Refused(409, "still_open", message)
    if job_id := submission.submit(tx, asked):
        _advance(tx, schedule, job_id, None)
    return job_id


def skip(tx: Transaction, schedule: Schedule, refused: Refused) -> None:
    """Note why the due firing made no job, and go on to the next. Raises `Superseded`."""
    _lock_unchanged(tx, schedule)
    _advance(tx, schedule, None, {"code": refused.code, "message": refused.message})


def _lock_unchanged(tx: Transaction, schedule: Schedule) -> None:
    if not tx.rows(_LOCK_UNCHANGED(id=schedule.id, next_at=schedule.next_at, updated_at=schedule.updated_at)):
        raise Superseded


def _advance(tx: Transaction, schedule: Schedule, job_id: str | None, error: dict[str, str] | None) -> None:
    tx.write(
        _ADVANCE(
            id=schedule.id,
            next_at=next(schedule.recurrence.after(schedule.now), None),
            last_job_id=job_id or schedule.last_job_id,
            last_firing={"at": schedule.firing_time, "job_id": job_id, "error": error},
        )
    )


def _remove(tx: Transaction, schedule: Schedule, decider: Decider | None) -> None:
    tx.write(_DELETE(id=schedule.id))
    files.release(tx, [_files_key(schedule.id, schedule)])
    _audit(tx, schedule.tenant, schedule.name, "schedule.deleted", schedule, decider)


def _files_key(schedule_id: str, given: Definition) -> str:
    """The key changes with the files, so the new ones are kept before the old ones are released."""
    return jsontext.fingerprint(schedule_id, given.file_ids)


def _audit(
    tx: Transaction, tenant: str, name: str, kind: str, given: Definition, decider: Decider | None
) -> None:
    settings = {field: getattr(given, field) for field in Definition.__slots__}
    audit.record(tx, tenant, kind, decider, user=given.user, arguments={"name": name, **settings})
