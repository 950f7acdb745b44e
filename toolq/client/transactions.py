"""Submitting a job in the application's own transaction, as one insert into `toolq_submissions`.

Connections are told apart by what they offer, so that the client imports no database library.
"""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from toolq.client.connection import as_json, trace_headers
from toolq.core import jsontext
from toolq.core.ids import new_id
from toolq.models import Job, Usage

_HAS_TABLE = {
    "postgresql": "SELECT 1 WHERE to_regclass('toolq_submissions') IS NOT NULL",
    "sqlite": "SELECT 1 FROM sqlite_master WHERE name = 'toolq_submissions'",
}
_INSERT = (
    'INSERT INTO toolq_submissions (id, key_digest, conversation_id, "user", idempotency_key, traceparent, '
    "body, due_at) VALUES ({}, 0)"
)
_DJANGO = "toolq.django.transactions"  # which only the installed app imports
_PLACEHOLDERS = {"qmark": "?", "numeric_dollar": "${}"}


@dataclass(frozen=True, slots=True)
class Submission:
    """A job that has its id before any orchestrator has seen it."""

    body: dict[str, Any]
    key_digest: str | None
    """None for an OIDC token, which only a request can present."""
    idempotency_key: str | None
    id: str = field(default_factory=lambda: new_id("job"))
    new_conversation_id: str = field(default_factory=lambda: new_id("conv"))

    @property
    def conversation_id(self) -> str:
        return str(self.body.get("conversation_id", self.new_conversation_id))

    @property
    def user(self) -> str | None:
        return str(self.body["user"]) if "user" in self.body else None

    def as_job(self) -> Job:
        """All that is known of the job so far."""
        return Job(
            id=self.id,
            conversation_id=self.conversation_id,
            status="queued",
            model="",
            preview="",
            output=None,
            steps=0,
            usage=Usage(input_tokens=0, output_tokens=0, total_tokens=0, cost=0),
            user=self.user,
            created_at=datetime.now(UTC),
        )

    def insert(self, paramstyle: str) -> tuple[str, tuple[str | None, ...]]:
        texts = self.conversation_id, self.user, self.idempotency_key, trace_headers().get("traceparent")
        as_stored = (None if text is None else jsontext.dumps(text) for text in texts)
        values = (self.id, self.key_digest, *as_stored, as_json(self.body))
        marks = (_PLACEHOLDERS.get(paramstyle, "%s").format(number + 1) for number in range(len(values)))
        return _INSERT.format(", ".join(marks)), values


async def write(within: Any, submission: Submission, blocking: bool) -> None:
    """Insert the submission, or raise and leave the transaction as it was."""
    if blocking and inspect.iscoroutinefunction(getattr(within, "commit", None)):
        raise TypeError("`within` is an async session or connection, so use AsyncClient.")
    if submission.key_digest is None:
        raise ValueError("`within` needs an API key, and this client has an OIDC token.")
    if hasattr(within, "get_bind"):  # a SQLAlchemy session
        within = await _result(within.connection())
    if hasattr(within, "exec_driver_sql"):
        execute, database, paramstyle = within.exec_driver_sql, within.dialect.name, within.dialect.paramstyle
    elif hasattr(within, "pgconn"):
        execute, database, paramstyle = within.execute, "postgresql", "format"
    else:
        kind = type(within).__name__
        raise TypeError(f"`within` takes a SQLAlchemy session or connection, or psycopg's, and not {kind}.")
    # On PostgreSQL, an insert into a missing table would abort the caller's transaction.
    if database not in _HAS_TABLE or not await _result(
        (await _result(execute(_HAS_TABLE[database]))).fetchone()
    ):
        raise ValueError(
            "`within` is on a database that does not have toolq's tables. Point TOOLQ_DATABASE_URL at that "
            "database and run `toolq migrate`, or submit after your commit, with no `within`."
        )
    await _result(execute(*submission.insert(paramstyle)))


async def join_django(submission: Submission, send: Callable[[], object], blocking: bool) -> bool:
    """Tie the submission to Django's atomic blocks, and return whether there are any."""

    def join(connections: list[Any]) -> bool:
        for connection in connections:
            if submission.key_digest and connection.vendor in _HAS_TABLE:
                with connection.cursor() as cursor:
                    cursor.execute(_HAS_TABLE[connection.vendor])
                    if cursor.fetchone():
                        cursor.execute(*submission.insert("format"))
                        return True
        commits = iter(range(len(connections), 0, -1))
        for connection in connections:
            connection.on_commit(lambda: next(commits) == 1 and send())  # after the last of them
        return bool(connections)

    return await _with_atomic_connections(join, blocking)


async def refuse_in_atomic_block(method: str, blocking: bool) -> None:
    if await _with_atomic_connections(bool, blocking):
        raise RuntimeError(
            f"`{method}` cannot be used in an atomic block, because its work would stay done after a "
            f"rollback. Use `submit`, which commits with the block, or move `{method}` out of it. Under "
            "ATOMIC_REQUESTS, put @transaction.non_atomic_requests on the view."
        )


def has_django() -> bool:
    return _DJANGO in sys.modules


async def _with_atomic_connections(action: Callable[[list[Any]], bool], blocking: bool) -> bool:
    if not (django := sys.modules.get(_DJANGO)):
        return False
    return bool(django.with_atomic(action) if blocking else await django.with_atomic_async(action))


async def _result(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
