"""What others do to a card's review: look at it, conclude it or call it off. work.cards.review_rounds moves the card."""

from store import cards
from store.cards import Card
from store.database import Tx
from store.tasks.workers import Worker
from work.cards import review_rounds
from work.cards.review_rounds import Verdict
from work.tasks import lifecycle


def card_of(tx: Tx, reviewer: Worker) -> Card | None:
    review = review_rounds.by(tx, reviewer.id) if reviewer.quiet else None
    return cards.find(tx, review.card_id) if review else None


def is_under_way(tx: Tx, author_id: str) -> bool:
    """Whether its card's reviewer is at work, or it is itself. One statement, so that no hand-over is missed."""
    sql = """select exists (select from sessions where state in ('ready', 'running') and (id = :id or id in (
                 select r.worker_id from card_reviews r join cards c on c.id = card_id where c.worker_id = :id)))"""
    return bool(tx.value(sql, id=author_id))


def conclude(tx: Tx, reviewer_id: str, verdict: Verdict, notes: str) -> None:
    """Ends the reviewer, and so moves the card."""
    review_rounds.record(tx, reviewer_id, verdict)
    lifecycle.report(tx, reviewer_id, "done", notes)


def call_off(tx: Tx, author_id: str, keep: str | None = None) -> None:
    """Stops those who read this Worker's cards, but for the card to `keep`. The caller holds the Worker's row."""
    for reviewer_id in tx.values(
        """select r.worker_id from card_reviews r join cards c on c.id = card_id
           where c.worker_id = :id and verdict is null and card_id is distinct from :keep""",
        id=author_id, keep=keep,
    ):  # fmt: skip
        review_rounds.record(tx, reviewer_id, "none")
        lifecycle.stop(tx, reviewer_id, "Its card no longer waits for a review.", tell=False)


def wake_author(tx: Tx, author: Worker, text: str) -> bool:
    """False if it can no longer publish."""
    if able := review_rounds.may_wake(tx, author):
        lifecycle.wake(tx, author, text)
    return able
