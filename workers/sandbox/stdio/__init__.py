"""A stdio MCP server in a sandbox of its own."""
