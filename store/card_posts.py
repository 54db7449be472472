"""The messages that show a card with buttons. Once it is settled, its decision takes their place."""

from datetime import datetime

from ports import vendors
from store import outbox
from store.database import Tx
from store.intake import triggers
from store.outbox import Row


def retire(tx: Tx, card_id: str, since: datetime) -> None:
    """Each edit joins the lane of its post, so it cannot overtake it. `since` is when the card was made."""
    posts = tx.all(
        Row,
        """select o.* from outbox o join threads t on t.id = o.thread_id
           where o.created_at >= :since and starts_with(o.key, :prefix) and t.source = any(:sources)
             and o.state not in ('cancelled', 'withheld') order by o.seq""",
        since=since, prefix=f"card:{card_id}:", sources=[vendor.name for vendor in vendors.every() if vendor.buttons],
    )  # fmt: skip
    for post in posts:
        outbox.add(
            tx, "receipt", f"settled:{post.key}", triggers.get(tx, post.trigger_id), {"card": card_id, "post": post.key},
            lane=post.lane, thread_id=post.thread_id, urgent=True,
        )  # fmt: skip


def decided(tx: Tx, edit: Row) -> tuple[str, str, str] | None:
    """The message's id and text, and the decision. Read at delivery, so that nothing erased is posted again."""
    post = outbox.find(tx, edit.payload["post"])
    if post is None or not post.result.get("posted") or post.state != "sent":
        return None
    state, by = tx.run("select state, decided_by from cards where id = :id", id=edit.payload["card"]).one()
    return post.result["posted"][-1], post.payload.get("text", ""), state.capitalize() + (f" by {by}" if by else "")
