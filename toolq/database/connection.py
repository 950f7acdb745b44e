"""What the two databases' connections have in common."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol

from toolq.database.sql import Query

Mode = Literal["write", "read"]


class Conflict(Exception):
    """The transaction lost a race, by a deadlock or on a unique key, and can simply be run again."""


class Connection(Protocol):
    def exchange(self, queries: Sequence[Query[Any]], *, begin: Mode | None, commit: bool) -> list[list[Any]]:
        """Run the queries in order, in one round trip, and give each one's rows.

        Raises `Conflict` or `DatabaseUnavailable`, after which the transaction must be rolled back.
        """

    def rollback(self) -> bool:
        """End any open transaction, and say whether the connection can be used again."""
