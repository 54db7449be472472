"""How the system stands."""

from typing import Any

from store import card_queue, parts, patrols, spend, workspaces
from store.database import Tx

ROLES = ("edge", "router", "worker")
# Those that live, and those that ended in the last day. Apart, because each has an index of its own.
_WORKERS = """select state, count(*) from (
    select state from sessions where role = 'worker' and state in ('ready', 'running')
    union all select state from sessions where role = 'worker' and state in ('waiting', 'suspended')
    union all select state from sessions where role = 'worker' and state in ('done', 'failed', 'stopped')
                                           and updated_at > now() - interval '1 day') found group by state order by state"""


def problems(tx: Tx) -> list[str]:
    """Why Spola cannot take Triggers and run Workers. One sound process for each role is enough."""
    alive, found = parts.alive(tx), []
    for role in ROLES:
        theirs = [part.problem for part in alive if part.role == role]
        if None not in theirs:
            found.append(next(filter(None, theirs), f"the {role} is not running"))
    return list(dict.fromkeys(found))


def status(tx: Tx) -> dict[str, Any]:
    alive = parts.alive(tx)
    states = {
        role: [{"node": part.node, "problem": part.problem} for part in alive if part.role == role]
        for role in (*ROLES, "watchdog")
    }
    waiting = tx.run(
        "select count(*), extract(epoch from now() - min(received_at)) from triggers where state in ('new', 'triage', 'queued')"
    ).one()
    by_state: dict[str, int] = dict(tx.run(_WORKERS).all())
    unsent = tx.run("""select count(*), max(error) from outbox where state in ('held', 'pending', 'sending')""").one()
    day, month = (spend.total(tx, account) for account in spend.periods())
    return {
        "workspace": tx.workspace,
        "running": bool(alive),
        "paused": workspaces.is_paused(tx),
        "problems": problems(tx),
        "warnings": [warning for part in alive for warning in part.warnings if warning.startswith(f"{tx.workspace}: ")],
        "alarms": sorted({warning for part in alive if part.role == "watchdog" for warning in part.warnings}),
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
        "open_cards": card_queue.length(tx, None),
        "spend": {
            "day": round(day.dollars, 4),
            "month": round(month.dollars, 4),
            "unpriced_tokens_today": day.unpriced_tokens,
        },
    }
