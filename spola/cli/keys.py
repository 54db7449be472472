"""`spola keys …`"""

from enum import StrEnum
from typing import Annotated

import typer

from config.errors import SpolaError
from spola.cli import output, shapes
from spola.cli.options import AsJson, ConfigFile, WorkspaceName, lists_by_default, operator, transaction

app = typer.Typer(help="Manage the keys of the hooks, MCP and A2A.", rich_markup_mode=None)


class Scope(StrEnum):
    hooks = "hooks"
    mcp = "mcp"
    a2a = "a2a"


@app.command()
def create(
    scope: Annotated[list[Scope], typer.Option(help="What it opens. Repeatable.", case_sensitive=False)],
    name: Annotated[str, typer.Option(help="Who uses it. Its Triggers carry this as their author.")] = "",
    member: Annotated[str | None, typer.Option(help="Whose role and audiences it has.", show_default=False)] = None,
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """Make a key, and show it once."""
    with transaction(config, workspace) as tx:
        from store import audit, keys, members

        key, secret = keys.create(
            tx, name, [item.value for item in scope], None if member is None else members.get(tx, member).id
        )
        audit.record(tx, operator(), "key.create", key.id, scopes=key.scopes)
    if json:
        output.as_json(shapes.key(key) | {"key": secret})
    else:
        output.fields({"id": key.id, "scopes": ", ".join(key.scopes), "key": secret})
        output.say("Keep it now: it is not stored, and cannot be shown again.")


@app.command("list")
def list_keys(config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """List keys, without their secrets."""
    with transaction(config, workspace) as tx:
        from store import keys

        found = [shapes.key(key) for key in keys.every(tx)]
    if json:
        output.as_json(found)
    else:
        rows = (key | {"scopes": ", ".join(key["scopes"])} for key in found)
        output.table(rows, ("id", "name", "scopes", "state"), "No keys yet.")


@app.command()
def revoke(
    key_id: Annotated[str, typer.Argument(metavar="ID", help="A key's id.")],
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """End a key, at once."""
    with transaction(config, workspace) as tx:
        from store import audit, keys

        if key := keys.revoke(tx, key_id):
            audit.record(tx, operator(), "key.revoke", key.id)
    if key is None:
        raise SpolaError("there is no key with that id; `spola keys list` shows them")
    if json:
        output.as_json(shapes.key(key))
    else:
        output.say(f"{key.id} is revoked.")


lists_by_default(app, list_keys)
