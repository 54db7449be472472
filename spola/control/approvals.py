"""Deciding a card that holds up a Worker's action."""

from spola.control.decision import Decision, Result
from store import inbox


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
    raise NotImplementedError
