"""What stands around the queue of cards: its length, and the cards that are not in it."""

from collections.abc import Sequence

from ports.audience import SEEN
from store.cards import DECIDABLE, Card
from store.database import Tx


def length(tx: Tx, audiences: Sequence[str] | None) -> int:
    sql = f"select count(*) from cards where {DECIDABLE} and {SEEN}"
    return int(tx.value(sql, audiences=audiences))


def others(tx: Tx, audiences: Sequence[str] | None, limit: int) -> list[Card]:
    """The newest that are decided, or not ready for a decision. Their content is left out."""
    return tx.all(
        Card,
        f"""select id, kind, state, title, audience, decided_by, note, created_at, '' as content, cast('{{}}' as jsonb) as proposal
            from cards where state not in ('proposed', 'superseded') and {SEEN} order by created_at desc limit :limit""",
        audiences=audiences, limit=limit,
    )  # fmt: skip
