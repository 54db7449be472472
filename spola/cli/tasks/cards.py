"""`spola cards …`"""

from pathlib import Path
from typing import Annotated

import typer

from spola.cli import output, shapes
from spola.cli.options import (
    AsJson,
    AsMember,
    ConfigFile,
    WorkspaceName,
    acting,
    lists_by_default,
    opened,
    person,
    transaction,
)

app = typer.Typer(help="Decide on proposed changes.", rich_markup_mode=None)

CardId = Annotated[str, typer.Argument(metavar="ID", help="A card's id.")]


@app.command("list")
def list_cards(config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """List cards, oldest first."""
    with transaction(config, workspace) as tx:
        from store import cards

        rows = [shapes.card(card) for card in cards.every(tx)]
    if json:
        output.as_json(rows)
    else:
        output.table(rows, ("id", "kind", "state", "title"), "No cards yet.")


@app.command()
def show(card_id: CardId, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False) -> None:
    """Show exactly what a card proposes."""
    with transaction(config, workspace) as tx:
        from spola.control import agent_cards
        from spola.control.cards import decisions
        from store import cards

        card = decisions.find(tx, person(), card_id)
        steps = cards.history(tx, card.id)
    if json:
        output.as_json(shapes.card_in_full(card) | {"history": steps})
        return
    output.fields({k: v for k, v in shapes.card_in_full(card).items() if k not in ("content", "actions", "previews")})
    output.say()
    output.say_diff(agent_cards.visible(card.content.replace("\r\n", "\n")))
    for action, preview in card.choices.items():
        output.say(f"\n--action {action}: {preview}")
    output.say()
    for step in steps:
        output.say(
            f"{step.at:%Y-%m-%d %H:%M}  {step.state}  {step.actor}  {output.one_line(step.note, 200)}".rstrip(), "dim"
        )


@app.command()
def approve(
    card_id: CardId,
    action: Annotated[str, typer.Option(help="Where the card offers several.", show_default=False)] = "approve",
    member: AsMember = None, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False,
) -> None:  # fmt: skip
    """Approve a card, which applies it."""
    _decide(card_id, action, member, config, workspace, json)


@app.command()
def reject(
    card_id: CardId,
    member: AsMember = None,
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """Reject a card."""
    _decide(card_id, "reject", member, config, workspace, json)


def _decide(
    card_id: str, action: str, member: str | None, file: Path | None, workspace: str | None, json: bool
) -> None:
    with opened(file, workspace) as (config, database, name), database.tx(name) as tx:
        from spola.control.cards import decisions

        card = decisions.decide(tx, config, acting(tx, member), card_id, action)
    if json:
        output.as_json(shapes.card(card))
    else:
        output.say(f"{card.id} ({card.title}) is {card.state}. {card.note or ''}".strip())
    if card.state == "conflicted":
        raise typer.Exit(1)


lists_by_default(app, list_cards)
