"""Where tools come from: Python functions and MCP servers."""
