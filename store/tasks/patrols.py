"""What the Watchdog reads of each Worker, and the verdicts that it has given."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Literal

from store.database import Tx
from store.tasks import inbox
from store.tasks.entries import Line

Action = Literal["fine", "nudge", "restart", "escalate"]


@dataclass(frozen=True)
class Counters:
    """All but `log_end` count from a person's last instruction, or in a row."""

    steps: int = 0
    unchanged_steps: int = 0
    crashes: int = 0
    delays: int = 0
    stale: bool = False
    instructed_after: int = 0
    log_end: int = 0


@dataclass(frozen=True)
class Verdict:
    judge: Literal["code", "model"]
    action: Action
    reason: str
    judged: int  # The last entry that it rests on.


@dataclass(frozen=True)
class RecordedVerdict(Verdict):
    """A verdict as it is stored."""

    landed: int
    void: str | None = None
    at: datetime | None = None


def active(tx: Tx) -> list[str]:
    return tx.values(
        """select id from sessions where role = 'worker' and state in ('ready', 'running')
             and not (select paused from workspaces) order by created_at"""
    )


def counters(tx: Tx, worker_id: str) -> Counters:
    return tx.one(
        Counters,
        """select steps, least(unchanged_steps, steps) as unchanged_steps, crashes, delays, stale, instructed_after,
                  (select coalesce(max(seq), 0) from entries where session_id = :id) as log_end
           from workers join sessions using (workspace, id) where id = :id""",
        id=worker_id,
    )


def recent(tx: Tx, worker_id: str, after: int, limit: int) -> list[Line]:
    sql = """select seq, at, body from entries where session_id = :id and seq > :after and kind <> 'note'
             order by seq desc limit :limit"""
    return tx.all(Line, sql, id=worker_id, after=after, limit=limit)[::-1]


def messages(tx: Tx, worker_id: str, limit: int) -> list[str]:
    """The latest of what the Worker was told after its brief, other than by the Watchdog."""
    return tx.values(
        """select concat_ws(' ', t.text, nullif(i.text, '')) from inbox i
           left join triggers t on t.id = i.trigger_id
           where i.session_id = :id and i.state = 'read' and i.sender is distinct from :watchdog
             and t.erased is not true and t.automated is not true
           order by i.seq desc limit :limit""",
        id=worker_id, watchdog=inbox.WATCHDOG, limit=limit,
    )[::-1]  # fmt: skip


def claim_reading(tx: Tx, worker_id: str, upto: int, seconds: float) -> bool:
    """The right to ask the model about the log up to this entry. One Watchdog at a time has it."""
    sql = """insert into readings as r (worker_id, not_before) values (:id, now() + make_interval(secs => :seconds))
             on conflict (workspace, worker_id) do update set not_before = excluded.not_before
             where r.not_before <= now() and r.judged < :upto"""
    return tx.changes(sql, id=worker_id, upto=upto, seconds=seconds)


def end_reading(tx: Tx, worker_id: str, judged: int, pause: float) -> None:
    tx.run(
        """update readings set judged = greatest(judged, :judged), not_before = now() + make_interval(secs => :pause)
           where worker_id = :id""",
        id=worker_id, judged=judged, pause=pause,
    )  # fmt: skip


def record(tx: Tx, worker_id: str, verdict: Verdict, landed: int, void: str | None) -> bool:
    """False if this judge has already given a verdict on these steps."""
    return tx.insert("verdicts", "do nothing", worker_id=worker_id, landed=landed, void=void, **asdict(verdict))


def remedies(tx: Tx, worker_id: str, after: int) -> list[RecordedVerdict]:
    """The remedies that were carried out for log entries later than `after`."""
    sql = """select * from verdicts where worker_id = :id and judged > :after and action <> 'fine' and void is null
             order by seq"""
    return tx.all(RecordedVerdict, sql, id=worker_id, after=after)


def latest(tx: Tx, limit: int) -> list[dict[str, object]]:
    """The last day's remedies, newest first."""
    return tx.dicts(
        """select worker_id as worker, judge, action, reason from verdicts
           where action <> 'fine' and void is null and at > now() - interval '1 day' order by seq desc limit :limit""",
        limit=limit,
    )
