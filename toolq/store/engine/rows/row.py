"""What every row can do: take updates, and remember which are unsaved."""

from collections.abc import Callable
from itertools import filterfalse
from typing import Any, ClassVar, Concatenate, NoReturn, ParamSpec, Self, dataclass_transform

from sqlalchemy import ColumnElement, Table

from toolq.core.ids import id_prefix as id_prefix
from toolq.core.ids import new_id as new_id
from toolq.database.sql import Record

P = ParamSpec("P")


class _Unread:
    """Python consults this only when a row has no value of its own for the column."""

    def __get__(self, row: object, owner: type) -> NoReturn:
        raise AttributeError("The row's query did not read this column.")


COLUMN: Any = _Unread()
"""Marks a column that a locked row always has."""
LARGE: Any = _Unread()
"""Marks a column that is read only by name, with `Transaction.large`."""


@dataclass_transform(kw_only_default=True, eq_default=False)
class Columns:
    """A subclass declares a row's columns. mypy reads it as a dataclass whose fields are all optional."""

    __slots__ = ()


def taking(columns: Callable[P, Columns], update: Callable[..., None]) -> Callable[Concatenate[Any, P], None]:
    """Give `update` those fields as its parameters, so that mypy checks each name and value."""
    return update


class Row:
    __slots__ = ("__dict__", "large", "stored", "unsaved")
    table: ClassVar[Table]
    small: ClassVar[list[str]]
    _small_names: ClassVar[frozenset[str]]
    initial: ClassVar[Record]
    primary_key: ClassVar[str]
    status_type: ClassVar[type[str]] = str

    large: Record
    """The large columns that have been read or written so far."""
    unsaved: Record
    stored: bool

    def __init_subclass__(cls) -> None:
        cls.small = [name for base in cls.__mro__ for name, kind in vars(base).items() if kind is COLUMN]
        cls._small_names = frozenset(cls.small)
        cls.initial = {str(column.name): column.info.get("initial") for column in cls.table.c}
        [cls.primary_key] = cls.table.primary_key.columns.keys()

    def __init__(self, record: Record, stored: bool = True) -> None:
        large = {name: record.pop(name) for name in [*filterfalse(self._small_names.__contains__, record)]}
        for name, value in (("__dict__", record), ("large", large), ("unsaved", {}), ("stored", stored)):
            object.__setattr__(self, name, value)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"A row is written with `update({name}=...)`.")

    def assign(self, **values: Any) -> None:
        """Write columns. They are sent with the transaction's next read, or with its commit."""
        own = self.__dict__
        for name, value in values.items():
            (own if name in own else self.large)[name] = value
        self.unsaved.update(values)

    def mark_saved(self) -> None:
        object.__setattr__(self, "stored", True)
        self.unsaved.clear()

    @classmethod
    def new(cls, **values: Any) -> Self:
        return cls(cls.initial | values, stored=False)

    @classmethod
    def snapshot(cls, **columns: Any) -> Self:
        """Make a read-only row, with just the columns that its query selected. Pass this as `into`."""
        if "status" in columns:
            columns["status"] = cls.status_type(columns["status"])
        row = object.__new__(cls)
        object.__setattr__(row, "__dict__", columns)
        return row

    @classmethod
    def columns(cls, *large: str) -> list[ColumnElement[Any]]:
        return [cls.table.c[name] for name in (*cls.small, *large)]
