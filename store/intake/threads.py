"""Threads: where Triggers come from and answers go."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from store.database import Tx, clean
from store.ids import new_id

# Fronts of Spola's own. Each reads its answers from the outbox, so nothing is sent anywhere.
DIRECT = ("cli", "console", "mcp", "a2a")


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
    muted: bool


def on_github(repo: str, number: int, audience: str) -> Place:
    """An issue or a pull request; they share their numbers."""
    return Place("github", f"github:{repo.lower()}#{number}", {"repo": repo, "number": number}, audience)


def ensure(tx: Tx, place: Place) -> str:
    return ensure_all(tx, [place])[place.key]


def ensure_all(tx: Tx, places: Sequence[Place]) -> dict[str, str]:
    """Their ids, by key. Where a key comes twice, its first place counts."""
    first = {clean(place.key): place for place in reversed(places)}
    # In the order of their keys, so that two batches cannot wait for each other.
    rows = [vars(first[key]) | {"id": new_id("thr")} for key in sorted(first)]
    created = tx.run(
        """insert into threads (id, source, key, address, audience)
           select * from jsonb_to_recordset(cast(:given as jsonb) -> 'rows')
               as given (id text, source text, key text, address jsonb, audience text)
           on conflict (workspace, key) do nothing returning key, id""",
        given={"rows": rows},
    )
    ids: dict[str, str] = dict(created.all())
    for key in first.keys() - ids.keys():
        ids[key] = tx.value("select id from threads where key = :key", key=key)
    return {place.key: ids[clean(place.key)] for place in places}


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


def set_muted(tx: Tx, thread_id: str, muted: bool) -> None:
    tx.run("update threads set muted = :muted where id = :id", id=thread_id, muted=muted)


def settle(tx: Tx, thread_id: str, key: str, address: dict[str, Any]) -> None:
    """A thread that began with a post of ours takes that post's address, so that answers to it arrive here."""
    tx.run(
        """update threads set address = :address,
                              key = case when exists (select from threads where key = :key) then key else :key end
           where id = :id""",
        id=thread_id, key=key, address=address,
    )  # fmt: skip
