"""`spola cards …`"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from spola.cli import output
from spola.cli.options import AsJson, AsMember, ConfigFile, WorkspaceName, acting, opened, person, transaction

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
        from store import cards

        card = decisions.find(tx, person(), card_id)
        steps = cards.history(tx, card.id)
    if json:
        output.as_json(asdict(card) | {"history": steps})
        return
    about = card.proposal if card.kind in ("merge", "workflow") else {}
    output.fields({name: asdict(card)[name] for name in (*_SUMMARY, "expires_at")} | about)
    output.say()
    output.say_diff(card.content)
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
        from spola.control import decisions

        card = decisions.decide(tx, config, acting(tx, member), card_id, action)
    if json:
        output.as_json(card)
    else:
        output.say(f"{card.id} ({card.title}) is {card.state}. {card.note or ''}".strip())
    if card.state == "conflicted":
        raise typer.Exit(1)
