"""Deciding a card that proposes a branch."""

from shlex import quote

from config.errors import SpolaError
from integrations.localgit import repos
from spola.control.cards.decision import Decision, Result
from spola.control.spaces import names_of, shown
from store import cards, outbox, spaces
from store.access.members import Forbidden, Person
from store.cards import Card
from store.database import Tx
from store.intake import threads, triggers
from store.reports import space_history
from store.spaces import Space
from store.tasks import inbox, workers
from store.tasks.workers import Worker
from work.cards import card_reviews, merge_cards
from work.tasks import tree

_CONFLICT = """Your card {card} was approved, but {base} has moved on, and they conflict. Nothing was merged.
origin/{base} is up to date in your clone. Run `git merge origin/{base}` (never rebase), resolve each conflict so that
both changes keep their meaning, and `git add` the files. Then publish with open_pull_request, and report.
That makes a new card, which needs its own approval."""


def decide(decision: Decision) -> Result:
    tx, card, person = decision.tx, decision.card, decision.by
    if "url" in card.proposal:
        raise SpolaError(
            f"{card.id} mirrors pull request #{card.proposal['number']}, and nothing was changed: "
            "people merge or close it on its forge, and the card follows"
        )
    author, space = workers.get(tx, card.worker_id or ""), spaces.find(tx, decision.settings, card.proposal["repo"])
    if space:
        _require_authority(tx, space, person, author, decision.approved)
    if not decision.approved:
        card_reviews.call_off(tx, author.id)
        _conclude(decision, author, f"was rejected by {person.name}. Its branch is kept.")
        return "rejected", None
    repo, branch, base, sha = (card.proposal[key] for key in ("repo", "branch", "base", "sha"))
    # A member's name is preferred to a display name, which anyone can set.
    approver = shown(tx, person.member_id) if person.member_id else person.name
    spaces.hold(tx, repo)
    # In a space git is the record, so even a fast-forward gets a commit that says who decided.
    merged = repos.merge(repo, base, sha, _message(tx, card, approver), always_commit=space is not None)
    cards.move(tx, card.id, "approved", approver)
    if not merged:
        return "conflicted", _after_conflict(decision, author)
    merge_cards.announce_merge(tx, author, card)
    _conclude(decision, author, f"was approved by {person.name}, and is merged into {base}.")
    left = repos.is_ahead(repo, branch, base)
    return "merged", f"{branch} has later commits, which nobody approved. They were not merged." if left else None


def _require_authority(tx: Tx, space: Space, person: Person, author: Worker, approving: bool) -> None:
    """The requester may always reject their own card, and an admin may reject any card."""
    policy, names, asked = space.terms.approval, names_of(tx, person), tree.was_asked_by(tx, author, person.handles)
    if not approving and (asked or person.has("admin")):
        return
    how = " From the terminal, say who you are with --as." if person.audiences is None else ""
    if policy.approvers and not spaces.among(names, policy.approvers):
        who = ", ".join(shown(tx, someone) for someone in policy.approvers)
        raise Forbidden(f"in {space.name} only these may decide: {who}.{how}")
    if not (policy.approvers or space.admits(names) or person.has("admin")):
        raise Forbidden(f"only the contributors of {space.name} may decide its cards")
    if approving and asked and policy.other_than_requester:
        raise Forbidden(f"in {space.name} someone other than the requester must approve.{how}")


def _message(tx: Tx, card: Card, approver: str) -> str:
    change = space_history.of_card(tx, card)
    trailers = {
        "Card": card.id, "Requested-by": change.requested_by, "Proposed-by": change.proposed_by,
        "Reviewed-by": change.reviewed_by, "Approved-by": approver,
    }  # fmt: skip
    lines = (f"{key}: {' '.join(value.split())}" for key, value in trailers.items() if value)
    return "\n".join([f"Merge {card.proposal['branch']}: {card.title}", "", *lines])


def _after_conflict(decision: Decision, author: Worker) -> str:
    card = decision.card
    repo, branch, base = (card.proposal[key] for key in ("repo", "branch", "base"))
    resolving = card.state == "conflicted" and not author.ended
    if resolving or card_reviews.wake_author(decision.tx, author, _CONFLICT.format(card=card.id, base=base)):
        note = f"It conflicts with {base}. Its Worker is asked to resolve that, and to publish a new card."
    else:
        note = f"It conflicts with {base}, and its Worker can no longer publish."
    _tell(decision, author, "conflicted", f"was approved by {decision.by.name}, but not merged. {note}")
    return f"{note} To resolve it yourself: git -C {quote(repo)} merge {branch}"


def _conclude(decision: Decision, author: Worker, text: str) -> None:
    _tell(decision, author, "decided", text)
    if author.state == "waiting":
        inbox.post(decision.tx, author.id, f"Your card {decision.card.id} {text}")


def _tell(decision: Decision, author: Worker, topic: str, text: str) -> None:
    """Posts in the request's thread, unless the requester already sees the answer to this decision."""
    tx, card, person = decision.tx, decision.card, decision.by
    request = triggers.get(tx, author.trigger_id)
    answered_there = person.trigger and person.trigger.thread_id == request.thread_id
    if not answered_there and not (request.source in threads.DIRECT and tree.was_asked_by(tx, author, person.handles)):
        outbox.add(tx, "say", f"card:{card.id}:{topic}", request, {"text": f"“{card.title}” (`{card.id}`) {text}"})
