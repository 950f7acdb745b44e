"""Fills a database with copies of real finished jobs, as if they had run over the past weeks.

An id is its kind, `_`, the time in 14 hex digits and a random part. Ids of one era (268 seconds) share
their first 7 digits, so one `replace` moves a row to an earlier era with all the ids that it mentions.
"""

from concurrent.futures import ThreadPoolExecutor

import psycopg
from psycopg.sql import SQL, Composable, Identifier, Literal

from toolq.store.engine.rows import new_id

_DIGITS = 7
_ERA_SECONDS = 16 ** (14 - _DIGITS) / 1e6
# The largest first, with the column that says whose a row is.
_TABLES = {
    "toolq_calls": "job_id",
    "toolq_events": "job_id",
    "toolq_messages": "job_id",
    "toolq_steps": "job_id",
    "toolq_inputs": "job_id",
    "toolq_jobs": "id",
    "toolq_conversations": "key",
}
_COLUMNS = """
    SELECT column_name, data_type FROM information_schema.columns
    WHERE table_name = %s ORDER BY ordinal_position
"""
# OFFSET keeps the eras as the outer loop, so that rows are laid down oldest first.
_COPY = SQL("""
    INSERT INTO {table} SELECT copy.*
    FROM (
        SELECT age, '_' || lpad(to_hex({era} - age), {digits}, '0') AS era
        FROM generate_series({copies}, 1, -1) AS age OFFSET 0
    ) AS eras, LATERAL (SELECT {values} FROM originals OFFSET 0) AS copy
""")


def current_era() -> str:
    return era_of(new_id(""))


def era_of(row_id: str) -> str:
    return row_id.partition("_")[2][:_DIGITS]


def clone_jobs(url: str, job_ids: list[str], era: str, copies: int) -> None:
    """The jobs must have begun and ended in that era. It ends as autovacuum would, long after."""
    with psycopg.connect(url, autocommit=True) as database:
        found = database.execute("SELECT conversation_key FROM toolq_jobs WHERE id = ANY(%s)", [job_ids])
        owners = [*job_ids, *(key for (key,) in found)]
        present = [name for name in _TABLES if database.execute(_COLUMNS, [name]).rowcount]
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(lambda table: _clone_rows(url, table, owners, era, copies), present))
        database.execute("CHECKPOINT")


def _clone_rows(url: str, name: str, owners: list[str], era: str, copies: int) -> None:
    table = Identifier(name)
    with psycopg.connect(url, autocommit=True) as database:
        database.execute(
            SQL("CREATE TEMP TABLE originals AS SELECT * FROM {} WHERE {} = ANY({}) ORDER BY 1, 2").format(
                table, Identifier(_TABLES[name]), owners
            )
        )
        columns = database.execute(_COLUMNS, [name])
        values = SQL(", ").join([_moved(column, kind, era) for column, kind in columns])
        database.execute(
            _COPY.format(table=table, values=values, era=int(era, 16), digits=_DIGITS, copies=copies)
        )
        database.execute(SQL("VACUUM ANALYZE {}").format(table))


def _moved(name: str, kind: str, era: str) -> Composable:
    column = Identifier("originals", name)
    if name == "lookup":
        return SQL("left(encode(sha256(({0} || age)::bytea), 'hex'), length({0}))").format(column)
    if kind == "text":
        return SQL("replace({}, {}, eras.era)").format(column, Literal(f"_{era}"))
    if name == "at" or name.endswith("_at"):
        return SQL("{} - age * {}::float8").format(column, _ERA_SECONDS)
    return column
