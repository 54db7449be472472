"""Background jobs, stored under the name "chore". Asking twice for the same job makes one. They share the Workers' queue."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from store.database import WAKE_CHANNEL, Tx
from store.ids import new_id
from store.tasks.sessions import LEASE_SECONDS

Kind = Literal["digest", "embed", "replay", "coherence"]

_YIELD_SECONDS = 2
# The digest of a Worker lets those go first that were asked for before it ended, and so can expect nothing of it: for a
# minute those that wait for a slot, and for a few seconds a burst of running ones. A newer request ends that.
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
    """A job that waits is put off until the new time. One that is running runs again."""
    job_id = tx.value(
        """insert into chores (id, kind, subject, not_before) values (:id, :kind, :subject, now() + make_interval(secs => :after))
           on conflict (workspace, kind, subject)
           do update set not_before = excluded.not_before, turn = chores.turn + 1, attempts = 0 returning id""",
        id=new_id("job"), kind=kind, subject=subject, after=after,
    )  # fmt: skip
    if not after:
        tx.wake("chore", job_id)


def ensure(tx: Tx, kind: Kind, within: float) -> None:
    """For a job that recurs. A restart does not put it off."""
    tx.run(
        """insert into chores (id, kind, subject, not_before) values (:id, :kind, '', now() + make_interval(secs => :within))
           on conflict (workspace, kind, subject) do update set not_before = least(chores.not_before, excluded.not_before)""",
        id=new_id("job"), kind=kind, within=within,
    )  # fmt: skip


def hasten(tx: Tx, kind: Kind, subject: str) -> None:
    """For one that waits for its first try."""
    sql = "update chores set not_before = now() where kind = :kind and subject = :subject and attempts = 0 returning id"
    if job_id := tx.value(sql, kind=kind, subject=subject):
        tx.wake("chore", job_id)


def hasten_digests(tx: Tx) -> None:
    """A request has come, and its task is to open with what earlier ones taught."""
    tx.run(
        """with hastened as (update chores set not_before = now() where id in (
               select id from chores where kind = 'digest' and starts_with(subject, 'wrk_') and attempts = 0
                 and not_before between now() and now() + make_interval(secs => :seconds) for update skip locked)
               returning workspace, id)
           select pg_notify(:channel, concat_ws(' ', 'chore', workspace, id)) from hastened""",
        seconds=2 * _YIELD_SECONDS, channel=WAKE_CHANNEL,
    )  # fmt: skip


def is_at_hand(tx: Tx, kind: Kind, subjects: Sequence[str]) -> bool:
    """Whether one of them is due or about to be, or on its first try."""
    return bool(
        tx.value(
            """select exists (select from chores where kind = :kind and subject = any(:subjects)
                   and (not_before <= now() + make_interval(secs => :soon) or attempts = 1)
                   and not (select paused from workspaces))""",
            kind=kind, subjects=list(subjects), soon=2 * _YIELD_SECONDS,
        )
    )  # fmt: skip


def claim(tx: Tx, job_id: str) -> BackgroundJob | None:
    sql = f"""update chores set not_before = now() + make_interval(secs => :seconds)
              where id = :id and not_before <= now() and {_YIELDS}"""
    tx.run(sql, id=job_id, seconds=_YIELD_SECONDS)
    return tx.first(
        BackgroundJob,
        """update chores set not_before = now() + make_interval(secs => :lease), turn = turn + 1, attempts = attempts + 1
           where id = :id and not_before <= now() and not (select paused from workspaces) returning *""",
        id=job_id, lease=LEASE_SECONDS,
    )  # fmt: skip


def postpone(tx: Tx, job: BackgroundJob, seconds: float = LEASE_SECONDS, counts: bool = True) -> None:
    """Also renews the lease."""
    tx.run(
        """update chores set not_before = now() + make_interval(secs => :seconds), attempts = attempts - :refund
           where id = :id and turn = :turn""",
        id=job.id, turn=job.turn, seconds=seconds, refund=int(not counts),
    )  # fmt: skip


def cancel(tx: Tx, kind: Kind, subject: str) -> None:
    tx.run("delete from chores where kind = :kind and subject = :subject", kind=kind, subject=subject)


def finish(tx: Tx, job: BackgroundJob) -> None:
    tx.run("delete from chores where id = :id and turn = :turn", id=job.id, turn=job.turn)
