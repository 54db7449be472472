"""Initiatives: an ongoing effort, where it stands and what is open. What was decided are the facts that belong to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from config.errors import SpolaError, UsageError
from ports.audience import SEEN
from store.database import Tx, new_id

_LONGEST_STATUS = 2000
_MOST_LOOPS = 50


@dataclass(frozen=True)
class Initiative:
    id: str
    name: str
    audience: str
    state: Literal["open", "closed"]
    status: str
    open_loops: dict[str, datetime]
    opened_by: str
    created_at: datetime
    updated_at: datetime


def open_(tx: Tx, name: str, audience: str, by: str) -> Initiative:
    """If one of that name exists, it is reopened."""
    name = _plain(tx.redact(name))
    if not 0 < len(name) <= 120 or name.startswith("ini_"):
        raise UsageError("an initiative's name takes 1 to 120 characters, and is not an id")
    sql = """insert into initiatives (id, name, audience, opened_by) values (:id, :name, :audience, :by)
             on conflict (workspace, audience, lower(name)) do update set state = 'open', updated_at = now() returning *"""
    return tx.one(Initiative, sql, id=new_id("ini"), name=name, audience=audience, by=by)


def close(tx: Tx, initiative_id: str) -> Initiative:
    sql = "update initiatives set state = 'closed', updated_at = now() where id = :id returning *"
    return tx.one(Initiative, sql, id=initiative_id)


def update(
    tx: Tx,
    initiative_id: str,
    status: str | None = None,
    opened: Sequence[str] = (),
    closed: Sequence[str] = (),
    trigger_ids: Sequence[str] = (),
) -> Initiative:
    """With nothing else given, it only counts as touched. What it writes is erased with any of `trigger_ids`."""
    now = by_id(tx, initiative_id, lock=True)
    gone = {_plain(loop).lower() for loop in closed}
    if unknown := gone - {loop.lower() for loop in now.open_loops}:
        raise UsageError(f"{now.name} has no open loop {min(unknown)!r}")
    loops = {_plain(tx.redact(loop)): datetime.now(UTC) for loop in opened if loop.strip()} | now.open_loops
    loops = {loop: since for loop, since in loops.items() if loop.lower() not in gone}
    if len(status or "") > _LONGEST_STATUS or len(loops) > _MOST_LOOPS or any(len(loop) > 300 for loop in loops):
        raise UsageError(
            f"an initiative holds a status of {_LONGEST_STATUS:,} characters, and {_MOST_LOOPS} open loops of 300 each"
        )
    return tx.one(
        Initiative,
        """update initiatives set status = coalesce(:status, status), open_loops = :loops, updated_at = now(),
                                  sources = (sources - cast(:gone as text[])) || cast(:sources as jsonb)
           where id = :id returning *""",
        id=initiative_id, status=status and tx.redact(status.strip()),
        loops={loop: since.isoformat() for loop, since in loops.items()}, gone=list(now.open_loops.keys() - loops.keys()),
        sources={key: list(trigger_ids) for key in (*(loops.keys() - now.open_loops.keys()), *([] if status is None else [""]))},
    )  # fmt: skip


def erase(tx: Tx, trigger_ids: Sequence[str]) -> None:
    """Takes out each status and loop that rests on one of these messages."""
    sql = """with hit as (select id, array_agg(key) as keys from initiatives, jsonb_each(sources)
                          where jsonb_exists_any(value, cast(:ids as text[])) group by id)
             update initiatives i set status = case when '' = any(keys) then '' else status end,
                                      open_loops = open_loops - keys, sources = sources - keys
             from hit where i.id = hit.id"""
    tx.run(sql, ids=trigger_ids)


def _plain(loop: str) -> str:
    return " ".join(loop.split())


def by_id(tx: Tx, initiative_id: str, lock: bool = False) -> Initiative:
    sql = f"select * from initiatives where id = :id {'for no key update' if lock else ''}"
    return tx.one(Initiative, sql, id=initiative_id)


def find(tx: Tx, named: str, audiences: Sequence[str] | None) -> Initiative | None:
    """By id or name. Among several of one name, an open one comes first, then the order of `audiences`."""
    sql = f"""select * from initiatives where (id = :named or lower(name) = lower(:named)) and {SEEN}
              order by state = 'open' desc, array_position(cast(:audiences as text[]), audience), audience = 'team' desc limit 1"""
    return tx.first(Initiative, sql, named=_plain(named), audiences=audiences)


def get(tx: Tx, named: str, audiences: Sequence[str] | None) -> Initiative:
    if found := find(tx, named, audiences):
        return found
    raise SpolaError(f"there is no initiative {named[:120]} in workspace {tx.workspace}")


def every(tx: Tx, audiences: Sequence[str] | None, closed: bool = False, limit: int = 1000) -> list[Initiative]:
    """The latest touched first."""
    sql = f"""select * from initiatives where (state = 'open' or :closed) and {SEEN}
              order by state = 'open' desc, updated_at desc limit :limit"""
    return tx.all(Initiative, sql, audiences=audiences, closed=closed, limit=limit)


def latest_tasks(tx: Tx, initiative_id: str, audiences: Sequence[str] | None) -> Sequence[Sequence[str]]:
    """The id, state, title and outcome of each."""
    sql = f"""select id, s.state, title, outcome from workers join sessions s using (workspace, id)
              where initiative_id = :id and outcome <> '' and {SEEN} order by s.updated_at desc limit 5"""
    return tx.run(sql, id=initiative_id, audiences=audiences).all()
