"""Cards: proposed changes that wait for a decision. Each is decided once."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from store.database import Tx
from store.ids import new_id
from store.workers import Worker

Kind = Literal["merge", "workflow"]
State = Literal["proposed", "approved", "merged", "rejected", "conflicted", "superseded"]


@dataclass(frozen=True)
class Card:
    id: str
    kind: Kind
    state: State
    title: str
    content: str  # What a person reads to decide.
    proposal: dict[str, Any]  # What the card's handler applies.
    audience: str
    worker_id: str | None
    decided_by: str | None
    note: str | None
    created_at: datetime


def propose(tx: Tx, worker: Worker, kind: Kind, title: str, content: str, proposal: dict[str, Any]) -> Card:
    """Replaces the Worker's open card of this kind, so that an approval never covers what was not read."""
    if current := open_for(tx, worker.id, kind):
        if current.proposal == proposal:
            return current
        settle(tx, current.id, "superseded", None)
    return tx.one(
        Card,
        """insert into cards (id, kind, title, content, proposal, audience, worker_id)
           values (:id, :kind, :title, :content, :proposal, :audience, :worker) returning *""",
        id=new_id("crd"), kind=kind, title=tx.redact(title), content=tx.redact(content), proposal=proposal,
        audience=worker.audience, worker=worker.id,
    )  # fmt: skip


def open_for(tx: Tx, worker_id: str, kind: Kind) -> Card | None:
    sql = "select * from cards where worker_id = :id and kind = :kind and state = 'proposed'"
    return tx.first(Card, sql, id=worker_id, kind=kind)


def decided(tx: Tx, worker_id: str, kind: Kind, proposal: dict[str, Any]) -> State | None:
    """How a person last decided exactly this proposal."""
    state: State | None = tx.value(
        """select state from cards where worker_id = :id and kind = :kind and proposal = cast(:proposal as jsonb)
             and state in ('approved', 'rejected') order by created_at desc limit 1""",
        id=worker_id, kind=kind, proposal=proposal,
    )  # fmt: skip
    return state


def find(tx: Tx, card_id: str) -> Card | None:
    return tx.first(Card, "select * from cards where id = :id", id=card_id)


def lock(tx: Tx, card_id: str) -> Card | None:
    return tx.first(Card, "select * from cards where id = :id for update", id=card_id)


def every(tx: Tx) -> list[Card]:
    return tx.all(Card, "select * from cards order by created_at")


def settle(tx: Tx, card_id: str, state: State, by: str | None, note: str | None = None) -> Card:
    sql = "update cards set state = :state, decided_by = :by, note = :note where id = :id returning *"
    return tx.one(Card, sql, id=card_id, state=state, by=by, note=note)
