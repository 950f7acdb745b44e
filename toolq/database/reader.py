"""What the store and a transaction have in common: each reads rows of the types that its queries name."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeVar, overload

from toolq.database.sql import Query

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")


class Reader(ABC):
    @abstractmethod
    def read_all(self, queries: Sequence[Query[Any]]) -> list[list[Any]]:
        """Each query's rows, in one round trip."""

    @overload
    def read(self, a: Query[A], b: Query[B], /) -> tuple[list[A], list[B]]: ...
    @overload
    def read(self, a: Query[A], b: Query[B], c: Query[C], /) -> tuple[list[A], list[B], list[C]]: ...
    @overload
    def read(self, *queries: Query[A]) -> Sequence[list[A]]: ...
    def read(self, *queries: Query[Any]) -> Sequence[list[Any]]:
        return self.read_all(queries)

    def rows(self, query: Query[A]) -> list[A]:
        return self.read_all([query])[0]

    def first(self, query: Query[A]) -> A | None:
        return next(iter(self.rows(query)), None)
