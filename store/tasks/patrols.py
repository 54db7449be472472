"""What the Watchdog reads of each Worker and of overdue work, and the verdicts that it has given."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from store.database import Tx
from store.tasks import inbox
from store.tasks.entries import Line

Action = Literal["fine", "nudge", "restart", "escalate"]
Backlog = Literal["inbox", "turns", "outbox", "delivery", "queue", "waits"]

_LATE = "now() - interval '5 minutes'"
_UNREAD = f"select from inbox i join sessions s on s.id = i.session_id where i.state <> 'read' and i.due_at < {_LATE}"
_BACKLOGS: dict[Backlog, str] = {
    "inbox": f"""
        select from triggers where state in ('new', 'triage') and received_at < {_LATE}
        union all {_UNREAD} and s.role = 'router' and not i.quiet""",
    "turns": f"""
        select from sessions where role = 'router' and state in ('ready', 'running')
          and (crashes >= 2 or coalesce(lease_until, not_before) < {_LATE})""",
    "outbox": f"""
        select from outbox where state in ('pending', 'sending')
          and (not_before < {_LATE} or (attempts > 0 and created_at < {_LATE}))""",
    "delivery": """
        select from (select state from outbox where kind = 'say' and state in ('sent', 'failed')
                       and trigger_id in (select id from triggers order by seq desc limit 200)
                     order by seq desc limit 1) latest where state = 'failed'""",
    "queue": f"""
        select from sessions where role = 'worker' and state in ('ready', 'running')
          and coalesce(lease_until, not_before) < {_LATE}
          and not exists (select from sessions where role = 'worker' and state = 'running' and lease_until > now())""",
    "waits": f"""
        select from schedules where state = 'active' and due_at < {_LATE}
        union all select from sessions where state = 'waiting' and wake_at < {_LATE}
        union all {_UNREAD} and s.state = 'waiting' and s.wake_at is null and (not i.quiet or i.kind = 'report' and not exists (
            select from workers c join sessions cs using (workspace, id)
            where c.parent = s.id and not c.quiet and not c.asking and cs.state not in ('done', 'failed', 'stopped')))""",
}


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
    sql = """select id from sessions where role = 'worker' and state in ('ready', 'running')
               and not (select paused from workspaces) order by created_at"""
    return tx.values(sql)


def counters(tx: Tx, worker_id: str) -> Counters:
    sql = """select steps, least(unchanged_steps, steps) as unchanged_steps, crashes, delays, stale, instructed_after,
                    (select coalesce(max(seq), 0) from entries where session_id = :id) as log_end
             from workers join sessions using (workspace, id) where id = :id"""
    return tx.one(Counters, sql, id=worker_id)


def recent(tx: Tx, worker_id: str, after: int, limit: int) -> list[Line]:
    sql = """select seq, at, body from entries where session_id = :id and seq > :after and kind <> 'note'
             order by seq desc limit :limit"""
    return tx.all(Line, sql, id=worker_id, after=after, limit=limit)[::-1]


def messages(tx: Tx, worker_id: str, limit: int) -> list[str]:
    """The latest of what the Worker was told after its brief, other than by the Watchdog."""
    sql = """select concat_ws(' ', t.text, nullif(i.text, '')) from inbox i
             left join triggers t on t.id = i.trigger_id
             where i.session_id = :id and i.state = 'read' and i.sender is distinct from :watchdog
               and t.erased is not true and t.automated is not true
             order by i.seq desc limit :limit"""
    return tx.values(sql, id=worker_id, watchdog=inbox.WATCHDOG, limit=limit)[::-1]


def claim_reading(tx: Tx, worker_id: str, upto: int, seconds: float) -> bool:
    """The right to ask the model about the log up to this entry. One Watchdog at a time has it."""
    sql = """insert into readings as r (worker_id, not_before) values (:id, now() + make_interval(secs => :seconds))
             on conflict (workspace, worker_id) do update set not_before = excluded.not_before
             where r.not_before <= now() and r.judged < :upto"""
    return tx.changes(sql, id=worker_id, upto=upto, seconds=seconds)


def end_reading(tx: Tx, worker_id: str, judged: int, pause: float) -> None:
    sql = """update readings set judged = greatest(judged, :judged), not_before = now() + make_interval(secs => :pause)
             where worker_id = :id"""
    tx.run(sql, id=worker_id, judged=judged, pause=pause)


def record(tx: Tx, worker_id: str, verdict: Verdict, landed: int, void: str | None) -> bool:
    """False if this judge has already given a verdict on these steps."""
    return tx.insert("verdicts", "do nothing", worker_id=worker_id, landed=landed, void=void, **vars(verdict))


def remedies(tx: Tx, worker_id: str, after: int) -> list[RecordedVerdict]:
    """The remedies that were carried out for log entries later than `after`."""
    sql = """select * from verdicts where worker_id = :id and judged > :after and action <> 'fine' and void is null
             order by seq"""
    return tx.all(RecordedVerdict, sql, id=worker_id, after=after)


def latest(tx: Tx, limit: int) -> list[dict[str, object]]:
    """The last day's remedies, newest first."""
    sql = """select worker_id as worker, judge, action, reason from verdicts
             where action <> 'fine' and void is null and at > now() - interval '1 day' order by seq desc limit :limit"""
    return tx.dicts(sql, limit=limit)


def backlogs(tx: Tx) -> list[Backlog]:
    return [backlog for backlog, sql in _BACKLOGS.items() if tx.exists(sql)]


def most_delays(tx: Tx) -> int:
    """The most outages in a row that hold up one session. One whose last entry is a reply is only in a long command."""
    sql = """select coalesce(max(delays), 0) from sessions s where state in ('ready', 'running') and delays > 0
               and (select kind from entries where session_id = s.id order by seq desc limit 1) is distinct from 'reply'"""
    return int(tx.value(sql))


def was_denied(tx: Tx) -> bool:
    """Only the notice that people were just given records the cause of an outage."""
    sql = """select from outbox where starts_with(key, 'notice:') and payload -> 'denied' is not null
               and created_at > now() - interval '5 minutes'"""
    return tx.exists(sql)
