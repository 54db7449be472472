"""Threads: where Triggers come from and answers go."""

from dataclasses import dataclass
from typing import Any

from store.database import Tx
from store.ids import new_id


@dataclass(frozen=True)
class Place:
    """A thread as its source names it. `address` is what the source's connector needs to post there."""

    source: str
    key: str
    address: dict[str, Any]
    audience: str


@dataclass(frozen=True)
class Thread(Place):
    id: str
    awaits: str | None


def ensure(tx: Tx, place: Place) -> str:
    created = tx.value(
        """insert into threads (id, source, key, address, audience) values (:id, :source, :key, :address, :audience)
           on conflict (workspace, key) do nothing returning id""",
        id=new_id("thr"), source=place.source, key=place.key, address=place.address, audience=place.audience,
    )  # fmt: skip
    return str(created or tx.value("select id from threads where key = :key", key=place.key))


def find(tx: Tx, thread_id: str) -> Thread | None:
    return tx.first(Thread, "select * from threads where id = :id", id=thread_id)


def get(tx: Tx, thread_id: str) -> Thread:
    return tx.one(Thread, "select * from threads where id = :id", id=thread_id)


def set_audience(tx: Tx, thread_id: str, audience: str) -> None:
    tx.run("update threads set audience = :audience where id = :id", id=thread_id, audience=audience)


def set_awaits(tx: Tx, thread_id: str, author: str | None) -> None:
    tx.run(
        "update threads set awaits = :author where id = :id and awaits is distinct from :author",
        id=thread_id, author=author,
    )  # fmt: skip
