"""Deciding a card that proposes a branch."""

from connectors import local_merge
from spola.control.decision import Decision, Result
from store import events, workers


def decide(decision: Decision) -> Result:
    if not decision.approved:
        return "rejected", None
    tx, card = decision.tx, decision.card
    repo, branch, base, sha = (card.proposal[key] for key in ("repo", "branch", "base", "sha"))
    if not local_merge.merge(repo, base, sha, f"Merge {branch}: {card.title}"):
        return "conflicted", f"It conflicts with {base}. To resolve it yourself: git -C {repo} merge {branch}"
    events.emit(tx, "space_changed", workers.get(tx, card.worker_id or ""), f"{branch} was merged into {base}")
    return "merged", None
