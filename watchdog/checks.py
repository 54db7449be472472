"""Checks on the system as a whole. A problem's text is fixed here, so it can hold no workspace's data."""

from collections.abc import Iterator
from dataclasses import dataclass

from ports import vendors
from store import workspaces
from store.coordination import heartbeats
from store.database import Tx
from watchdog import perimeter


@dataclass(frozen=True)
class Problem:
    """`patience` is how many seconds it must last to be worth an alarm: parts restart, and backlogs clear."""

    key: str
    text: str
    patience: float = 10


_ROLES = {"edge": "The edge", "router": "The Router", "worker": "The worker role"}
_SOURCES = {vendor.name: f"The {vendor.label} connector" for vendor in vendors.every() if vendor.table}
_SOURCES |= {"scheduler": "The scheduler", "retention": "The removal of old data"}
_LATE = "now() - interval '5 minutes'"
# A session whose last entry is a reply has had its answer, and is in a long command.
_DELAYS = """select max(delays) from sessions s where state in ('ready', 'running') and delays > 0
               and (select kind from entries where session_id = s.id order by seq desc limit 1) is distinct from 'reply'"""
_BACKLOGS = {
    Problem("inbox", "A Trigger has waited more than five minutes for the policy or the Router."): f"""
        select from triggers where state in ('new', 'triage') and received_at < {_LATE}
        union all select from inbox i join sessions s on s.id = i.session_id
        where s.role = 'router' and i.state <> 'read' and not i.quiet and i.due_at < {_LATE}""",
    Problem("turns", "The Router's turns keep dying, or do not start."): f"""
        select from sessions where role = 'router' and state in ('ready', 'running')
          and (crashes >= 2 or coalesce(lease_until, not_before) < {_LATE})""",
    Problem("outbox", "A message has waited more than five minutes in the outbox."): f"""
        select from outbox where state in ('held', 'pending', 'sending')
          and (not_before < {_LATE} or (attempts > 0 and created_at < {_LATE}))""",
    Problem("delivery", "The latest message could not be delivered."): """
        select from (select state from outbox where kind = 'say' and state in ('sent', 'failed')
                       and trigger_id in (select id from triggers order by seq desc limit 200)
                     order by seq desc limit 1) latest where state = 'failed'""",
    Problem("queue", "Workers have been due for more than five minutes, and none is running."): f"""
        select from sessions where role = 'worker' and state in ('ready', 'running')
          and coalesce(lease_until, not_before) < {_LATE}
          and not exists (select from sessions where role = 'worker' and state = 'running' and lease_until > now())""",
    Problem("waits", "A wait is overdue: a deadline, a schedule or a message has woken nobody."): f"""
        select from schedules where state = 'active' and due_at < {_LATE}
        union all select from sessions where state = 'waiting' and wake_at < {_LATE}
        union all select from inbox i join sessions s on s.id = i.session_id
        where s.state = 'waiting' and s.wake_at is null and i.state <> 'read' and not i.quiet and i.due_at < {_LATE}
        union all select from inbox i join sessions s on s.id = i.session_id
        where s.state = 'waiting' and s.wake_at is null and i.state <> 'read' and i.kind = 'report' and i.due_at < {_LATE} and not exists (
            select from workers c join sessions cs using (workspace, id)
            where c.parent = s.id and not c.quiet and not c.asking and cs.state not in ('done', 'failed', 'stopped'))""",
}


def of_system(tx: Tx) -> Iterator[Problem]:
    if perimeter.breaches(tx):
        yield Problem(
            "perimeter",
            "The database no longer keeps workspaces apart; `select * from spola_perimeter()` says where.",
            0,
        )
    alive = heartbeats.alive(tx)
    for role, name in _ROLES.items():
        theirs = [part.problem for part in alive if part.role == role]
        if None not in theirs:
            yield Problem(role, f"{name} cannot do its work." if theirs else f"{name} is not running.")
    for kind in {
        _SOURCES.get(warning.source, "A source") for part in alive if part.role == "edge" for warning in part.warnings
    }:
        yield Problem(f"source {kind}", f"{kind} is failing; `spola status` says why.")


def of_workspace(tx: Tx) -> Iterator[Problem]:
    """In a paused workspace everything is meant to wait."""
    if workspaces.is_paused(tx):
        return
    delays = tx.value(_DELAYS) or 0
    if delays and _was_denied(tx):
        yield Problem(
            "model", "Work is held up: a model's provider refuses the key, the model's name or the account.", 0
        )
    elif delays >= 4:
        yield Problem("model", "Work is held up: a model or a service keeps failing, or the budget is spent.", 0)
    for problem, sql in _BACKLOGS.items():
        if tx.value(f"select exists ({sql})"):
            yield problem


def _was_denied(tx: Tx) -> bool:
    """Only the notice that people were just given records the cause of an outage."""
    sql = """select exists (select from outbox where starts_with(key, 'notice:') and payload -> 'denied' is not null
                              and created_at > now() - interval '5 minutes')"""
    return bool(tx.value(sql))
