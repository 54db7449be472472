"""`spola initiatives …`"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from spola.cli import output, shapes
from spola.cli.options import AsJson, ConfigFile, WorkspaceName, lists_by_default, person, transaction

if TYPE_CHECKING:
    from store.knowledge.initiatives import Initiative

app = typer.Typer(help="Follow the efforts that span several tasks.", rich_markup_mode=None)

Named = Annotated[str, typer.Argument(metavar="NAME_OR_ID", help="An initiative.")]


def _tell(workspace: str, found: Initiative, json: bool) -> None:
    if json:
        output.as_json(shapes.initiative(workspace, found))
    else:
        output.say(f"{found.name} ({found.id}) is {found.state}.")


@app.command("list")
def list_initiatives(config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """List initiatives, the open ones first."""
    with transaction(config, workspace) as tx:
        from store.knowledge import initiatives

        rows = [shapes.initiative(tx.workspace, found) for found in initiatives.every(tx, None, closed=True)]
    if json:
        output.as_json(rows)
    else:
        output.table(
            rows,
            ("id", "state", "name", "audience", "status"),
            "No initiatives yet. `spola initiatives open` opens one.",
        )


lists_by_default(app, list_initiatives)


@app.command()
def show(named: Named, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """Show where it stands, what is open, what was decided and its latest tasks."""
    with transaction(config, workspace) as tx:
        from memory import invoke
        from spola.control.knowledge import memory
        from store.knowledge import facts, initiatives

        found = initiatives.get(tx, named, None)
        page, decided = invoke.page(tx, found, None), facts.of_initiative(tx, found.id, None)
    if json:
        output.as_json(
            shapes.initiative(tx.workspace, found) | {"decided": [memory.row(tx.workspace, fact) for fact in decided]}
        )
    else:
        output.say("\n".join(page))


@app.command("open")
def open_initiative(
    name: Annotated[str, typer.Argument(help="What to call it.")],
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """Open an initiative for the team, or open it again."""
    with transaction(config, workspace) as tx:
        from spola.control.knowledge import initiatives

        found = initiatives.open_(tx, person(), name)
    _tell(tx.workspace, found, json)


@app.command()
def update(
    named: Named,
    status: Annotated[str | None, typer.Option(help="Where it stands.", show_default=False)] = None,
    opened: Annotated[list[str] | None, typer.Option("--open", help="Something that remains to be done. Repeatable.")] = None,
    closed: Annotated[list[str] | None, typer.Option("--close", help="An open loop that is done. Repeatable.")] = None,
    config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Change its status, or its open loops."""
    with transaction(config, workspace) as tx:
        from spola.control.knowledge import initiatives

        found = initiatives.update(tx, person(), named, status, opened or (), closed or ())
    _tell(tx.workspace, found, json)


@app.command()
def close(named: Named, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """Close an initiative. What it decided stays in force."""
    with transaction(config, workspace) as tx:
        from spola.control.knowledge import initiatives

        found = initiatives.close(tx, person(), named)
    _tell(tx.workspace, found, json)
