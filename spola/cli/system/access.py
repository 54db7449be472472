"""`spola keys …`"""

from enum import StrEnum
from typing import Annotated

import typer

from config.errors import SpolaError, UsageError
from spola.cli import output, shapes
from spola.cli.options import AsJson, ConfigFile, WorkspaceName, lists_by_default, opened, operator, transaction

app = typer.Typer(help="Manage the keys of the hooks, MCP, A2A and metrics.", rich_markup_mode=None)


class Scope(StrEnum):
    hooks = "hooks"
    mcp = "mcp"
    a2a = "a2a"
    metrics = "metrics"


@app.command()
def create(
    scope: Annotated[list[Scope], typer.Option(help="What it opens. Repeatable.", case_sensitive=False)],
    name: Annotated[str, typer.Option(help="Who uses it. Its Triggers carry this as their author.")] = "",
    space: Annotated[
        list[str] | None, typer.Option(help="A space in which it may ask for work. Repeatable.", show_default=False)
    ] = None,
    member: Annotated[
        str | None, typer.Option(help="Whose role it has; without --space, their spaces too.", show_default=False)
    ] = None,
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """Make a key, and show it once."""
    with opened(config, workspace) as (loaded, database, chosen), database.tx(chosen) as tx:
        from spola.control.spaces import named
        from store import spaces
        from store.access import keys, members
        from store.reports import audit

        holder = None if member is None else members.get(tx, member)
        known, repos = spaces.every(tx, loaded.settings.workspaces[chosen]), []
        for wanted in space or ():
            if (found := named(known, wanted)) is None:
                raise UsageError(
                    f"there is no space {wanted[:200]} in workspace {chosen}; `spola spaces list` shows them"
                )
            if found.terms.personal:
                raise UsageError(f"{found.name} is personal; its owner's key reaches it, with --member and no --space")
            if holder and not found.admits(spaces.names_of(holder)):
                raise UsageError(f"{holder.name} is not among the contributors of {found.name}")
            repos.append(found.repo)
        key, secret = keys.create(tx, name, [item.value for item in scope], holder.id if holder else None, repos)
        audit.record(
            tx, operator(), "key.create", key.id, scopes=key.scopes, **({"spaces": key.spaces} if repos else {})
        )
    if json:
        output.as_json(shapes.key(key) | {"key": secret})
    else:
        output.fields({"id": key.id, "scopes": ", ".join(key.scopes), "key": secret})
        output.say("Keep it now: it is not stored, and cannot be shown again.")
        if key.is_confined and {Scope.mcp, Scope.a2a} & set(scope):
            output.say(f"It may ask for work in {', '.join(key.spaces) or 'no space; --space gives it one'}.")


@app.command("list")
def list_keys(config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """List keys, without their secrets."""
    with transaction(config, workspace) as tx:
        from store.access import keys

        found = [shapes.key(key) for key in keys.every(tx)]
    if json:
        output.as_json(found)
    else:
        rows = (key | {name: ", ".join(key[name]) for name in ("scopes", "spaces")} for key in found)
        output.table(rows, ("id", "name", "scopes", "spaces", "state"), "No keys yet.")


@app.command()
def revoke(
    key_id: Annotated[str, typer.Argument(metavar="ID", help="A key's id.")],
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """End a key, at once."""
    with transaction(config, workspace) as tx:
        from store.access import keys
        from store.reports import audit

        if key := keys.revoke(tx, key_id):
            audit.record(tx, operator(), "key.revoke", key.id)
    if key is None:
        raise SpolaError("there is no key with that id; `spola keys list` shows them")
    if json:
        output.as_json(shapes.key(key))
    else:
        output.say(f"{key.id} is revoked.")


lists_by_default(app, list_keys)
