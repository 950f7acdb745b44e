"""The tools that the MCP conformance scenarios ask for by name."""

import time

from toolq import ToolContext, ToolError, tool

ADDRESS = {"$anchor": "addressDef", "type": "object", "properties": {"city": {"type": "string"}}}
CONTACT = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": ADDRESS},
    "properties": {
        "address": {"$ref": "#/$defs/address"},
        "contactMethod": {"enum": ["phone", "email"]},
        "phone": {"type": "string"},
        "email": {"type": "string"},
    },
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}
ROUTED = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}


@tool(name="test_simple_text")
def say() -> str:
    """Give some text."""
    return "Hello."


@tool(name="test_error_handling")
def fail() -> str:
    """Always fail."""
    raise ToolError("It never works.")


@tool(name="test_tool_with_progress")
def advance(ctx: ToolContext) -> str:
    """Report three times, slowly, since toolq passes on only the latest of quick reports."""
    for fraction in (0, 0.5, 1):
        ctx.progress("working", fraction)
        time.sleep(3)
    return "Done."


def give_back(**arguments: object) -> object:
    """Give the arguments back."""
    return arguments


tool(give_back, name="json_schema_2020_12_tool", parameters=CONTACT)
tool(give_back, name="test_custom_headers", parameters=ROUTED)
