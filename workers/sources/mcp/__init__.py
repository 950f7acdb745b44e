"""Serves the tools of MCP servers. The SDK is slow to import, so this is imported only for an MCP file."""
