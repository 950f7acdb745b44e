"""Turns writes of single rows into statements of many rows, for PostgreSQL.

PostgreSQL opens all of a table's indexes and compiles its checks for each statement. For a job or a call,
that takes longer than writing the row does.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from sqlalchemy import Table, cast, column, insert, update, values

from toolq.database.sql import Arg, Compiled, Query, Record, RowWrite, Sql

# Each number of rows is another statement to prepare, so only powers of two are used.
_MOST_ROWS = 16

Statement = tuple[Compiled, list[Any]]


def merged_statements(queries: Sequence[Query[Any]]) -> Iterator[Statement]:
    """Each table's writes keep their order, and none passes a statement that is not a `RowWrite`."""
    for sql, rows in _groups(queries):
        one = sql.compiled("postgresql")
        while rows:
            count = min(_MOST_ROWS, 1 << len(rows).bit_length() - 1)
            parameters = [value for row in rows[:count] for value in one.parameters(row)]
            yield (one if count == 1 else _for_rows(sql, count)), parameters
            rows = rows[count:]


def _groups(queries: Sequence[Query[Any]]) -> list[tuple[Sql[Any], list[Record]]]:
    groups: list[tuple[Sql[Any], list[Record]]] = []
    latest: dict[Table, tuple[RowWrite, list[Record], set[Any]]] = {}
    for sql, row in queries:
        if not isinstance(sql, RowWrite):
            latest.clear()
            groups.append((sql, [row]))
            continue
        group = latest.get(sql.table)
        # One statement would apply only one of two updates to the same row.
        if not group or group[0] is not sql or (sql.key and row[sql.key] in group[2]):
            group = latest[sql.table] = sql, [], set()
            groups.append(group[:2])
        group[1].append(row)
        if sql.key:
            group[2].add(row[sql.key])
    return groups


@cache
def _for_rows(write: RowWrite, count: int) -> Compiled:
    """Its parameters are those of the statement for one row, for each row in turn."""
    table, names = write.table, [name for name, _ in write.compiled("postgresql").arguments]
    rows = [{name: Arg(f"{name} {n}", table.c[name].type) for name in names} for n in range(count)]
    if write.key is None:
        statement: Any = insert(table).values(rows)
    else:
        key = table.c[write.key]
        typed = [tuple(cast(each, each.type) for each in row.values()) for row in rows]
        given = values(*map(column, names), name="given").data(typed)
        statement = (
            update(table)
            # The list keeps a plan that was made for a small table from reading all of a large one.
            .where(key == given.c[key.name], key.in_([row[key.name] for row in rows]))
            .values({name: given.c[name] for name in names if name != key.name})
        )
    compiled = Sql(statement).compiled("postgresql")
    assert [name for name, _ in compiled.arguments] == [each.name for row in rows for each in row.values()]
    return compiled
