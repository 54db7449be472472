"""What each Worker follows: threads, or events that match a filter. And how soon each of them wakes it."""

import time
from dataclasses import dataclass
from typing import Literal

from store.database import Tx

Wake = Literal["immediate", "batched", "scheduled"]


@dataclass(frozen=True)
class Subscription:
    worker_id: str
    thread_id: str | None = None
    pattern: str = ""
    priority: int = 0
    wake: Wake = "immediate"
    seconds: int = 0

    @property
    def delay(self) -> float:
        """`batched` counts from the first Trigger; `scheduled` keeps to multiples of its period on the clock."""
        if self.wake == "immediate" or not self.seconds:
            return 0
        return self.seconds if self.wake == "batched" else self.seconds - time.time() % self.seconds


def follow(tx: Tx, worker_id: str, thread_id: str) -> None:
    """Keeps the terms of a subscription that is there already."""
    tx.insert("subscriptions", "do nothing", thread_id=thread_id, worker_id=worker_id)


def put(tx: Tx, wanted: Subscription) -> None:
    update = "on constraint one_subscription do update set priority = :priority, wake = :wake, seconds = :seconds"
    tx.insert("subscriptions", update, **vars(wanted))


def drop_events(tx: Tx, worker_id: str, pattern: str | None = None) -> bool:
    sql = "delete from subscriptions where worker_id = :id and thread_id is null and pattern = coalesce(:pattern, pattern)"
    return tx.changes(sql, id=worker_id, pattern=pattern)


def of_worker(tx: Tx, worker_id: str) -> list[Subscription]:
    return tx.all(Subscription, "select * from subscriptions where worker_id = :id", id=worker_id)


def threads_of(tx: Tx, worker_id: str) -> list[str]:
    sql = "select thread_id from subscriptions where worker_id = :id and thread_id is not null"
    return tx.values(sql, id=worker_id)


def terms(tx: Tx, worker_id: str, thread_id: str) -> Subscription:
    sql = "select * from subscriptions where worker_id = :id and thread_id = :thread"
    return tx.first(Subscription, sql, id=worker_id, thread=thread_id) or Subscription(worker_id, thread_id)


def to_events(tx: Tx) -> list[Subscription]:
    return tx.all(Subscription, "select * from subscriptions where thread_id is null order by worker_id, priority desc")
