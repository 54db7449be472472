"""`spola cards …`"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from spola.cli import output
from spola.cli.options import AsJson, ConfigFile, WorkspaceName, operator, transaction

app = typer.Typer(no_args_is_help=True, help="Decide on proposed changes.", rich_markup_mode=None)

CardId = Annotated[str, typer.Argument(metavar="ID")]
_SUMMARY = ("id", "kind", "state", "title", "worker_id", "decided_by", "note", "created_at")


@app.command("list")
def list_cards(config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """List cards, oldest first."""
    with transaction(config, workspace) as tx:
        from store import cards

        rows = [{name: getattr(card, name) for name in _SUMMARY} for card in cards.every(tx)]
    if json:
        output.as_json(rows)
    else:
        output.table(rows, ("id", "kind", "state", "title"), "No cards yet.")


@app.command()
def show(card_id: CardId, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """Show exactly what a card proposes."""
    with transaction(config, workspace) as tx:
        from spola.control import decisions

        card = decisions.find(tx, card_id)
    if json:
        output.as_json(card)
        return
    output.fields({name: asdict(card)[name] for name in _SUMMARY} | card.proposal)
    output.say()
    output.say_diff(card.content)


@app.command()
def approve(card_id: CardId, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """Approve a card, which applies it."""
    _decide(card_id, True, config, workspace, json)


@app.command()
def reject(card_id: CardId, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """Reject a card."""
    _decide(card_id, False, config, workspace, json)


def _decide(card_id: str, approved: bool, config: Path | None, workspace: str | None, json: bool) -> None:
    with transaction(config, workspace) as tx:
        from spola.control import decisions

        card = decisions.decide(tx, card_id, approved, operator())
    if json:
        output.as_json(card)
    else:
        output.say(f"{card.id} ({card.title}) is {card.state}. {card.note or ''}".strip())
    if card.state == "conflicted":
        raise typer.Exit(1)
