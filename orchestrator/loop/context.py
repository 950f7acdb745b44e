"""What a step offers and sends to the model."""

import time
from datetime import UTC, datetime
from typing import Any

from toolq.core.agent import as_tool
from toolq.core.definition import Policy, ToolDefinition
from toolq.core.spec import JobSpec
from toolq.orchestrator.loop import read_result
from toolq.orchestrator.loop.choice import choice_for, is_forced
from toolq.orchestrator.loop.decision import Offer
from toolq.orchestrator.providers.tool_schemas import offered_schema
from toolq.orchestrator.providers.types import ModelRequest
from toolq.store.engine.rows import Job
from toolq.store.fleet.registry import Fleet

# A client with a loop of its own decides how often to repeat a call.
_CLIENT_POLICIES = {has_loop: Policy(repeatable=has_loop) for has_loop in (False, True)}


def offer_for(spec: JobSpec, fleet: Fleet) -> Offer:
    """The names were fixed at submission. The definitions are today's, so a deploy reaches open jobs."""
    if spec.tool_choice == "none":
        return Offer({}, {})
    policy = _CLIENT_POLICIES[spec.client_has_loop]
    return Offer(
        {tool.name: tool for tool in _served(spec, fleet)},
        {
            function["name"]: ToolDefinition(function["name"], "", function.get("parameters") or {}, policy)
            for function in _clients(spec)
        },
        {tool.name: tool for tool in _agents(spec, fleet)},
    )


def request_for(job: Job, spec: JobSpec, fleet: Fleet) -> ModelRequest:
    """Build the request without its history, which `Fitting` adds."""
    tools = [_function(tool, job) for tool in _served(spec, fleet) + _agents(spec, fleet)] + _clients(spec)
    choice = choice_for(job, spec)
    return ModelRequest(
        model=job.model,
        history=(),
        instructions=spec.instructions,
        tools=tools,
        tool_choice=choice,
        parallel_tool_calls=spec.parallel_tool_calls,
        output_schema=spec.output_schema,
        repairing=job.repairs > 0 and not is_forced(choice),
        params=spec.model_params,
        stream=spec.stream,
    )


def _served(spec: JobSpec, fleet: Fleet) -> list[ToolDefinition]:
    """A worker's tool replaces the built-in tool of the same name."""
    return [
        fleet.tools[name].definition if name in fleet.tools else read_result.TOOL
        for name in spec.tools
        if (name in fleet.tools or name == read_result.TOOL.name) and spec.allows(name)
    ]


def _agents(spec: JobSpec, fleet: Fleet) -> list[ToolDefinition]:
    return [
        as_tool(name, spec.team[name])
        for name in spec.sub_agents
        if spec.allows(name) and fleet.permits(name)
    ]


def _clients(spec: JobSpec) -> list[dict[str, Any]]:
    return [function for function in spec.client_tools if spec.allows(function["name"])]


def _function(tool: ToolDefinition, job: Job) -> dict[str, Any]:
    description = tool.description
    if tool.policy.run_at:
        # The time of day is left out, because it would change the start of the prompt at every step.
        today = datetime.fromtimestamp(job.claimed_at or time.time(), UTC)
        description = f"{description}\n\nToday is {today:%A, %Y-%m-%d} (UTC).".lstrip()
    return {"name": tool.name, "description": description, "parameters": offered_schema(tool)}
