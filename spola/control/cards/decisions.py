"""Deciding a card. Each kind has one handler, applied in the transaction that decides it."""

from collections.abc import Callable

from config.errors import SpolaError, UsageError
from config.load import Config
from memory import evolve, findings
from spola.control.cards import merges
from spola.control.cards.decision import Decision, Result
from spola.control.knowledge import agents
from spola.wording import no_such
from store import cards
from store.access.members import Forbidden, Person
from store.cards import Card, Kind, State
from store.database import Tx
from store.intake import subscriptions
from store.knowledge import facts, prompts
from store.knowledge.facts import Statement
from store.reports import audit
from store.tasks import inbox, sessions, workers
from work.schedules import events
from work.tasks import tree


def find(tx: Tx, person: Person, card_id: str) -> Card:
    card = cards.find(tx, card_id.strip())
    if card and (person.sees(card.audience) or _is_in_its_thread(tx, person, card)):
        return card
    raise SpolaError(no_such("card", card_id, tx.workspace, "cards list"))


def _is_in_its_thread(tx: Tx, person: Person, card: Card) -> bool:
    return bool(
        person.trigger and card.worker_id and person.trigger.thread_id in subscriptions.threads_of(tx, card.worker_id)
    )


def lock(tx: Tx, card: Card) -> Card:
    """Locks the card, and returns it as it now stands."""
    if card.worker_id:
        sessions.lock(tx, card.worker_id)  # A run locks its session's row before its cards'.
    elif card.kind in ("fact", "prompt", "finding"):
        facts.lock(tx)  # Deciding one may end others.
    return cards.lock(tx, card.id) or card


def decide(tx: Tx, config: Config, person: Person, card_id: str, action: str) -> Card:
    """`action` is `approve`, `reject`, or one of the card's own choices."""
    card, action = lock(tx, find(tx, person, card_id)), action.strip().lower()
    person.require(card.role, "decide this card")
    if not person.human and card.kind != "fact":
        raise Forbidden("only a person can decide this card, and this key belongs to no member")
    if card.state not in cards.OPEN:
        if not person.sees(card.audience):
            raise SpolaError(f"{card.id} is already {card.state}")
        by = f", by {card.decided_by}" if card.decided_by else ""
        raise SpolaError(f"{card.id} is already {card.state}{by}. {card.note or ''}".strip())
    if card.expires_at and card.expires_at <= tx.now():
        raise SpolaError(f"{card.id} has expired")
    if card.state in ("draft", "reviewing") and action != "reject":
        stage = "a draft" if card.state == "draft" else "being reviewed"
        raise SpolaError(f"{card.id} is not ready for a decision: it is {stage}")
    if action == "approve" and len(card.choices) == 1:
        action = card.actions[0]
    if action not in card.actions:
        raise UsageError(f"{card.id} takes one of these actions: {', '.join(card.actions)}")
    state, note = _HANDLERS[card.kind](Decision(tx, config, card, action, person))
    verb = "reject" if action == "reject" else "approve"
    audit.record(tx, person.actor, f"card.{verb}", card.id, kind=card.kind, state=state)
    if card.worker_id:
        events.emit(tx, "card_decided", workers.get(tx, card.worker_id), f"{card.id} ({card.title}) is {state}")
    return cards.settle(tx, card.id, state, person.name, note)


def _decide_workflow(decision: Decision) -> Result:
    card = decision.card
    assert card.worker_id is not None
    state: State = "approved" if decision.approved else "rejected"
    advice = "Call open_pull_request again" if decision.approved else "Do without it, or report that you cannot"
    inbox.post(decision.tx, card.worker_id, f"Your change to the CI workflows ({card.id}) was {state}. {advice}.")
    return state, None


def _decide_action(decision: Decision) -> Result:
    """Wakes the Worker, whose next run makes the call, or tells the model that it was refused."""
    tx, card = decision.tx, decision.card
    assert card.worker_id is not None
    worker = workers.lock(tx, card.worker_id)
    if decision.approved and card.proposal["not_requester"] and tree.was_asked_by(tx, worker, decision.by.handles):
        raise Forbidden(f"{decision.by.name} asked for this task, so someone else must approve {card.id}")
    if worker.state in ("waiting", "ready"):
        sessions.set_state(tx, worker.id, "ready")
    return ("approved" if decision.approved else "rejected"), None


def _decide_fact(decision: Decision) -> Result:
    if not decision.approved:
        return "rejected", None
    tx, proposal = decision.tx, decision.card.proposal
    older = facts.in_force(tx, proposal["supersedes"], None)
    if len(older) != len(proposal["supersedes"]):
        raise SpolaError(f"{decision.card.id} is stale: the fact that it would replace has changed since. Reject it")
    return "approved", f"Remembered as {facts.add(tx, Statement(**proposal['fact']), older).id}."


def _decide_prompt(decision: Decision) -> Result:
    if not decision.approved:
        return "rejected", None
    tx, card, name = decision.tx, decision.card, decision.card.proposal["name"]
    prompts.lock(tx, name)
    base, last = evolve.base_of(tx, name), prompts.latest(tx, name)
    if (last.version if last else 0, base) != (card.proposal["version"], card.proposal["base"]):
        raise SpolaError(f"{card.id} is stale: the prompt of {name} has changed since it was made. Reject it")
    added = prompts.add(tx, name, card.proposal["text"], base, decision.by.name, card.id)
    evolve.outdate_others(tx, name, card.id)
    return "approved", f"It is version {added.version} of {name}."


def _decide_finding(decision: Decision) -> Result:
    if not decision.approved:
        return "rejected", None
    return "approved", findings.apply(decision.tx, decision.card, decision.action)


_HANDLERS: dict[Kind, Callable[[Decision], Result]] = {
    "merge": merges.decide,
    "workflow": _decide_workflow,
    "action": _decide_action,
    "fact": _decide_fact,
    "prompt": _decide_prompt,
    "finding": _decide_finding,
    "agent": agents.decide,
}
