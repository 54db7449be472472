"""Deciding a card. Each kind has one handler, applied in the transaction that decides it."""

from collections.abc import Callable

from config.errors import SpolaError, UsageError
from config.load import Config
from spola.control import agents
from spola.control.cards import approvals, memory_cards, merges
from spola.control.cards.decision import Decision, Result
from store import cards
from store.access.people import Forbidden, Person
from store.cards import Card, Kind
from store.database import Tx
from store.intake import subscriptions
from store.knowledge import facts
from store.reports import audit
from store.tasks import sessions, workers
from work.tasks import events

_HANDLERS: dict[Kind, Callable[[Decision], Result]] = {
    "merge": merges.decide,
    "workflow": approvals.decide_workflow,
    "action": approvals.decide,
    "fact": memory_cards.decide_fact,
    "prompt": memory_cards.decide_prompt,
    "finding": memory_cards.decide_finding,
    "agent": agents.decide,
}


def find(tx: Tx, person: Person, card_id: str) -> Card:
    card = cards.find(tx, card_id.strip())
    if card and (person.sees(card.audience) or _is_in_its_thread(tx, person, card)):
        return card
    raise SpolaError(f"there is no card {card_id[:40]} in workspace {tx.workspace}; `spola cards list` shows them")


def _is_in_its_thread(tx: Tx, person: Person, card: Card) -> bool:
    return bool(
        person.trigger and card.worker_id and person.trigger.thread_id in subscriptions.threads_of(tx, card.worker_id)
    )


def decide(tx: Tx, config: Config, person: Person, card_id: str, action: str) -> Card:
    """`action` is `approve`, `reject`, or one of the card's own choices."""
    card = find(tx, person, card_id)
    if card.worker_id:
        sessions.lock(tx, card.worker_id)  # A run takes its session's row before its cards'.
    elif card.kind in ("fact", "prompt", "finding"):
        facts.lock(tx)  # Deciding one may end others.
    card, action = cards.lock(tx, card.id) or card, action.strip().lower()
    person.require(card.role, "decide this card")
    if not person.human and card.kind != "fact":
        raise Forbidden("only a person can decide this card, and this key belongs to no member")
    if card.state not in cards.OPEN:
        if not person.sees(card.audience):
            raise SpolaError(f"{card.id} is already {card.state}")
        by = f", by {card.decided_by}" if card.decided_by else ""
        raise SpolaError(f"{card.id} is already {card.state}{by}. {card.note or ''}".strip())
    if card.expires_at and card.expires_at <= tx.value("select now()"):
        raise SpolaError(f"{card.id} has expired")
    if card.state in ("draft", "reviewing") and action != "reject":
        raise SpolaError(
            f"{card.id} is not ready for a decision: it is {'a draft' if card.state == 'draft' else 'being reviewed'}"
        )
    if action == "approve" and len(card.choices) == 1:
        action = card.actions[0]
    if action not in card.actions:
        raise UsageError(f"{card.id} takes one of these actions: {', '.join(card.actions)}")
    state, note = _HANDLERS[card.kind](Decision(tx, config, card, action, person))
    audit.record(
        tx, person.actor, "card.reject" if action == "reject" else "card.approve", card.id, kind=card.kind, state=state
    )
    if card.worker_id:
        events.emit(tx, "card_decided", workers.get(tx, card.worker_id), f"{card.id} ({card.title}) is {state}")
    return cards.settle(tx, card.id, state, person.name, note)
