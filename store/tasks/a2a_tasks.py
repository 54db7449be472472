"""The tasks that callers have given us over A2A. Each is one thread, and belongs to one key."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from store.database import Tx

State = Literal["submitted", "working", "input_required", "completed", "failed", "canceled"]

ENDED = ("completed", "failed", "canceled")


@dataclass(frozen=True)
class Task:
    id: str  # Its thread's.
    key_id: str
    context_id: str
    state: State  # As it was last seen. An end is final.
    updated_at: datetime

    @property
    def ended(self) -> bool:
        return self.state in ENDED


@dataclass(frozen=True)
class Wanted:
    context_id: str | None = None
    state: str | None = None
    since: datetime | None = None


def ensure(tx: Tx, thread_id: str, key_id: str, context_id: str) -> None:
    tx.insert("a2a_tasks", "do nothing", id=thread_id, key_id=key_id, context_id=context_id)


def find(tx: Tx, key_id: str, task_id: str, lock: bool = False) -> Task | None:
    sql = "select * from a2a_tasks where id = :id and key_id = :key" + (" for no key update" if lock else "")
    return tx.first(Task, sql, id=task_id, key=key_id)


def set_state(tx: Tx, task: Task, state: State) -> Task:
    sql = "update a2a_tasks set state = :state, updated_at = clock_timestamp() where id = :id returning *"
    return tx.one(Task, sql, id=task.id, state=state)


def open_ids(tx: Tx, key_id: str) -> list[str]:
    sql = "select id from a2a_tasks where key_id = :key and state <> all(:ended) order by updated_at"
    return tx.values(sql, key=key_id, ended=ENDED)


def page(tx: Tx, key_id: str, wanted: Wanted, after: tuple[datetime, str] | None, size: int) -> tuple[list[Task], int]:
    """The latest first, and how many there are on all pages."""
    matching = """from a2a_tasks where key_id = :key and context_id = coalesce(:context_id, context_id)
                    and state = coalesce(:state, state) and updated_at >= coalesce(:since, updated_at)"""
    at, task_id = after or (None, "")
    sql = f"""select * {matching} and (updated_at, id) < (coalesce(:at, cast('infinity' as timestamptz)), :id)
              order by updated_at desc, id desc limit :size"""
    found = tx.all(Task, sql, key=key_id, at=at, id=task_id, size=size, **vars(wanted))
    return found, int(tx.value(f"select count(*) {matching}", key=key_id, **vars(wanted)))


def pulse(tx: Tx, task_id: str) -> str:
    """One cheap read that changes with nearly everything that happens to a task."""
    sql = """select md5(concat(
                 (select state from a2a_tasks where id = :id),
                 (select string_agg(state, '' order by seq) from triggers where thread_id = :id),
                 (select string_agg(state, '' order by seq) from outbox where thread_id = :id),
                 (select string_agg(state, '' order by id) from sessions
                  where id in (select worker_id from subscriptions where thread_id = :id))))"""
    return str(tx.value(sql, id=task_id))
