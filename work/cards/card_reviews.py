"""Concludes or cancels the review of a card. On a forge people decide on the pull request, and its card follows."""

from dataclasses import fields, replace

from ports import vendors
from ports.events import Data, Trigger
from store import cards, outbox
from store.cards import Card, Proposal, Verdict
from store.database import Tx
from store.intake import triggers
from store.tasks import workers
from store.tasks.workers import Worker
from work.cards import merge_cards
from work.tasks import lifecycle


def card_of(tx: Tx, reviewer: Worker) -> Card | None:
    review = cards.review_by(tx, reviewer.id) if reviewer.quiet else None
    return cards.find(tx, review.card_id) if review else None


def conclude(tx: Tx, reviewer_id: str, verdict: Verdict, notes: str) -> None:
    """Ends the reviewer, and so moves the card."""
    cards.record_verdict(tx, reviewer_id, verdict)
    lifecycle.report(tx, reviewer_id, "done", notes)


def call_off(tx: Tx, author_id: str, keep: str | None = None) -> None:
    """Stops the reviewers of this Worker's cards, except the card to `keep`. The caller has locked the Worker's row."""
    for review in cards.reviews_of(tx, author_id):
        if review.verdict is None and review.card_id != keep:
            cards.record_verdict(tx, review.worker_id, "none")
            lifecycle.stop(tx, review.worker_id, "Its card no longer waits for a review.", tell=False)


def wake_author(tx: Tx, author: Worker, text: str) -> bool:
    """Wakes the author of a card. False if it can no longer publish."""
    if able := merge_cards.may_wake(tx, author):
        lifecycle.wake(tx, author, text)
    return able


def follow_pull(tx: Tx, worker: Worker, change: Trigger) -> None:
    """Follows a merge, a close or a reopening. The caller has locked the Worker's row."""
    triggers.add_data(tx, change.id, Data(worker=worker.id))  # So that an automation knows its own pull request.
    if change.kind == "reopened":
        if closed := merge_cards.latest(tx, worker.id, "rejected"):
            merge_cards.put(tx, worker, _proposed_again(closed), change.author_name)
    elif card := cards.open_with(tx, f"merge:{worker.id}"):
        call_off(tx, worker.id)
        state: cards.State = "merged" if change.kind == "merged" else "rejected"
        note = f"The pull request was {change.kind} {vendors.of(change.source).where}."
        cards.settle(tx, card.id, state, change.author_name, note)
        if state == "merged":
            merge_cards.announce_merge(tx, worker, card)


def follow_push(tx: Tx, push: Trigger) -> None:
    """Someone else's commits void the review, as the Worker's own would."""
    sha = push.ref.rpartition(":")[2]
    for worker in workers.following(tx, push.thread_id):
        if not sha or worker.guest_of or worker.pull_number != push.data.number:
            continue
        workers.lock(tx, worker.id)
        card = cards.open_with(tx, f"merge:{worker.id}")
        if card and all(row.payload.get("sha") != sha for row in outbox.of_worker(tx, worker.id, "publish")):
            text = f"{push.author_name} pushed to the pull request, up to {sha[:10]}. Read it at {card.proposal['url']}"
            wanted = replace(_proposed_again(card), content=text, proposal=card.proposal | {"sha": sha})
            call_off(tx, worker.id, keep=merge_cards.put(tx, worker, wanted, push.author_name).id)


def _proposed_again(card: Card) -> Proposal:
    return replace(Proposal(**{field.name: getattr(card, field.name) for field in fields(Proposal)}), state="proposed")
