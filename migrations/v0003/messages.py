"""Gives each message its role, origin and tool, and each thing that entered a conversation a row."""

import json
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

from toolq.migrations.v0003 import changes
from toolq.migrations.v0003.changes import KEY, run

_PAGE_MESSAGES = 2000

# Schema 0002 stored each message with its role first.
_ROLE = """CASE substr(m.message, 10, 4) WHEN 'user' THEN 'user' WHEN 'assi' THEN 'assistant'
    WHEN 'tool' THEN 'tool' WHEN 'syst' THEN 'system' ELSE 'developer' END"""
_IN_BATCH = "conversation_key > :after AND conversation_key <= :last"
_COLUMNS = """job_id, conversation_key, kind, size, joined, position, message_count, prompt_start, prompt_end,
    idempotency_key, request_hash, created_at"""
_KIND = "CASE WHEN j.follows IS NULL THEN 'job' ELSE 'follow_up' END"

# A job's input ends at its first reply, or where a steering input joined before that. A client may have
# sent assistant messages too, so the replies are counted back from the end.
_FILL_INPUTS = f"""
WITH own AS (
    SELECT m.job_id, m.position, {_ROLE} AS role, j.turn_start,
        j.steps + CASE WHEN j.driver IS NULL THEN 0 ELSE 1 END AS replies,
        sum(CASE WHEN substr(m.message, 10, 4) = 'assi' THEN 1 ELSE 0 END)
            OVER (PARTITION BY m.job_id ORDER BY m.position DESC) AS from_end
    FROM toolq_messages m JOIN toolq_jobs j ON j.id = m.job_id AND j.conversation_key = m.conversation_key
    WHERE m.conversation_key > :after AND m.conversation_key <= :last
        AND j.conversation_key > :after AND j.conversation_key <= :last
), spans AS (
    SELECT job_id, min(position) AS first_position,
        coalesce(
            min(CASE WHEN role = 'user' AND position > turn_start THEN position
                WHEN role = 'assistant' AND from_end <= replies THEN position END),
            max(position) + 1
        ) AS end_position,
        max(CASE WHEN position <= turn_start AND role <> 'user' THEN position + 1 END) AS prompt_position
    FROM own GROUP BY job_id
), listed AS (
    SELECT j.id AS job_id, j.conversation_key, {_KIND} AS kind, 0 AS size, true AS joined,
        coalesce(first_position, 0) AS position, coalesce(end_position - first_position, 0) AS message_count,
        coalesce(prompt_position - first_position, 0) AS prompt_start,
        coalesce(j.turn_start + 1 - first_position, 0) AS prompt_end,
        j.idempotency_key, j.request_hash, j.created_at, j.turn, 0 AS event
    FROM toolq_jobs j LEFT JOIN spans ON spans.job_id = j.id WHERE {_IN_BATCH} AND j.input IS NULL
    UNION ALL
    SELECT {_COLUMNS}, turn, event FROM toolq_migrating_inputs WHERE {_IN_BATCH}
)
INSERT INTO toolq_inputs (number, {_COLUMNS})
SELECT row_number() OVER (PARTITION BY conversation_key ORDER BY created_at, turn, event), {_COLUMNS}
FROM listed
"""

# A message whose job has been pruned goes by its role.
_FILL_MESSAGES = f"""
UPDATE toolq_messages AS m SET role = {_ROLE}, origin = coalesce(
    (
        SELECT CASE WHEN i.kind = 'steer' THEN 'user'
            WHEN j.follows IS NOT NULL OR j.driver IS NOT NULL THEN 'toolq'
            WHEN j.parent_call_id IS NOT NULL THEN 'model' ELSE 'user' END
        FROM toolq_inputs i JOIN toolq_jobs j ON j.id = i.job_id
        WHERE i.job_id = m.job_id AND i.joined
            AND m.position >= i.position AND m.position < i.position + i.message_count
        LIMIT 1
    ),
    CASE substr(m.message, 10, 4) WHEN 'assi' THEN 'model' WHEN 'tool' THEN 'tool'
        ELSE coalesce((SELECT 'toolq' FROM toolq_jobs j WHERE j.id = m.job_id), 'user') END
) WHERE {_IN_BATCH}
"""
_COUNT_INPUTS = """
UPDATE toolq_conversations AS c
SET input_count = (SELECT count(*) FROM toolq_inputs i WHERE i.conversation_key = c.key)
WHERE key > :after AND key <= :last
"""


def _input_columns() -> list[sa.Column[Any]]:
    counts = ("size", "position", "message_count", "prompt_start", "prompt_end")
    return [
        *(sa.Column(name, KEY, nullable=False) for name in ("job_id", "conversation_key", "kind")),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in counts),
        sa.Column("joined", sa.Boolean(), nullable=False),
        sa.Column("idempotency_key", KEY),
        sa.Column("request_hash", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
    ]


def expand() -> None:
    changes.add_columns(
        "toolq_messages",
        sa.Column("role", KEY, nullable=False, server_default=""),
        sa.Column("origin", KEY, nullable=False, server_default=""),
        sa.Column("tool_name", sa.Text()),
    )
    counts = (
        sa.Column(name, sa.Integer(), nullable=False, server_default="0")
        for name in ("input_count", "notices")
    )
    changes.add_columns("toolq_conversations", *counts)
    number = sa.Column("number", sa.Integer(), nullable=False)
    changes.create_table(
        "toolq_inputs", *_input_columns(), number, sa.PrimaryKeyConstraint("job_id", "number")
    )
    changes.create_index("toolq_inputs_by_conversation", "toolq_inputs", "conversation_key", "number")
    order = (sa.Column(name, sa.Integer()) for name in ("turn", "event"))
    changes.create_table("toolq_migrating_inputs", *_input_columns(), *order)
    changes.create_index(
        "toolq_migrating_inputs_by_conversation", "toolq_migrating_inputs", "conversation_key"
    )
    run("DELETE FROM toolq_messages WHERE conversation_key > 'job_' AND conversation_key < 'joc'")

    for job in _jobs("j.input IS NOT NULL"):
        _move_queued_input(job)
    for job in _jobs("j.id IN (SELECT job_id FROM toolq_inbox)"):
        _move_inbox(job)
    for batch in changes.batches("toolq_conversations", "key"):
        run(_FILL_INPUTS, **batch)
        run(_COUNT_INPUTS, **batch)
    changes.analyze("toolq_inputs")
    for batch in changes.batches("toolq_conversations", "key"):
        run(_FILL_MESSAGES, **batch)
    _name_results()
    has_key = "idempotency_key IS NOT NULL"
    changes.create_index(
        "toolq_inputs_idempotent", "toolq_inputs", "idempotency_key", where=has_key, unique=True
    )


def contract() -> None:
    own_input = "FROM toolq_inputs i WHERE i.job_id = j.id"
    run(
        f"""UPDATE toolq_jobs AS j SET unread = (SELECT i.message_count {own_input}),
            turn_start = (SELECT CASE WHEN i.prompt_end > 0 THEN i.prompt_end - 1 ELSE 0 END {own_input})
        WHERE input IS NOT NULL"""
    )
    op.drop_table("toolq_migrating_inputs")
    op.drop_table("toolq_inbox")
    op.drop_index("toolq_jobs_idempotent")
    changes.drop_columns("toolq_jobs", "input", "idempotency_key", "request_hash")
    op.drop_index("toolq_messages_instructing")
    instructs = "role IN ('system', 'developer')"
    changes.create_index(
        "toolq_messages_instructing", "toolq_messages", "conversation_key", "position", where=instructs
    )


def _jobs(condition: str) -> Iterator[sa.Row[Any]]:
    """One at a time, since an input can be large."""
    for job_id in run(f"SELECT id FROM toolq_jobs j WHERE {condition}").scalars().all():
        yield run(
            f"""SELECT id, conversation_key, turn, input, idempotency_key, request_hash, created_at,
                {_KIND} AS kind FROM toolq_jobs j WHERE id = :id""",
            id=job_id,
        ).one()
    changes.commit()


def _move_queued_input(job: sa.Row[Any]) -> None:
    bodies = json.loads(job.input)
    size = _file_under(job.id, 0, bodies, "toolq" if job.kind == "follow_up" else "user")
    _stage(job, job, [body["role"] for body in bodies], kind=job.kind, size=size, created_at=job.created_at)


def _move_inbox(job: sa.Row[Any]) -> None:
    """The job's events say when each steering input came, and where it joined the history."""
    arrived: dict[int, float] = {}
    joined_at: dict[int, int] = {}
    for row in run(
        'SELECT "last", at, items FROM toolq_events WHERE job_id = :id ORDER BY "last"', id=job.id
    ):
        items = json.loads(row.items)
        for number, item in enumerate(items, start=row.last - len(items) + 1):
            if item["event"] == "input.steered":
                arrived[number] = row.at
            elif item["event"] == "input.joined":
                joined_at = dict.fromkeys(arrived, item["input_position"]) | joined_at
    for event, at in arrived.items():
        rows = run(
            "SELECT * FROM toolq_inbox WHERE job_id = :id AND event = :event ORDER BY position",
            id=job.id,
            event=event,
        ).all()
        if not rows:
            continue
        position, size = joined_at.get(event, 0) + rows[0].position, 0
        if event in joined_at:
            roles = (
                run(
                    f"""SELECT {_ROLE} FROM toolq_messages m
                WHERE conversation_key = :key AND position >= :start AND position < :end ORDER BY position""",
                    key=job.conversation_key,
                    start=position,
                    end=position + len(rows),
                )
                .scalars()
                .all()
            )
        else:
            bodies = [json.loads(row.message) for row in rows]
            roles, size = [body["role"] for body in bodies], _file_under(job.id, position, bodies, "user")
        place = {"joined": event in joined_at, "position": position, "event": event}
        _stage(job, rows[0], list(roles), kind="steer", size=size, created_at=at, **place)


def _file_under(job_id: str, start: int, bodies: list[dict[str, Any]], origin: str) -> int:
    """Store the messages of an input that still waits, and return their size."""
    size = 0
    for position, body in enumerate(bodies, start):
        message = json.dumps(body, separators=(",", ":"))
        size += len(message)
        run(
            """INSERT INTO toolq_messages (conversation_key, position, job_id, message, role, origin)
            VALUES (:id, :position, :id, :message, :role, :origin)""",
            id=job_id,
            position=position,
            message=message,
            role=body["role"],
            origin=origin,
        )
    return size


def _stage(job: sa.Row[Any], keyed: sa.Row[Any], roles: list[str], **values: Any) -> None:
    end = max((index + 1 for index, role in enumerate(roles) if role == "user"), default=0)
    start = max((index + 1 for index, role in enumerate(roles[:end]) if role != "user"), default=0)
    values = {
        "job_id": job.id,
        "conversation_key": job.conversation_key,
        "turn": job.turn,
        "event": 0,
        "joined": False,
        "position": 0,
        "message_count": len(roles),
        "prompt_start": start,
        "prompt_end": end,
        "idempotency_key": keyed.idempotency_key,
        "request_hash": keyed.request_hash,
    } | values
    run(f"INSERT INTO toolq_migrating_inputs ({', '.join(values)}) VALUES (:{', :'.join(values)})", **values)


def _name_results() -> None:
    """A result takes its name from the call that it answers, in the assistant's message before it."""
    key, position = "", 0
    names: dict[str, str] = {}
    while page := run(
        f"""SELECT conversation_key, position, role, message FROM toolq_messages
        WHERE (conversation_key, position) > (:key, :position) AND role IN ('assistant', 'tool')
        ORDER BY conversation_key, position LIMIT {_PAGE_MESSAGES}""",
        key=key,
        position=position,
    ).all():
        named = []
        for row in page:
            key, position, body = row.conversation_key, row.position, json.loads(row.message)
            if row.role == "assistant":
                names = {call["id"]: call["function"]["name"] for call in body.get("tool_calls") or ()}
            else:
                named.append(
                    {
                        "key": key,
                        "position": position,
                        "name": json.dumps(names.get(body["tool_call_id"], "unnamed")),
                    }
                )
        if named:
            update = """UPDATE toolq_messages SET tool_name = :name
                WHERE conversation_key = :key AND position = :position"""
            op.get_bind().execute(sa.text(update), named)
        changes.commit()
