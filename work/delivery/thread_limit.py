"""How much Spola may post in one thread, whatever wrote the posts.

A task's outcome, a card and the first answer to a person's message always go. Anything more draws on an hourly
allowance of whoever wrote it, which starts again when a person writes.
"""

from dataclasses import dataclass
from datetime import datetime

from store import outbox
from store.database import Tx
from store.intake import threads, triggers
from store.intake.threads import Thread
from store.intake.triggers import Trigger
from store.outbox import Row

MOST_FURTHER_POSTS = 5
MOST_POSTS_FOR_MACHINES = 30


@dataclass(frozen=True)
class Allowance:
    name: str  # Each row that draws on it keeps this in its result.
    posts: int


def allowance_of(tx: Tx, row: Row, thread: Thread, about: Trigger) -> Allowance | None:
    """None if the row always goes. A notice is already held to one an hour for each topic."""
    if thread.source in (*threads.DIRECT, "nowhere"):
        return None
    if row.kind not in ("say", "review") or "card" in row.payload or _topic(row.kind, row.key) == "notice":
        return None
    if row.payload.get("outcome") == "waiting" and _has_answered(tx, row):
        return Allowance(f"waiting {row.worker_id}", MOST_FURTHER_POSTS)
    if "outcome" not in row.payload and _has_answered(tx, row):
        return Allowance(f"{_topic(row.kind, row.key)} {row.worker_id or ''}", MOST_FURTHER_POSTS)
    if about.automated or about.source == "schedule":
        return Allowance(about.detail.get("schedule") or about.source, MOST_POSTS_FOR_MACHINES)
    return None


def is_spent(tx: Tx, row: Row, allowance: Allowance, unsent: int = 0) -> bool:
    """It looks only at what came before the row, so each try of a row gets the same answer."""
    used = tx.value(
        """select coalesce(sum(coalesce(jsonb_array_length(result -> 'posted'), 1)), 0) from outbox
           where thread_id = :thread and seq < :seq and state = 'sent' and result ->> 'allowance' = :name
             and created_at > greatest(cast(:at as timestamptz) - interval '1 hour', cast(:since as timestamptz))""",
        thread=row.thread_id, seq=row.seq, name=allowance.name, at=row.created_at, since=_last_heard(tx, row),
    )  # fmt: skip
    return bool(used + unsent >= allowance.posts)


def holds_back_latest(tx: Tx, worker_id: str, about: Trigger) -> bool:
    """Whether the Worker's latest answer to that Trigger will be held back when its turn comes."""
    sql = "select * from outbox where worker_id = :worker and kind = 'say' and"
    row = tx.first(Row, f"{sql} trigger_id = :about order by seq desc limit 1", worker=worker_id, about=about.id)
    if row is None or not (allowance := allowance_of(tx, row, thread := threads.get(tx, row.thread_id), about)):
        return False
    ahead = tx.all(
        Row, f"{sql} thread_id = :thread and seq < :seq and state in ('pending', 'sending') limit 50",
        worker=worker_id, thread=thread.id, seq=row.seq,
    )  # fmt: skip
    unsent = sum(allowance_of(tx, item, thread, triggers.get(tx, item.trigger_id)) == allowance for item in ahead)
    return is_spent(tx, row, allowance, unsent)


def tell(tx: Tx, row: Row, text: str) -> None:
    """In the place of a row that is held back: once an hour, and again after a person has written."""
    key = f"notice:held-back:{row.thread_id}:{row.created_at:%F %H}:{_last_heard(tx, row)}"
    outbox.add_in_place_of(tx, row, key, text)


def _last_heard(tx: Tx, row: Row) -> datetime | None:
    """When someone who may command Spola last wrote in the thread, before this row."""
    heard: datetime | None = tx.value(
        """select max(received_at) from triggers
           where thread_id = :thread and received_at <= :at and mandate is not null and not automated
             and source <> 'schedule'""",
        thread=row.thread_id, at=row.created_at,
    )  # fmt: skip
    return heard


def _has_answered(tx: Tx, row: Row) -> bool:
    """Whether the same writer has already posted or queued such a row about the same Trigger in this thread."""
    earlier = tx.run(
        """select kind, key from outbox
           where trigger_id = :trigger and thread_id = :thread and seq < :seq and kind = :kind
             and state in ('pending', 'sending', 'sent') and worker_id is not distinct from :worker""",
        trigger=row.trigger_id, thread=row.thread_id, seq=row.seq, kind=row.kind, worker=row.worker_id,
    )  # fmt: skip
    return any(_topic(kind, key) == _topic(row.kind, row.key) for kind, key in earlier)


def _topic(kind: str, key: str) -> str:
    """A key begins with its topic, so that a model's replies cannot use up what code has to say."""
    topic, colon, _ = key.partition(":")
    return topic if colon else f"own {kind}"
