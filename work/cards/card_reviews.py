"""Concludes or cancels the review of a card. work.cards.review_rounds then moves the card."""

from store import cards
from store.cards import Card
from store.database import Tx
from store.tasks import reviewers
from store.tasks.reviewers import Verdict
from store.tasks.workers import Worker
from work.cards import review_rounds
from work.tasks import lifecycle


def card_of(tx: Tx, reviewer: Worker) -> Card | None:
    review = reviewers.by(tx, reviewer.id) if reviewer.quiet else None
    return cards.find(tx, review.card_id) if review else None


def conclude(tx: Tx, reviewer_id: str, verdict: Verdict, notes: str) -> None:
    """Ends the reviewer, and so moves the card."""
    reviewers.record(tx, reviewer_id, verdict)
    lifecycle.report(tx, reviewer_id, "done", notes)


def call_off(tx: Tx, author_id: str, keep: str | None = None) -> None:
    """Stops the reviewers of this Worker's cards, except the card to `keep`. The caller has locked the Worker's row."""
    for review in reviewers.of_author(tx, author_id):
        if review.verdict is None and review.card_id != keep:
            reviewers.record(tx, review.worker_id, "none")
            lifecycle.stop(tx, review.worker_id, "Its card no longer waits for a review.", tell=False)


def wake_author(tx: Tx, author: Worker, text: str) -> bool:
    """Wakes the author of a card. False if it can no longer publish."""
    if able := review_rounds.may_wake(tx, author):
        lifecycle.wake(tx, author, text)
    return able
