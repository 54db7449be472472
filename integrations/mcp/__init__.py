"""The tools of MCP servers, for Workers."""
