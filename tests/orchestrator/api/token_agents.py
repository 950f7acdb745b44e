"""Everything that says `classified` must stay behind a browser token."""

from toolq import Agent, ToolContext, ToolError, tool


@tool
def look_up(query: str, ctx: ToolContext) -> str:
    """Look something up."""
    ctx.progress("Halfway")
    if query.endswith("!"):
        raise ToolError("classified failure")
    return "classified result"


@tool(approval=True)
def pay(reason: str) -> str:
    """Pay."""
    return "classified receipt"


@tool
def unlisted() -> str:
    """Belongs to no tenant that has patterns."""
    return "ran"


clerk = Agent("clerk", instructions="classified", tools=[look_up, unlisted])
support = Agent("support", instructions="classified rules", tools=[look_up, pay, unlisted, clerk])
patient = Agent("patient", tools=[pay], detach_after=5)
strict = Agent("strict", tools=[], output_schema={"type": "object", "required": ["classified"]})
