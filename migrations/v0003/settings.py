"""Stores each sub-agent's version once, and folds the columns that no query needs into a job's JSON."""

import hashlib
import json
from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

from toolq.migrations.v0003 import changes
from toolq.migrations.v0003.changes import KEY, run

_WEEK = 7 * 24 * 3600
_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("instructions", "tool_choice", "parallel_tool_calls", "output_schema", "detach_after")),
    **dict.fromkeys(("max_total_tokens", "max_cost", "max_context_tokens")),
    "model_params": {},
    "max_steps": 25,
    "max_tool_calls": 200,
    "max_repeats": 3,
    "timeout": 3600,
    "action_timeout": _WEEK,
}
# A follow-up has what its job left of these, which is no change of its own.
_SPENT = {"max_steps", "max_tool_calls", "max_total_tokens", "max_cost", "tool_choice"}
_JOBS = """
    SELECT id, settings, model, action_timeout, agent, parent_call_id, follows, traceparent, webhooks
    FROM toolq_jobs WHERE id > :after AND id <= :last AND submitted_with IS NULL AND (
        agent IS NOT NULL OR traceparent IS NOT NULL OR webhooks OR settings LIKE '%"team":%'
    )"""
_UPDATE = sa.text(
    "UPDATE toolq_jobs SET settings = :settings, submitted_with = :submitted_with WHERE id = :id"
)
_ADD_VERSION = sa.text("INSERT INTO toolq_agent_versions VALUES (:id, :content) ON CONFLICT DO NOTHING")

_dumps = json.JSONEncoder(separators=(",", ":")).encode


def expand() -> None:
    # Jobs that an interrupted run has changed point to its rows, so this table is never made anew.
    op.create_table(
        "toolq_agent_versions",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("content", sa.Text(), nullable=False),
        if_not_exists=True,
    )
    changes.create_table(
        "toolq_catalog", sa.Column("id", KEY, primary_key=True), sa.Column("stamp", KEY, nullable=False)
    )
    changes.add_columns("toolq_jobs", sa.Column("submitted_with", sa.Text()))
    published = defaultdict(list)
    for agent in run("SELECT name, definition FROM toolq_agents"):
        published[agent.name].append(json.loads(agent.definition)["settings"])
    for bounds in changes.batches("toolq_jobs", rows=1000):
        versions: dict[str, str] = {}
        jobs = [_converted(job, published[job.agent], versions) for job in run(_JOBS, **bounds)]
        if versions:
            op.get_bind().execute(_ADD_VERSION, [{"id": k, "content": v} for k, v in versions.items()])
        if jobs:
            op.get_bind().execute(_UPDATE, jobs)


def contract() -> None:
    changes.drop_columns("toolq_jobs", "traceparent", "webhooks")


def _converted(job: Any, definitions: list[dict[str, Any]], versions: dict[str, str]) -> dict[str, str]:
    spec = json.loads(job.settings)
    if "team" in spec:
        spec["team"] = {name: _version_id(member, versions) for name, member in spec["team"].items()}
    overrides: set[str] = set()
    if job.agent and not job.parent_call_id:
        # The job kept no copy of its agent, so it is compared with the closest version that is still known.
        whole = spec | {"model": job.model, "action_timeout": job.action_timeout}
        overrides = min((_changed(whole, each) for each in definitions or [{}]), key=len)
        overrides -= _SPENT if job.follows else set()
    noted = {"traceparent": job.traceparent, "webhooks": bool(job.webhooks), "overrides": sorted(overrides)}
    submitted_with = {name: value for name, value in noted.items() if value}
    return {"id": job.id, "settings": _dumps(spec), "submitted_with": _dumps(submitted_with)}


def _version_id(member: dict[str, Any], versions: dict[str, str]) -> str:
    spec = member["spec"] | {"model": member["model"], "action_timeout": member["action_timeout"]}
    content = _dumps({"description": member["description"], "version": member["version"], "spec": spec})
    key = hashlib.sha256(content.encode()).hexdigest()[:32]
    versions[key] = content
    return key


def _changed(spec: dict[str, Any], agent: dict[str, Any]) -> set[str]:
    names = {name for name, usual in _DEFAULTS.items() if spec.get(name, usual) != agent.get(name, usual)}
    if spec.get("compact") and agent.get("compact") is False:
        names.add("compact")
    if agent.get("model", spec["model"]) != spec["model"]:
        names.add("model")
    offered = {*spec.get("tools", ()), *spec.get("sub_agents", ())}
    offered |= {function["name"] for function in spec.get("client_tools", ())}
    listed = {t if isinstance(t, str) else t.get("function", t)["name"] for t in agent.get("tools", ())}
    # A job with fewer tools may only be one of a restricted tenant.
    return names if offered <= listed else names | {"tools"}
