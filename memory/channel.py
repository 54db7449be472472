"""A channel's recent messages, ranked for one of them."""

from collections.abc import Mapping
from typing import Any

from memory.relevance import Said, rank
from store.database import Tx
from store.intake.triggers import Trigger

WINDOW = 200


def said(said_id: str, author: str, name: str, text: str, at: Any, detail: Mapping[str, Any], thread: str) -> Said:
    return Said(said_id, author, tuple(filter(None, (name, *detail.get("handles", [])))), text, at, thread)


def related(tx: Tx, trigger: Trigger) -> list[str]:
    """The ids of up to five, most relevant first. A reply in a thread has that thread for its context."""
    if trigger.source != "slack" or trigger.detail.get("in_thread") or trigger.kind == "reaction":
        return []
    rows = tx.run(
        f"""select id, author, author_name, text, at, jsonb_build_object('handles', coalesce(detail -> 'handles', '[]')), thread_id
           from (select * from triggers where lane = :lane and seq < :seq order by seq desc limit {WINDOW}) recent
           where kind = 'message' and text <> '' and audience = :audience and thread_id <> :thread
             and at between cast(:at as timestamptz) - interval '12 hours' and :at order by at, seq""",
        lane=trigger.lane, seq=trigger.seq, audience=trigger.audience, thread=trigger.thread_id, at=trigger.at,
    )  # fmt: skip
    this = said(
        trigger.id, trigger.author, trigger.author_name, trigger.text, trigger.at, trigger.detail, trigger.thread_id
    )
    return rank(this, [said(*row) for row in rows])
