"""The MCP server, and the OAuth that guards it."""
