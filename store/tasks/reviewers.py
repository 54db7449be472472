"""Which Worker reviews which card, and its verdict."""

from dataclasses import dataclass
from typing import Literal

from store.database import Tx

Verdict = Literal["pass", "send_back", "none"]

_WITH_CARDS = "card_reviews r join cards c on c.id = r.card_id"


@dataclass(frozen=True)
class Review:
    worker_id: str
    card_id: str
    verdict: Verdict | None  # None while it is under way.


def add(tx: Tx, reviewer_id: str, card_id: str) -> None:
    tx.insert("card_reviews", worker_id=reviewer_id, card_id=card_id)


def record(tx: Tx, reviewer_id: str, verdict: Verdict) -> None:
    tx.run("update card_reviews set verdict = :verdict where worker_id = :id", id=reviewer_id, verdict=verdict)


def by(tx: Tx, reviewer_id: str) -> Review | None:
    return tx.first(Review, "select * from card_reviews where worker_id = :id", id=reviewer_id)


def of_author(tx: Tx, author_id: str) -> list[Review]:
    """The reviews of a Worker's cards, oldest first."""
    return tx.all(Review, f"select r.* from {_WITH_CARDS} where c.worker_id = :id order by c.created_at", id=author_id)


def is_under_way(tx: Tx, author_id: str) -> bool:
    """Whether a Worker or a reviewer of its cards is at work. One statement, so that no hand-over is missed."""
    sql = f"""select from sessions where state in ('ready', 'running')
                and (id = :id or id in (select r.worker_id from {_WITH_CARDS} where c.worker_id = :id))"""
    return tx.exists(sql, id=author_id)
