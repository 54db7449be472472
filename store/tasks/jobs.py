"""Background jobs, which run on the Worker queue. There is one for each kind and subject. The schema calls them chores."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from store.database import Tx, new_id
from store.tasks.sessions import LEASE_SECONDS

Kind = Literal["digest", "embed", "replay", "coherence"]

_YIELD_SECONDS = 2
# A Worker's digest waits for work that was requested before that Worker ended, since such work cannot rely on it.
# It waits up to a minute while Workers are queued, and a few seconds while many are running. A new request ends the wait.
_YIELDS = """kind = 'digest' and attempts = 0 and exists (
    select from sessions ended where ended.id = chores.subject and state in ('done', 'failed', 'stopped')
      and (updated_at > now() - interval '1 minute' and exists (
               select from sessions where role = 'worker' and state = 'ready' and not_before <= now())
           or updated_at > now() - interval '6 seconds' and 4 <= (
               select count(*) from sessions where role = 'worker' and state = 'running'))
      and not exists (select from triggers where received_at >= ended.updated_at
                        and source not in ('worker', 'system') and verdict in ('explicit', 'inferred')))"""


@dataclass(frozen=True)
class BackgroundJob:
    id: str
    kind: Kind
    subject: str
    attempts: int
    turn: int


def put(tx: Tx, kind: Kind, subject: str = "", after: float = 0) -> None:
    """If the job exists already, it is moved to the new time. If it is running, it runs once more."""
    sql = """insert into chores (id, kind, subject, not_before) values (:id, :kind, :subject, now() + make_interval(secs => :after))
             on conflict (workspace, kind, subject)
             do update set not_before = excluded.not_before, turn = chores.turn + 1, attempts = 0 returning id"""
    job_id = tx.value(sql, id=new_id("job"), kind=kind, subject=subject, after=after)
    if not after:
        tx.wake("chore", job_id)


def ensure(tx: Tx, kind: Kind, within: float) -> None:
    """Schedules a recurring job. One that is due earlier stays so, and a restart therefore does not postpone it."""
    keep_earlier = "(workspace, kind, subject) do update set not_before = least(chores.not_before, excluded.not_before)"
    tx.insert("chores", keep_earlier, id=new_id("job"), kind=kind, subject="", not_before=timedelta(seconds=within))


def hasten(tx: Tx, kind: Kind, subject: str) -> None:
    """Makes the job due now, unless it has been tried already."""
    sql = "update chores set not_before = now() where kind = :kind and subject = :subject and attempts = 0 returning id"
    if job_id := tx.value(sql, kind=kind, subject=subject):
        tx.wake("chore", job_id)


def hasten_digests(tx: Tx) -> None:
    """Ends the wait of Workers' digests, so that the task of a new request starts with their facts."""
    sql = """update chores set not_before = now() where id in (
                 select id from chores where kind = 'digest' and starts_with(subject, 'wrk_') and attempts = 0
                   and not_before between now() and now() + make_interval(secs => :seconds) for update skip locked)
             returning id"""
    for job_id in tx.values(sql, seconds=2 * _YIELD_SECONDS):
        tx.wake("chore", job_id)


def is_imminent(tx: Tx, kind: Kind, subjects: Sequence[str]) -> bool:
    """Whether one of them is due or about to be, or on its first try."""
    sql = """select from chores where kind = :kind and subject = any(:subjects) and not (select paused from workspaces)
               and (not_before <= now() + make_interval(secs => :soon) or attempts = 1)"""
    return tx.exists(sql, kind=kind, subjects=subjects, soon=2 * _YIELD_SECONDS)


def claim(tx: Tx, job_id: str) -> BackgroundJob | None:
    sql = f"""update chores set not_before = now() + make_interval(secs => :seconds)
              where id = :id and not_before <= now() and {_YIELDS}"""
    tx.run(sql, id=job_id, seconds=_YIELD_SECONDS)
    sql = """update chores set not_before = now() + make_interval(secs => :lease), turn = turn + 1, attempts = attempts + 1
             where id = :id and not_before <= now() and not (select paused from workspaces) returning *"""
    return tx.first(BackgroundJob, sql, id=job_id, lease=LEASE_SECONDS)


def postpone(tx: Tx, job: BackgroundJob, seconds: float = LEASE_SECONDS, counts: bool = True) -> None:
    """By default this renews the lease. If `counts` is false, the attempt does not count as one."""
    sql = """update chores set not_before = now() + make_interval(secs => :seconds), attempts = attempts - :refund
             where id = :id and turn = :turn"""
    tx.run(sql, id=job.id, turn=job.turn, seconds=seconds, refund=int(not counts))


def cancel(tx: Tx, kind: Kind, subject: str) -> None:
    tx.run("delete from chores where kind = :kind and subject = :subject", kind=kind, subject=subject)


def finish(tx: Tx, job: BackgroundJob) -> None:
    tx.run("delete from chores where id = :id and turn = :turn", id=job.id, turn=job.turn)
