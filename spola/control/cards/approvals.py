"""Deciding a card that holds up a Worker's action."""

from spola.control.cards.decision import Decision, Result
from store.access.people import Forbidden
from store.tasks import inbox, sessions, workers
from work.tasks import tree


def decide_workflow(decision: Decision) -> Result:
    card = decision.card
    assert card.worker_id is not None
    verdict = (
        "approved. Call open_pull_request again"
        if decision.approved
        else "rejected. Do without it, or report that you cannot"
    )
    inbox.post(decision.tx, card.worker_id, f"Your change to the CI workflows ({card.id}) was {verdict}.")
    return ("approved" if decision.approved else "rejected"), None


def decide(decision: Decision) -> Result:
    """Wakes the Worker, whose next run makes the call, or tells the model that it was refused."""
    tx, card = decision.tx, decision.card
    assert card.worker_id is not None
    worker = workers.lock(tx, card.worker_id)
    if decision.approved and card.proposal["not_requester"] and tree.was_asked_by(tx, worker, decision.by.handles):
        raise Forbidden(f"{decision.by.name} asked for this task, so someone else must approve {card.id}")
    if worker.state in ("waiting", "ready"):
        sessions.set_state(tx, worker.id, "ready")
    return ("approved" if decision.approved else "rejected"), None
