"""What a conversation's requests leave out. The history itself stays whole.

It is stored so that each step, on any orchestrator, begins its request as the last one did.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum

from sqlalchemy import insert, select, union_all

from toolq.core.usage import Payment
from toolq.database.sql import Arg, Sql, insert_into
from toolq.store.engine.locks import lock_job
from toolq.store.engine.store import Store
from toolq.store.engine.tables import omissions
from toolq.store.engine.transaction import Transaction
from toolq.store.jobs import charges


class Kind(StrEnum):
    TRIMMED = "trimmed"
    """The messages before the position are left out, for jobs with the same `budget`."""
    SUMMARIZED = "summarized"
    """A summary stands for the messages before the position."""
    CLEARED = "cleared"
    """A note stands for each tool's result before the position."""
    REFUSED = "refused"
    """A note stands for each attachment of the message at the position."""


@dataclass(frozen=True, slots=True)
class Omission:
    kind: Kind
    position: int
    budget: int = 0
    kept: int | None = None
    """Where the position is inside a turn: that turn's user message, which is still sent."""
    summary: str | None = None


_fields = [column for column in omissions.c if column is not omissions.c.conversation_key]
_in_conversation = omissions.c.conversation_key == Arg("key")
_latest = select(*_fields).where(_in_conversation).order_by(omissions.c.position.desc()).limit(1)
_IN_FORCE = Sql(
    union_all(
        *(
            select(_latest.where(omissions.c.kind == kind.value, omissions.c.budget == budget).subquery())
            for kind, budget in ((Kind.TRIMMED, Arg("budget")), (Kind.SUMMARIZED, 0), (Kind.CLEARED, 0))
        ),
        select(*_fields).where(_in_conversation, omissions.c.kind == Kind.REFUSED.value),
    )
)
ANY = Sql(select(omissions.c.position).where(_in_conversation).limit(1))
_EXISTING = Sql(
    select(omissions.c.position).where(
        _in_conversation, *(omissions.c[name] == Arg(name) for name in ("kind", "budget", "position"))
    )
)
_ADD = insert_into(omissions)
_COPY = Sql(
    insert(omissions).from_select(
        [omissions.c.conversation_key, *_fields],
        select(Arg("to").label("to"), *_fields).where(_in_conversation, omissions.c.position < Arg("count")),
    )
)


def in_force(store: Store, conversation_key: str, budget: int) -> list[Omission]:
    """Return the latest omission of each kind, and every refused attachment."""
    found = store.rows(_IN_FORCE(key=conversation_key, budget=budget))
    return [Omission(Kind(record.pop("kind")), **record) for record in found]


def record(
    tx: Transaction, job_id: str, token: int, made: Sequence[Omission], paid: Sequence[Payment] = ()
) -> bool:
    """Store omissions with what they cost, unless the claim is gone. Doing it again changes nothing."""
    job = lock_job(tx, job_id)
    if not (job and job.owner and job.claim == token):
        return False
    for payment in paid:
        charges.charge_extra(tx, job, payment)
    key = job.conversation_key
    found = tx.read(*(_EXISTING(key=key, **asdict(each)) for each in made))
    new = [each for each, existing in zip(made, found, strict=True) if not existing]
    for each in new:
        tx.write(_ADD(conversation_key=key, **asdict(each)))
    return True


def copy(tx: Transaction, from_key: str, to_key: str, message_count: int) -> None:
    """Copy the omissions to a conversation that begins with some of another's messages."""
    tx.write(_COPY(key=from_key, to=to_key, count=message_count))
