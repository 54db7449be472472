"""`spola agents …`"""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from config.errors import SpolaError
from spola.cli import output, shapes
from spola.cli.options import AsJson, ConfigFile, WorkspaceName, lists_by_default, opened, person, settings, transaction

if TYPE_CHECKING:
    from spola.control.agents import Listed
    from store.agents import Installed
    from store.cards import Card

app = typer.Typer(help="List, install and publish agents.", rich_markup_mode=None)

Name = Annotated[str, typer.Argument(metavar="NAME", help="An agent's name.")]
Target = Annotated[str, typer.Argument(metavar="NAME_OR_FOLDER", help="An agent's name, or a folder such as ./NAME.")]
Catalogue = Annotated[
    str | None,
    typer.Option("--catalogue", help="Its name in the settings, a git URL or a path.", show_default=False),
]
OtherName = Annotated[str | None, typer.Option("--name", help="Give it this name.", show_default=False)]


def _row(item: Listed) -> dict[str, Any]:
    own = {key: value for key, value in asdict(item.agent).items() if key != "prompt"}
    return own | {"source": item.source} | _origin(item.installed)


def _origin(installed: Installed | None) -> dict[str, Any]:
    return {
        "origin": installed and installed.origin.location,
        "commit": installed and installed.origin.commit,
        "installed_by": installed and installed.installed_by,
        "installed_at": installed and installed.installed_at,
    }


@app.command("list")
def list_agents(config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """List the agents that a Worker can be."""
    with transaction(config, workspace) as tx:
        from spola.control import agents

        rows = [_row(item) for item in agents.listing(tx, person())]
    if json:
        output.as_json(rows)
    else:
        output.table(rows, ("name", "source", "description"), "No agents.")


@app.command()
def show(name: Name, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """Show what an agent may do, and its prompt with the approved edits."""
    with transaction(config, workspace) as tx:
        from spola.control import agent_cards, agents

        shown = agents.show(tx, person(), name)
    edited = shown.prompt != shown.agent.prompt
    if json:
        output.as_json(_row(shown) | {"prompt": shown.prompt, "edited": edited, "files": shown.files})
        return
    source = agent_cards.source(shown.installed.origin) if shown.installed else "Spola itself"
    about = {"name": shown.agent.name, "from": source} | agent_cards.asks(shown.agent)
    output.fields(about | {"files": ", ".join(shown.files), "prompt": "has approved edits" if edited else ""})
    output.say(f"\n{agent_cards.visible(shown.prompt)}")


@app.command()
def search(
    words: Annotated[list[str] | None, typer.Argument(metavar="[WORDS]...", help="All must occur.", show_default=False)] = None,
    catalogue: Catalogue = None, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Find agents in the catalogues. With no words, list them all."""
    from spola.control import catalogues

    loaded = settings(config)
    results = catalogues.search(loaded, loaded.workspace_named(workspace), person(), " ".join(words or ()), catalogue)
    if json:
        output.as_json(results.found)
    elif results.found or not results.problems:
        rows = [asdict(item) | {"description": item.description or f"BROKEN: {item.problem}"} for item in results.found]
        output.table(rows, ("name", "catalogue", "description"), "No agent was found.")
    if results.problems:
        raise SpolaError("\n".join(results.problems))


@app.command()
def install(
    target: Target, catalogue: Catalogue = None, name: OtherName = None,
    replace: Annotated[bool, typer.Option("--replace", help="Take the place of the agent that has this name.")] = False,
    config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Propose an agent from a catalogue or a folder. Approving the card installs it."""
    with opened(config, workspace) as (loaded, database, here):
        from spola.control import agents

        card = agents.propose_install(database, loaded, here, person(), target, catalogue, name=name, replacing=replace)
    _say_card(card, workspace, json)


@app.command()
def update(name: Name, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """Propose an agent's latest version, from where it was installed."""
    with opened(config, workspace) as (loaded, database, here):
        from spola.control import agents

        card = agents.propose_update(database, loaded, here, person(), name)
    _say_card(card, workspace, json)


def _say_card(card: Card | None, workspace: str | None, json: bool) -> None:
    if json and card:
        about = {"name": card.proposal["name"], "commit": card.proposal["origin"]["commit"]}
        output.as_json(shapes.card_in_full(card) | about)
    elif json:
        output.as_json({"id": None, "state": "current"})
    elif card is None:
        output.say("It is installed, and up to date.")
    else:
        output.say(f"{card.title}\n", "bold")
        output.say_diff(card.content)
        where = f" --workspace {workspace}" if workspace else ""
        output.say(f"\nNothing has changed yet. To apply exactly this: spola cards approve {card.id}{where}", "bold")


@app.command()
def remove(name: Name, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """Remove an installed agent that nothing uses."""
    with transaction(config, workspace) as tx:
        from spola.control import agents

        removed = agents.remove(tx, person(), name)
    if json:
        output.as_json({"name": removed.name} | _origin(removed))
    else:
        output.say(f"Removed {removed.name}, which came from {removed.origin.location}.")


@app.command()
def publish(
    target: Target, catalogue: Catalogue = None, name: OtherName = None,
    with_edits: Annotated[bool, typer.Option("--with-edits", help="Include the approved edits of its prompt.")] = False,
    config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Commit a folder, or an agent of this workspace, to a catalogue."""
    with opened(config, workspace) as (loaded, database, here):
        from spola.control import catalogues

        done = catalogues.publish(database, loaded, here, person(), target, catalogue, name=name, with_edits=with_edits)
    if json:
        output.as_json(done)
    elif done.changed:
        output.say(f"Published {done.source} to {done.catalogue} as {done.name}, in commit {done.commit}.")
    else:
        output.say(f"{done.catalogue} has exactly this {done.name} already.")


lists_by_default(app, list_agents)
