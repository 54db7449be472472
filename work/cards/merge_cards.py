"""The card for a Worker's branch. It names one commit, so a later push is a new card, with a decision of its own."""

from typing import Any

from store import cards
from store.cards import Card, Proposal, State
from store.database import Tx
from store.intake import triggers
from store.tasks.workers import Worker
from work.tasks import events, outcomes

_TERMS = ("repo", "branch", "base", "sha", "reviewer", "rounds")


def publish(tx: Tx, worker: Worker, pushed: dict[str, Any], pull: dict[str, Any]) -> Card:
    """Makes the card for a push. If it has a reviewer, it is a draft until its Worker has finished."""
    proposal = {key: pushed[key] for key in _TERMS if pushed.get(key)} | pull
    wanted = Proposal(
        kind="merge", title=pushed["title"], content=f"{pushed['body']}\n\n{pushed['diff']}", proposal=proposal,
        audience=pushed.get("audience") or worker.audience, key=f"merge:{worker.id}", worker_id=worker.id,
        state="draft" if pushed.get("reviewer") else "proposed",
    )  # fmt: skip
    return put(tx, worker, wanted, worker.id)


def put(tx: Tx, worker: Worker, wanted: Proposal, by: str) -> Card:
    current = cards.open_with(tx, wanted.key or "")
    if current and all(current.proposal[key] == wanted.proposal[key] for key in ("sha", "base")):
        return current
    if current:
        cards.settle(tx, current.id, "superseded", None, "A later push has replaced it.")
    card = cards.put(tx, wanted, by)
    if card.state == "proposed":
        _emit(tx, "card_proposed", worker, card, "waits for a decision")
    return card


def to_people(tx: Tx, author: Worker, card: Card, by: str, note: str) -> Card:
    card = cards.move(tx, card.id, "proposed", by, note)
    _emit(tx, "card_proposed", author, card, "waits for a decision")
    return card


def announce_merge(tx: Tx, author: Worker, card: Card) -> None:
    _emit(tx, "card_merged", author, card, f"was merged into {card.proposal['base']}")
    text = f"{card.proposal['branch']} was merged into {card.proposal['base']}"
    events.emit(tx, "space_changed", author, text, card.audience)


def _emit(tx: Tx, kind: events.Kind, author: Worker, card: Card, what: str) -> None:
    events.emit(tx, kind, author, f"{card.id} ({card.title}, commit {card.proposal['sha'][:10]}) {what}", card.audience)


def show(tx: Tx, author: Worker, card: Card) -> None:
    """Posts the card in the request's thread. It is for cards that no outcome will mention."""
    about = triggers.get(tx, author.trigger_id)
    text = f"“{card.title}” is ready for a decision. {card.note or ''}".strip()
    if "url" not in card.proposal:
        cards.show(tx, card, about, f"{text}\n\nTo merge it: `spola cards approve {card.id}`")
    else:
        text = text.replace(card.proposal["url"], "the pull request")  # Only the outcome has the link.
        outcomes.answer(tx, author, about, f"{text}\n\nIt is pull request #{card.proposal['number']}.")


def conflict_of(tx: Tx, worker_id: str) -> Card | None:
    return latest(tx, worker_id, "conflicted")


def latest(tx: Tx, worker_id: str, state: State) -> Card | None:
    """The Worker's latest card, if it is in that state."""
    card = cards.latest(tx, worker_id, "merge")
    return card if card and card.state == state else None
