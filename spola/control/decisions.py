"""Deciding a card. Each kind has one handler, applied in the transaction that decides it."""

from collections.abc import Callable

from config.errors import SpolaError
from connectors import local_merge
from store import audit, cards, events, inbox, workers
from store.cards import Card, Kind, State
from store.database import Tx

Handler = Callable[[Tx, Card, bool], tuple[State, str | None]]


def find(tx: Tx, card_id: str) -> Card:
    if card := cards.lock(tx, card_id.strip()):
        return card
    raise SpolaError(f"there is no card {card_id} in workspace {tx.workspace}; `spola cards list` shows them")


def decide(tx: Tx, card_id: str, approve: bool, by: str) -> Card:
    card = find(tx, card_id)
    if card.state not in ("proposed", "conflicted"):
        raise SpolaError(f"{card.id} is already {card.state}")
    state, note = _HANDLERS[card.kind](tx, card, approve)
    audit.record(tx, by, "card.approve" if approve else "card.reject", card.id, kind=card.kind, state=state)
    if card.worker_id:
        worker = workers.get(tx, card.worker_id)
        events.emit(tx, "card_decided", worker, f"{card.id} ({card.title}) is {state}")
        if state == "merged":
            events.emit(tx, "space_changed", worker, f"{worker.branch} was merged into {card.proposal['base']}")
    return cards.settle(tx, card.id, state, by, note)


def _merge(_tx: Tx, card: Card, approve: bool) -> tuple[State, str | None]:
    if not approve:
        return "rejected", None
    repo, branch, base, sha = (card.proposal[key] for key in ("repo", "branch", "base", "sha"))
    if local_merge.merge(repo, base, sha, f"Merge {branch}: {card.title}"):
        return "merged", None
    return "conflicted", f"It conflicts with {base}. To resolve it yourself: git -C {repo} merge {branch}"


def _workflow(tx: Tx, card: Card, approve: bool) -> tuple[State, str | None]:
    assert card.worker_id is not None
    verdict = (
        "approved. Call open_pull_request again" if approve else "rejected. Do without it, or report that you cannot"
    )
    inbox.post(tx, card.worker_id, f"Your change to the CI workflows ({card.id}) was {verdict}.")
    return ("approved" if approve else "rejected"), None


_HANDLERS: dict[Kind, Handler] = {"merge": _merge, "workflow": _workflow}
