"""SQLAlchemy Core statements, compiled once for each database and then run with no further work."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, Generic

from sqlalchemy import (
    Boolean,
    ColumnElement,
    Double,
    Insert,
    Integer,
    Select,
    Table,
    Text,
    TypeDecorator,
    insert,
    select,
    update,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.types import NullType, TypeEngine
from typing_extensions import TypeVar

from toolq.core import jsontext

Record = dict[str, Any]
R = TypeVar("R", default=Record)
_serials = count()
_DIALECTS: dict[str, Any] = {"postgresql": postgresql, "sqlite": sqlite}


class Json(TypeDecorator[Any]):
    """A JSON value kept as ASCII text, because PostgreSQL refuses NUL in both `text` and `jsonb`."""

    impl = Text
    cache_ok = True


class _Candidates(Json):
    """The list that `Among` looks for."""

    cache_ok = True


class Arg(ColumnElement[Any]):
    """A value that is given by name each time that the statement runs.

    All other values are written into the SQL, where the planner can match them to partial indexes.
    """

    inherit_cache = False

    def __init__(self, name: str, type_: TypeEngine[Any] | None = None) -> None:
        self.name, self.type = name, type_ or NullType()


class Now(ColumnElement[float]):
    """The database's clock, in seconds since 1970."""

    inherit_cache = False
    type = Double()


class Size(ColumnElement[int]):
    """The bytes in a column's value. PostgreSQL knows them without reading the value."""

    inherit_cache = False
    type = Integer()

    def __init__(self, column: ColumnElement[Any]) -> None:
        self.column = column


class Among(ColumnElement[bool]):
    """Whether a column holds one of the strings in a list argument, or of those that a query gives.

    The query runs first and once. PostgreSQL may plan a plain `IN` as a join that reads a whole table.
    """

    inherit_cache = False

    def __init__(self, column: ColumnElement[Any], source: str | Select[Any]) -> None:
        self.column = column
        self.source = Arg(source, _Candidates()) if isinstance(source, str) else source.scalar_subquery()


@compiles(Arg)
def _argument(element: Arg, compiler: SQLCompiler, **_: Any) -> str:
    found: dict[str, tuple[int, Arg]] = vars(compiler).setdefault("toolq_arguments", {})
    number = found.setdefault(element.name, (len(found) + 1, element))[0]
    if compiler.dialect.name == "sqlite":
        return f"?{number}"
    return f"${number}::float8" if isinstance(element.type, Double) else f"${number}"


@compiles(Now)
def _now(element: Now, compiler: SQLCompiler, **_: Any) -> str:
    if compiler.dialect.name == "sqlite":
        return "((julianday('now') - 2440587.5) * 86400)"
    return "date_part('epoch', statement_timestamp())"


@compiles(Size)
def _size(element: Size, compiler: SQLCompiler, **options: Any) -> str:
    column = compiler.process(element.column, **options)
    return (
        f"length(CAST({column} AS BLOB))" if compiler.dialect.name == "sqlite" else f"octet_length({column})"
    )


@compiles(Among)
def _among(element: Among, compiler: SQLCompiler, **options: Any) -> str:
    column, source = (compiler.process(part, **options) for part in (element.column, element.source))
    on_sqlite = compiler.dialect.name == "sqlite"
    if isinstance(element.source, Arg):
        source = (
            f"(SELECT value FROM json_each({source}))"
            if on_sqlite
            else f"(SELECT json_array_elements_text({source}::json))"
        )
    return f"{column} IN {source}" if on_sqlite else f"{column} = ANY (ARRAY{source})"


def _encoder(type_: TypeEngine[Any]) -> Callable[[Any], str] | None:
    if isinstance(type_, _Candidates):
        # No id has a NUL in it, and PostgreSQL would refuse the whole list for one.
        return lambda strings: jsontext.dumps([each for each in strings if "\0" not in str(each)])
    return jsontext.dumps if isinstance(type_, Json) else None


@dataclass(frozen=True, slots=True)
class Compiled:
    text: str
    serial: int
    arguments: list[tuple[str, Callable[[Any], str] | None]]
    """Each argument's name, in order, and what writes it as JSON, if it is JSON."""
    columns: list[str]
    decoders: list[tuple[str, Callable[[Any], Any]]]
    into: Callable[..., Any] | None

    def parameters(self, values: Record) -> list[Any]:
        return [
            encode(values[name]) if encode and values[name] is not None else values[name]
            for name, encode in self.arguments
        ]

    def records(self, rows: Sequence[Sequence[Any]]) -> list[Any]:
        records = [dict(zip(self.columns, row, strict=True)) for row in rows]
        for name, decode in self.decoders:
            for record in records:
                if (value := record[name]) is not None:
                    record[name] = decode(value)
        return [self.into(**record) for record in records] if self.into else records


class Sql(Generic[R]):
    """A statement. Calling it with its arguments gives a `Query` to run.

    It is made of a Core statement, or of a function from a dialect's module to one: `ON CONFLICT`
    is the same in both databases, but each has its own `insert` for it.

    `into` is the type of its rows, usually a dataclass. It is called with the columns by name.
    """

    def __init__(self, statement: Any, into: Callable[..., R] | None = None) -> None:
        self._statement, self._into = statement, into
        self._compiled: dict[str, Compiled] = {}

    def __call__(self, /, **values: Any) -> "Query[R]":
        return self, values

    def compiled(self, dialect: str) -> Compiled:
        if dialect not in self._compiled:
            self._compiled[dialect] = self._compile(dialect)
        return self._compiled[dialect]

    def _compile(self, dialect: str) -> Compiled:
        module = _DIALECTS[dialect]
        statement = self._statement(module) if callable(self._statement) else self._statement
        if isinstance(statement, Insert):
            statement = statement.inline()  # or it would return its key unasked
        compiler = statement.compile(
            dialect=module.dialect(paramstyle="numeric"), compile_kwargs={"literal_binds": True}
        )
        arguments = vars(compiler).get("toolq_arguments", {})
        columns = dict(getattr(statement, "exported_columns", {}))
        decoders: list[tuple[str, Callable[[Any], Any]]] = [
            (name, jsontext.loads_stored) for name, column in columns.items() if isinstance(column.type, Json)
        ]
        if dialect == "sqlite":
            decoders += [(name, bool) for name, column in columns.items() if isinstance(column.type, Boolean)]
        return Compiled(
            text=str(compiler),
            serial=next(_serials),
            arguments=[(name, _encoder(argument.type)) for name, (_, argument) in arguments.items()],
            columns=[str(name) for name in columns],
            decoders=decoders,
            into=self._into,
        )


class RowWrite(Sql[Any]):
    """Inserts one row, or updates the one with the given `key`. Several can be sent as one statement."""

    def __init__(self, statement: Any, table: Table, key: str | None = None) -> None:
        super().__init__(statement)
        self.table, self.key = table, key


Query = tuple[Sql[R], Record]
CLOCK = Sql(select(Now().label("now")))()


def unindexed(column: ColumnElement[str]) -> ColumnElement[str]:
    """A text column that the planner cannot look up, for a query in which another index is far better.

    Plans are kept, and one that was made from a young table's statistics cannot tell.
    """
    return column.concat("")


def arguments_for(table: Table, *columns: str) -> dict[str, Arg]:
    """An argument for each of these columns, or for all, with the column's name and type."""
    return {name: Arg(name, table.c[name].type) for name in columns or table.c.keys()}


def insert_into(table: Table, *columns: str) -> Sql:
    return RowWrite(insert(table).values(arguments_for(table, *columns)), table)


def upsert(
    table: Table,
    on_conflict: Mapping[str, Any],
    values: Mapping[str, Any] | None = None,
    *,
    where: ColumnElement[bool] | None = None,
    returning: Iterable[Any] = (),
) -> Sql[Any]:
    """Insert `values`, or an argument for each column. If the key exists, set `on_conflict` instead."""

    def statement(dialect: Any) -> Any:
        new = dialect.insert(table).values(values or arguments_for(table))
        if not on_conflict:
            return new.on_conflict_do_nothing()
        new = new.on_conflict_do_update(index_elements=table.primary_key, set_=on_conflict, where=where)
        return new.returning(*returning) if returning else new

    return Sql(statement)


def update_by_id(table: Table, *columns: str) -> Sql:
    [key] = table.primary_key
    statement = update(table).where(key == Arg(key.name)).values(arguments_for(table, *columns))
    return RowWrite(statement, table, key.name)
