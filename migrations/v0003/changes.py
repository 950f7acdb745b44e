"""Changes to the schema that are safe to repeat after an interruption."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from alembic import op

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

BATCH_ROWS = 5000


def on_postgres() -> bool:
    return op.get_bind().dialect.name == "postgresql"


def use_transactions() -> None:
    """Migration 0002 leaves the connection in autocommit, in which the last step would not be atomic."""
    if on_postgres():
        driver: Any = op.get_bind().connection.dbapi_connection
        driver.commit()
        driver.autocommit = False


def commit() -> None:
    """Keep the work so far. SQLite keeps its one transaction, which locks out other migrations."""
    if on_postgres():
        op.get_bind().connection.commit()
        # A new column has no statistics, so the planner might read its whole table for every batch.
        run("SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)")


def run(sql: str, **values: Any) -> sa.CursorResult[Any]:
    return op.get_bind().execute(sa.text(sql), values)


def add_columns(table: str, *columns: sa.Column[Any]) -> None:
    present = {column["name"] for column in sa.inspect(op.get_bind()).get_columns(table)}
    for column in columns:
        if column.name not in present:
            op.add_column(table, column)
    commit()


def create_table(name: str, *items: sa.schema.SchemaItem) -> None:
    """Make an empty table, in place of any that an interrupted migration left half full."""
    op.drop_table(name, if_exists=True)
    op.create_table(name, *items)
    commit()


def create_index(
    name: str, table: str, *columns: str | sa.TextClause, where: str | None = None, unique: bool = False
) -> None:
    condition = sa.text(where) if where else None
    op.create_index(
        name,
        table,
        columns,
        unique=unique,
        if_not_exists=True,
        postgresql_where=condition,
        sqlite_where=condition,
    )


def insert_rows(table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    names = ", ".join(f'"{name}"' for name in columns)
    driver: Any = op.get_bind().connection.dbapi_connection
    if not on_postgres():
        driver.executemany(f"INSERT INTO {table} ({names}) VALUES ({', '.join('?' * len(columns))})", rows)
        return
    with driver.cursor().copy(f"COPY {table} ({names}) FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def analyze(table: str) -> None:
    """Give the planner the statistics of a table that has just been filled."""
    if on_postgres():
        run(f"ANALYZE {table}")


def drop_columns(table: str, *names: str) -> None:
    """Drop their indexes first, or SQLite refuses."""
    for name in names:
        run(f'ALTER TABLE {table} DROP COLUMN "{name}"')


def require_column(table: str, name: str, kind: str = "TEXT") -> None:
    """Make a filled column NOT NULL. SQLite has to replace it, so index it only afterwards."""
    if on_postgres():
        run(f'ALTER TABLE {table} ALTER COLUMN "{name}" SET NOT NULL')
        return
    run(f"ALTER TABLE {table} ADD COLUMN filled {kind} NOT NULL DEFAULT 0")
    run(f'UPDATE {table} SET filled = "{name}"')
    drop_columns(table, name)
    run(f'ALTER TABLE {table} RENAME COLUMN filled TO "{name}"')


def batches(table: str, key: str = "id", rows: int = BATCH_ROWS) -> Iterator[dict[str, str]]:
    """Cover a table with bounds for `key > :after AND key <= :last`, and commit after each pair."""
    page = f"SELECT {key} FROM {table} WHERE {key} > :after ORDER BY {key} LIMIT {rows}"
    after = ""
    while (last := run(f"SELECT max({key}) FROM ({page}) page", after=after).scalar()) is not None:
        yield {"after": after, "last": last}
        commit()
        after = last
