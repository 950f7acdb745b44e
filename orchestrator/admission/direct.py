"""Checking and planning a direct call, which is a job of one call and no model."""

import time
from dataclasses import replace
from typing import Any

from toolq.core.definition import ToolDefinition
from toolq.core.errors import Refused
from toolq.core.message import Message
from toolq.core.plan import PlannedCall
from toolq.core.route import Route
from toolq.core.spec import JobSpec, Setup
from toolq.core.times import due_time
from toolq.orchestrator.admission.draft import JobDraft
from toolq.orchestrator.admission.limits import check_reread_fields
from toolq.orchestrator.admission.specs import unknown_tool
from toolq.schemas import schema_for
from toolq.settings import Settings
from toolq.store.calls import effects
from toolq.store.engine.rows import new_id
from toolq.store.fleet.registry import Fleet


def plan_call(
    draft: JobDraft, tenant: str, fleet: Fleet, settings: Settings
) -> tuple[JobDraft, Setup, PlannedCall]:
    """Return the draft with the input that stands for its call, what its job runs with, and the call."""
    assert draft.call
    name, arguments = draft.call.name, draft.call.arguments
    check_reread_fields({"arguments": arguments, "metadata": draft.metadata}, settings)
    if fleet.names_agent(name):
        message = f"name: {name!r} is an agent, which needs a model. Submit a job with it as the `agent`."
        raise Refused(422, "unknown_tool", message)
    if name not in fleet.tools:
        raise unknown_tool("name", name, fleet.tools)
    tool = fleet.tools[name].definition
    if problems := schema_for(tool.parameters).problems(arguments):
        raise Refused(422, "invalid_arguments", " ".join(["arguments:", *problems]))
    require_valid_time(tool, arguments)
    # The job's own clock only ends a call that no worker gets to, so the tool's attempts come on top.
    timeout = JobSpec().timeout + tool.policy.timeout * (tool.policy.retries + 1)
    call = PlannedCall(
        model_call_id=new_id("call"),
        name=name,
        arguments=arguments,
        **tool.signatures(arguments),
        route=Route.WORKER,
        options=tool.policy.to_stored(),
        effects=effects.keys_of(tenant, tool, arguments),
    )
    draft = replace(draft, messages=[Message.prompt(f"Call {name}.")])
    return draft, Setup(JobSpec(tools=[name], timeout=timeout)), call


def require_valid_time(tool: ToolDefinition, arguments: dict[str, Any]) -> None:
    try:
        due_time(tool.policy.run_at, arguments, time.time())
    except ValueError as error:
        raise Refused(422, "invalid_arguments", f"arguments: {error}") from None
