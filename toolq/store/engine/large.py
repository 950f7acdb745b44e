"""Large JSON values stay in the database until they are sent, and then leave it a piece at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self, TypeVar

from sqlalchemy import Column, ColumnElement, Integer, Text, case, func, select, type_coerce

from toolq.database.sql import Arg, Size, Sql
from toolq.store.engine.store import Store

T = TypeVar("T")

_SMALL_BYTES = 4096


class ValueGone(Exception):
    """A value was deleted or replaced after its row was read."""


@dataclass(frozen=True, slots=True)
class LargeValue:
    """Stands in a record for a JSON text, or for the part of it from `start` to `end`."""

    column: Column[Any]
    key: dict[str, Any]
    """Its row's primary key."""
    size: int
    start: int
    end: int

    def __len__(self) -> int:
        return self.end - self.start

    def __getitem__(self, part: slice) -> Self:
        start, end, _ = part.indices(len(self))
        return replace(self, start=self.start + start, end=self.start + end)


@dataclass(frozen=True, slots=True)
class LargeText:
    """Stands in a view for a JSON string that ends in stored text. That text must need no escapes."""

    opening: str
    rest: LargeValue


class LargeColumns:
    """Columns of one table whose values may be large."""

    def __init__(self, *columns: Column[Any]) -> None:
        self._columns = columns

    def selected(self) -> Iterator[ColumnElement[Any]]:
        """Yield the columns to select: each value if it is small, and each value's size."""
        for column in self._columns:
            yield type_coerce(case((Size(column) <= _SMALL_BYTES, column)), column.type).label(column.name)
            yield Size(column).label(f"{column.name}_size")

    def into(self, row_type: Callable[..., T]) -> Callable[..., T]:
        """Wrap a query's row type, so that its rows have a `LargeValue` for each value that was left out."""
        sizes = [(column, f"{column.name}_size") for column in self._columns]

        def build(**row: Any) -> T:
            for column, size_name in sizes:
                if (size := row.pop(size_name)) and size > _SMALL_BYTES:
                    key = {part.name: row[part.name] for part in column.table.primary_key}
                    row[column.name] = LargeValue(column, key, size, 0, size)
            return row_type(**row)

        return build


def read_texts(store: Store, values: Sequence[LargeValue]) -> list[str]:
    found = store.read(
        *(_part_of(v.column)(**v.key, size=v.size, start=v.start + 1, count=len(v)) for v in values)
    )
    if not all(found):
        raise ValueGone
    return [rows[0]["text"] for rows in found]


@cache
def _part_of(column: Column[Any]) -> Sql:
    # Stored JSON is ASCII, so its characters are its bytes.
    part = func.substr(column, Arg("start").cast(Integer), Arg("count").cast(Integer), type_=Text)
    in_its_row = (each == Arg(each.name) for each in column.table.primary_key)
    return Sql(select(part.label("text")).where(*in_its_row, Size(column) == Arg("size")))
