"""Gives each request to a model a row, made from the events that told of it, and a job's usage one column."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sa

from toolq.migrations.v0003 import changes

_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cached_tokens",
    "reasoning_tokens",
    "priced_tokens",
    "nanodollars",
)
_REPLACED = (*_COUNTS, "paid_models", "extra_payments", "tried_models", "model_error", "claim_failures")
_FILLED = (
    *("job_id", "claim", "summary", "number", "model", "started_at", "finished_at"),
    *("position", "usage_counts", "error", "retry_at"),
)
_EVENTS = """
    SELECT job_id, at, items, model FROM toolq_events JOIN toolq_jobs ON id = job_id
    WHERE job_id > :after AND job_id <= :last AND id > :after AND id <= :last AND items LIKE '%"started_at"%'
    ORDER BY job_id, last
"""
_CANCELLED = {"code": "cancelled", "message": "The job was cancelled."}
_encode = json.JSONEncoder(separators=(",", ":")).encode


def expand() -> None:
    changes.create_table(
        "toolq_steps",
        sa.Column("job_id", changes.KEY, primary_key=True),
        sa.Column("claim", sa.Integer(), primary_key=True),
        sa.Column("summary", sa.Integer(), primary_key=True),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("model", sa.Text()),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("finished_at", sa.Double(), nullable=False),
        sa.Column("position", sa.Integer()),
        sa.Column("usage_counts", sa.Text()),
        sa.Column("error", sa.Text()),
        sa.Column("retry_at", sa.Double()),
        sa.Column("may_recover", sa.Boolean()),
    )
    changes.add_columns(
        "toolq_jobs", sa.Column("usage_counts", sa.Text(), nullable=False, server_default="[]")
    )
    as_list = "'[' || " + " || ',' || ".join(_COUNTS) + " || ']'"
    for bounds in changes.batches("toolq_jobs"):
        changes.insert_rows("toolq_steps", _FILLED, list(_requests(changes.run(_EVENTS, **bounds))))
        changes.run(
            f"UPDATE toolq_jobs SET usage_counts = {as_list} "
            f"WHERE id > :after AND id <= :last AND usage_counts <> {as_list}",
            **bounds,
        )
    changes.analyze("toolq_steps")


def contract() -> None:
    changes.drop_columns("toolq_jobs", *_REPLACED)
    changes.run("DROP INDEX toolq_jobs_ready")
    by_tenant = sa.text("(tenant || '')"), "id", "ready_at"
    changes.create_index("toolq_jobs_ready", "toolq_jobs", *by_tenant, where="ready_at IS NOT NULL")


def _requests(events: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
    claims: dict[str, int] = {}
    outcome: tuple[Any, ...]
    for job_id, at, items, jobs_model in events:
        for item in json.loads(items):
            if item.get("started_at") is None:
                continue
            # The event of a job's end names no claim.
            claims[job_id] = claim = item.get("claim") or claims.get(job_id, 0) + 1
            model = _encode(item["model"]) if item.get("model") else None
            if item["event"] == "step.completed":
                model = model or jobs_model
                outcome = item["position"], _encode(item["usage"] + item.get("more_usage", [])), None, None
            else:
                outcome = None, None, _encode(item["error"] or _CANCELLED), item.get("retry_at")
            yield job_id, claim, 0, item["step"], model, item["started_at"], at, *outcome
