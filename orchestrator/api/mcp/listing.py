"""The tools as an MCP client sees them."""

from typing import Any

from mcp import types

from toolq.core import jsontext
from toolq.core.definition import Policy, ToolDefinition
from toolq.orchestrator.api.service import Service

GET_CALL = types.Tool(
    name="toolq_get_call",
    description="Give the status of a call that was pending, and its outcome once it has one.",
    input_schema={
        "type": "object",
        "properties": {
            "call_id": {
                "type": "string",
                "pattern": "^call_[0-9a-f]{1,40}$",
                "description": "As the pending answer gave it.",
            }
        },
        "required": ["call_id"],
        "additionalProperties": False,
    },
    annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
)


def list_tools(service: Service, tenant: str) -> types.ListToolsResult:
    service.runtime.catalog.refresh()  # a client keeps the list, so it must not lack a tool just deployed
    tools = [tool for name, tool in sorted(service.tools(tenant).items()) if name != GET_CALL.name]
    return types.ListToolsResult(tools=[*map(_described, tools), GET_CALL])


def _described(tool: ToolDefinition) -> types.Tool:
    schema: dict[str, Any] = tool.parameters | {"type": "object"}
    if properties := schema.get("properties"):
        # The older revisions take only objects here, and their clients would refuse the whole list.
        schema["properties"] = {
            name: {} if each is True else {"not": {}} if each is False else each
            for name, each in properties.items()
        }
    return types.Tool(
        name=tool.name,
        description=jsontext.well_formed(tool.description),
        input_schema=schema,
        annotations=_hints(tool.policy),
    )


def _hints(policy: Policy) -> types.ToolAnnotations | None:
    """A tool whose options say nothing of its effects gets no annotations."""
    if policy.read_only and not policy.at_most_once:
        return types.ToolAnnotations(read_only_hint=True)
    if not (policy.at_most_once or policy.approval or policy.once_per is not None):
        return None
    held_for_good = policy.once_per is not None and policy.once_ttl is None
    return types.ToolAnnotations(read_only_hint=False, destructive_hint=True, idempotent_hint=held_for_good)
