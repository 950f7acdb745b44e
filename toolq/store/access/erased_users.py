"""The users who were erased lately, whose browser tokens have ended.

A token carries the version of `toolq_access` at which it was made. An erasure takes the next version, so
no clock has to say which came first.
"""

from dataclasses import dataclass

from sqlalchemy import delete, select

from toolq.database.sql import Arg, Now, Sql, insert_into
from toolq.store.access.changes import begin_change
from toolq.store.engine.tables import erased_users
from toolq.store.engine.transaction import Transaction


@dataclass(frozen=True, slots=True)
class Erasure:
    version: int
    writer: str
    expires_at: float
    """By then the user's tokens have all expired, and the row is no longer needed."""


AFTER = Sql(
    select(erased_users).where(erased_users.c.version > Arg("version")).order_by(erased_users.c.version),
    into=Erasure,
)
_ADD = insert_into(erased_users)
_DROP_EXPIRED = Sql(delete(erased_users).where(erased_users.c.expires_at < Now()))


def end_tokens(tx: Transaction, writer: str, longest_ttl: float) -> None:
    version = begin_change(tx)
    tx.write(_DROP_EXPIRED())
    tx.write(_ADD(version=version, writer=writer, expires_at=tx.now + longest_ttl))
