"""The MCP endpoint: a tenant's tools, for any MCP client.

`routes` admits a request, `server` speaks the protocol through the SDK, `listing` describes the tools, and
`calls` makes a direct call and words its answer. Only `routes` is imported before the first request.
"""

from toolq.orchestrator.api.mcp.routes import router

__all__ = ["router"]
