"""How the system stands."""

from typing import Any

from config.models import NO_MODEL
from store import cards, spend, workspaces
from store.coordination import heartbeats
from store.coordination.heartbeats import LiveProcess
from store.database import Tx
from store.tasks import patrols

ROLES = ("edge", "router", "worker")
# Those that live, and those that ended in the last day. Apart, because each has an index of its own.
_WORKERS = """select state, count(*) from (
    select state from sessions where role = 'worker' and state in ('ready', 'running')
    union all select state from sessions where role = 'worker' and state in ('waiting', 'suspended')
    union all select state from sessions where role = 'worker' and state in ('done', 'failed', 'stopped')
                                           and updated_at > now() - interval '1 day') found group by state order by state"""


def problems(tx: Tx) -> list[str]:
    """Why Spola cannot take Triggers and run Workers."""
    found = ((process and process.problem) or f"the {role} is not running" for role, process in _unsound(tx).items())
    return list(dict.fromkeys(found))


def public_problems(tx: Tx, sandbox: str) -> list[str]:
    """For a caller with no key. A part's own words may name workspaces, hosts and paths, so only their kind is told."""
    kinds = {
        "edge": "a connection to Slack is down",
        "router": "Redis is not available",
        "worker": f"Workers cannot start, because their sandbox ({sandbox}) or Redis is not available",
    }
    found = []
    for role, process in _unsound(tx).items():
        if process is None:
            found.append(f"the {role} is not running")
        else:
            found.append(NO_MODEL if process.lacks_model else f"{kinds[role]}; `spola status` has the cause")
    return list(dict.fromkeys(found))


def _unsound(tx: Tx) -> dict[str, LiveProcess | None]:
    """Each role that has no sound process, with one that has a problem. None means that it is not running."""
    alive = heartbeats.alive(tx)
    sound = {process.role for process in alive if process.problem is None}
    return {role: next((item for item in alive if item.role == role), None) for role in ROLES if role not in sound}


def _unheard(tx: Tx) -> list[str]:
    """What Spola said about the hooks of the last day, if it had no channel to say it in."""
    posts = tx.values(
        """select o.id from (select * from triggers order by seq desc limit 1000) about
           join threads t on t.id = about.thread_id and t.source = 'nowhere'
           join outbox o on o.thread_id = t.id and o.trigger_id = about.id
           where about.source in ('ci', 'event') and o.kind = 'say' and o.state = 'sent'
             and o.created_at > now() - interval '1 day' order by o.seq"""
    )
    return [
        f"{tx.workspace}: {len(posts)} post(s) about hooks reached nobody; set slack.home_channel. "
        f"`spola outbox show {latest}` prints the latest"
        for latest in posts[-1:]
    ]


def status(tx: Tx) -> dict[str, Any]:
    alive = heartbeats.alive(tx)
    states = {
        role: [{"node": part.node, "problem": part.problem} for part in alive if part.role == role]
        for role in (*ROLES, "watchdog")
    }
    waiting = tx.run(
        "select count(*), extract(epoch from now() - min(received_at)) from triggers where state in ('new', 'triage', 'queued')"
    ).one()
    by_state: dict[str, int] = dict(tx.run(_WORKERS).all())
    unsent = tx.run("""select count(*), max(error) from outbox where state in ('held', 'pending', 'sending')""").one()
    warnings = [warning.text for part in alive for warning in part.warnings if warning.workspace == tx.workspace]
    day, month = (spend.total(tx, account) for account in spend.periods())
    return {
        "workspace": tx.workspace,
        "running": bool(alive),
        "paused": workspaces.is_paused(tx),
        "problems": problems(tx),
        "warnings": [*warnings, *_unheard(tx)],
        "alarms": sorted({warning.text for part in alive if part.role == "watchdog" for warning in part.warnings}),
        "remedies": patrols.latest(tx, 5),
        "parts": states,
        "waiting_triggers": waiting[0],
        "oldest_waiting_seconds": None if waiting[1] is None else round(float(waiting[1]), 1),
        "queue_depth": by_state.get("ready", 0),
        "workers": by_state,
        "unsent": unsent[0],
        "unsent_error": unsent[1],
        "undelivered": tx.value(
            """select count(*) from (select state, kind from outbox where thread_id in (
                   select thread_id from triggers order by seq desc limit 1000)) recent
               where state = 'failed' and kind = 'say'"""
        ),
        "open_cards": cards.count_waiting(tx, None),
        "spend": {
            "day": round(day.dollars, 4),
            "month": round(month.dollars, 4),
            "unpriced_tokens_today": day.unpriced_tokens,
        },
    }
