"""The tools that MCP clients call. A class's docstring is its description, and its fields are its arguments."""
