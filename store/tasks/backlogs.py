"""Work that is overdue or held up, for the Watchdog's checks."""

from typing import Literal

from store.database import Tx

Backlog = Literal["inbox", "turns", "outbox", "delivery", "queue", "waits"]

_LATE = "now() - interval '5 minutes'"
_QUERIES: dict[Backlog, str] = {
    "inbox": f"""
        select from triggers where state in ('new', 'triage') and received_at < {_LATE}
        union all select from inbox i join sessions s on s.id = i.session_id
        where s.role = 'router' and i.state <> 'read' and not i.quiet and i.due_at < {_LATE}""",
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
        union all select from inbox i join sessions s on s.id = i.session_id
        where s.state = 'waiting' and s.wake_at is null and i.state <> 'read' and not i.quiet and i.due_at < {_LATE}
        union all select from inbox i join sessions s on s.id = i.session_id
        where s.state = 'waiting' and s.wake_at is null and i.state <> 'read' and i.kind = 'report' and i.due_at < {_LATE} and not exists (
            select from workers c join sessions cs using (workspace, id)
            where c.parent = s.id and not c.quiet and not c.asking and cs.state not in ('done', 'failed', 'stopped'))""",
}


def found(tx: Tx) -> list[Backlog]:
    return [backlog for backlog, sql in _QUERIES.items() if tx.exists(sql)]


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
