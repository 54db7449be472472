"""What each Worker follows: threads, or events that match a filter. And how soon each of them wakes it."""

import time
from dataclasses import dataclass
from typing import Literal

from ports import audience
from ports.events import Trigger
from store.database import Tx
from store.intake import filters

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

    def accepts(self, trigger: Trigger) -> bool:
        return not self.pattern or filters.parse(self.pattern).matches(trigger)


def follow(tx: Tx, worker_id: str, thread_id: str) -> None:
    """Keeps the terms of a subscription that is there already."""
    sql = "insert into subscriptions (thread_id, worker_id) values (:thread, :id) on conflict do nothing"
    tx.run(sql, id=worker_id, thread=thread_id)


def put(tx: Tx, wanted: Subscription) -> None:
    tx.run(
        """insert into subscriptions (worker_id, thread_id, pattern, priority, wake, seconds)
           values (:worker_id, :thread_id, :pattern, :priority, :wake, :seconds)
           on conflict on constraint one_subscription
           do update set priority = excluded.priority, wake = excluded.wake, seconds = excluded.seconds""",
        **vars(wanted),
    )


def drop_events(tx: Tx, worker_id: str, pattern: str | None = None) -> bool:
    sql = "delete from subscriptions where worker_id = :id and thread_id is null and pattern = coalesce(:pattern, pattern)"
    return bool(tx.run(sql, id=worker_id, pattern=pattern).rowcount)


def of_worker(tx: Tx, worker_id: str) -> list[Subscription]:
    return tx.all(Subscription, "select * from subscriptions where worker_id = :id", id=worker_id)


def threads_of(tx: Tx, worker_id: str) -> list[str]:
    return tx.values(
        "select thread_id from subscriptions where worker_id = :id and thread_id is not null", id=worker_id
    )


def terms(tx: Tx, worker_id: str, thread_id: str) -> Subscription:
    sql = "select * from subscriptions where worker_id = :id and thread_id = :thread"
    return tx.first(Subscription, sql, id=worker_id, thread=thread_id) or Subscription(worker_id, thread_id)


def to_events(tx: Tx) -> list[Subscription]:
    return tx.all(Subscription, "select * from subscriptions where thread_id is null order by worker_id, priority desc")


def matching(tx: Tx, trigger: Trigger) -> list[Subscription]:
    """One for each Worker that may see the Trigger, and that the Trigger is not itself about."""
    found: dict[str, Subscription] = {}
    for wanted in to_events(tx):
        if wanted.accepts(trigger) and trigger.data.worker != wanted.worker_id:
            reach = tx.value("select reach from workers where id = :id", id=wanted.worker_id)
            if trigger.audience in audience.visible_to(reach):
                found.setdefault(wanted.worker_id, wanted)
    return list(found.values())
