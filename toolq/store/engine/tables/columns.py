"""What the tables are declared with."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import (
    Column,
    Index,
    MetaData,
    Text,
    TextClause,
    text,
)

metadata = MetaData()

# Ids sort by age, whatever the database's locale.
Key = Text().with_variant(Text(collation="C"), "postgresql")


def required(name: str, kind: Any, initial: Any = None) -> Column[Any]:
    return Column(name, kind, nullable=False, info={"initial": initial})


def partial_index(name: str, *columns: str | TextClause, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, postgresql_where=text(where), sqlite_where=text(where))


def one_of(column: str, values: Iterable[str]) -> str:
    return f"{column} IN ({', '.join(repr(str(value)) for value in values)})"
