"""Tasks that Workers have handed to remote agents. Whoever changes one has locked its Worker's row."""

from dataclasses import dataclass
from typing import Any, Literal

from store.database import Tx
from store.intake import cursors
from store.outbox import Row
from store.tasks import sessions


@dataclass(frozen=True)
class Delegation:
    id: str
    worker_id: str
    agent: str
    state: Literal["sending", "working", "asking", "ended"]
    turn: int
    task_id: str | None
    context_id: str | None
    question: str | None
    seconds: float


def add(tx: Tx, delegation_id: str, worker_id: str, agent: str, seconds: float) -> None:
    tx.insert("delegations", id=delegation_id, worker_id=worker_id, agent=agent, seconds=seconds)


def update(tx: Tx, delegation: Delegation, /, **columns: object) -> None:
    tx.update("delegations", delegation.id, **columns)


def get(tx: Tx, delegation_id: str) -> Delegation:
    return tx.one(Delegation, "select * from delegations where id = :id", id=delegation_id)


def open_of(tx: Tx, worker_id: str) -> list[Delegation]:
    sql = "select * from delegations where worker_id = :id and state <> 'ended' order by created_at"
    return tx.all(Delegation, sql, id=worker_id)


def is_waiting(tx: Tx, worker_id: str) -> bool:
    """Whether a remote agent owes the Worker an answer."""
    return any(item.state != "asking" for item in open_of(tx, worker_id))


@dataclass(frozen=True)
class Watched(Delegation):
    late: bool
    unsent: bool  # An erasure or a restore has cancelled its message.


def watched(tx: Tx) -> list[Watched]:
    sql = """select *, coalesce(deadline < now(), false) as late, state = 'sending' and not exists (
                 select from outbox where lane = d.id and state in ('pending', 'sending')) as unsent
             from delegations d where state <> 'ended' and state <> 'asking'"""
    return tx.all(Watched, sql)


def lock_if_current(tx: Tx, seen: Delegation) -> bool:
    sessions.lock(tx, seen.worker_id)
    now = get(tx, seen.id)
    return (now.state, now.turn) == (seen.state, seen.turn)


def address(tx: Tx, row: Row) -> dict[str, Any]:
    """Read at delivery, because a cancel may be committed before the task's id is known."""
    delegation = get(tx, row.lane)
    return {"task_id": delegation.task_id, "context_id": delegation.context_id}


def own_id(tx: Tx) -> str:
    """This workspace's link in a chain of delegations."""
    return str(tx.value("select a2a_id from workspaces"))


def chains_behind(tx: Tx, worker_id: str, key: str) -> list[list[str]]:
    """The chains, stored under `key`, of the requests that reached this Worker or its ancestors."""
    sql = """with recursive line as (
                 select id, parent, thread_id from workers where id = :id
                 union select w.id, w.parent, w.thread_id from workers w join line on w.id = line.parent)
             select detail -> cast(:key as text) from triggers
             where source = 'a2a' and jsonb_exists(detail, :key) and thread_id in (
                 select thread_id from line
                 union select thread_id from subscriptions where worker_id in (select id from line))
             order by seq"""
    return tx.values(sql, id=worker_id, key=key)


def put_summary(tx: Tx, agent: str, url: str, summary: str) -> None:
    """Keeps what a remote agent's card says of it."""
    cursors.put(tx, f"a2a card {agent}", {"url": url, "summary": tx.redact(summary)})


def summary(tx: Tx, agent: str, url: str) -> str | None:
    known = cursors.get(tx, f"a2a card {agent}")
    return known["summary"] if known and known["url"] == url else None
