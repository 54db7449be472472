"""An MCP server whose tools Workers may use."""

from config.section import Section


class McpServer(Section):
    pass
