"""`spola mcp`"""

from spola.cli.options import AsMember, ConfigFile, WorkspaceName, opened, operator


def mcp(member: AsMember = None, config: ConfigFile = None, workspace: WorkspaceName = None) -> None:
    """Serve the memory over MCP on standard input and output."""
    with opened(config, workspace) as (loaded, database, name):
        from config import logs
        from memory.search import Search
        from spola.control import mcp_access
        from spola.web.front import Front
        from spola.web.mcp import stdio
        from store.access import members

        logs.configure(loaded.redactor)
        credential = mcp_access.of_operator(name, operator())
        if member is not None:
            with database.tx(name) as tx:
                credential = mcp_access.of_member(name, members.get(tx, member).id)
        stdio.serve(Front(loaded, database, {}, Search(loaded, database), lambda _role: None), credential)
