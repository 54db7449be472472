"""`spola prompts …`"""

from dataclasses import asdict
from typing import Annotated

import typer

from spola.cli import output, shapes
from spola.cli.options import AsJson, ConfigFile, WorkspaceName, lists_by_default, person, transaction

app = typer.Typer(help="See and roll back what Spola has been taught.", rich_markup_mode=None)

Name = Annotated[str, typer.Argument(help="An agent, `router` or `policy`.")]


@app.command("list")
def list_versions(
    name: Annotated[str | None, typer.Argument(help="An agent, `router` or `policy`.")] = None, config: ConfigFile = None,
    workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """List the versions of each prompt."""
    with transaction(config, workspace) as tx:
        from memory import evolve
        from spola.control.knowledge import prompts

        found = [version for each in ([name] if name else evolve.names(tx)) for version in prompts.versions(tx, each)]
    if json:
        output.as_json(found)
    else:
        rows = (
            asdict(item) | {"state": "in force" if item.in_force else "", "at": item.at and f"{item.at:%Y-%m-%d}"}
            for item in found
        )
        output.table(rows, ("name", "version", "state", "at", "author", "note"), "")


@app.command()
def show(
    name: Name, version: Annotated[int | None, typer.Option(help="By default, the one in force.", show_default=False)] = None,
    config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Print a prompt. For `router` and `policy`, that is what the team has added."""
    with transaction(config, workspace) as tx:
        from spola.control.knowledge import prompts

        found = prompts.version(tx, name, version)
    if json:
        output.as_json(found)
    else:
        output.say(found.text or "Nothing has been added.")


@app.command()
def propose(
    name: Name, text: Annotated[str, typer.Argument(help="The lines to add.")],
    replaces: Annotated[str | None, typer.Option(help="The passage that it takes the place of.", show_default=False)] = None,
    config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Propose an edit, as a card."""
    with transaction(config, workspace) as tx:
        from spola.control.knowledge import prompts

        card = prompts.propose(tx, person(), name, text, replaces, "", "team")
    if json:
        output.as_json(shapes.card_in_full(card))
    else:
        replayed = " The daemon first replays it on stored Triggers." if card.state == "reviewing" else ""
        output.say(f"`spola cards show {card.id}` shows the edit.{replayed}")


@app.command()
def rollback(
    name: Name,
    version: Annotated[int, typer.Argument(help="As `prompts list` gives it.")],
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """Go back to an earlier version. Workers that have begun keep theirs."""
    with transaction(config, workspace) as tx:
        from spola.control.knowledge import prompts

        found = prompts.roll_back(tx, person(), name, version)
    if json:
        output.as_json(found)
    else:
        output.say(f"Version {found.version} of {found.name} is in force, with the text of version {version}.")


lists_by_default(app, list_versions)
