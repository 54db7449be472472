"""One patrol: checks on the system as a whole, then on every active Worker."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import structlog

from config.settings import Settings
from ports import vendors
from store import workspaces
from store.coordination import heartbeats
from store.database import Database, StoreDown, Tx
from store.tasks import patrols
from watchdog import escalation
from watchdog.alarm import Problem
from watchdog.history import status_of
from watchdog.judge import Judge

log = structlog.get_logger()

_SHORTEST_PAUSE = 0.2
_ROLES = {"edge": "The edge", "router": "The Router", "worker": "The worker role"}
_OWN_SOURCES = {"scheduler": "The scheduler", "retention": "The removal of old data"}
_BACKLOGS: dict[patrols.Backlog, str] = {
    "inbox": "A Trigger has waited more than five minutes for the policy or the Router.",
    "turns": "The Router's turns keep dying, or do not start.",
    "outbox": "A message has waited more than five minutes in the outbox.",
    "delivery": "The latest message could not be delivered.",
    "queue": "Workers have been due for more than five minutes, and none is running.",
    "waits": "A wait is overdue: a deadline, a schedule or a message has woken nobody.",
}


@dataclass(frozen=True)
class Findings:
    problems: Sequence[Problem]
    pause: float  # Until the next patrol.
    complete: bool = True


def patrol(database: Database, settings: Settings, judge: Judge | None) -> Findings:
    """Raises StoreDown. The next patrol comes early where a loop would use up its steps before it."""
    pause = settings.watchdog.interval
    with database.unscoped() as tx:
        problems = list(system_problems(tx))
    for workspace in settings.workspaces:
        with database.tx(workspace) as tx:
            problems += workspace_problems(tx)
            active = patrols.active(tx)
        for worker_id in active:
            if judge:
                judge.consider(workspace, worker_id)
            try:
                pause = min(pause, max(_check_worker(database, workspace, worker_id, settings), _SHORTEST_PAUSE))
            except StoreDown:
                raise
            except Exception:  # One Worker's log must not hide the others.
                log.exception("a Worker could not be checked", worker=worker_id)
                problems.append(Problem("unchecked", "A Worker could not be checked; the Watchdog's log says why."))
    return Findings(problems, pause)


def _check_worker(database: Database, workspace: str, worker_id: str, settings: Settings) -> float:
    """Returns the seconds within which a looping Worker must be checked again. It never locks a healthy one."""
    with database.tx(workspace) as tx:
        status, now = status_of(tx, worker_id, settings), tx.now()
    if escalation.by_code(status):
        with database.tx(workspace) as tx:
            escalation.from_code(tx, worker_id, settings)
    # A Worker with no move for a whole interval needs no early check, however fast it was before.
    moves = status.history.moves
    is_moving = moves and (now - moves[-1].at).total_seconds() < settings.watchdog.interval
    return escalation.seconds_to_spare(status) if is_moving else math.inf


def system_problems(tx: Tx) -> Iterator[Problem]:
    if workspaces.breaches(tx):
        text = "The database no longer keeps workspaces apart; `select * from spola_perimeter()` says where."
        yield Problem("perimeter", text, 0)
    alive = heartbeats.alive(tx)
    for role, name in _ROLES.items():
        theirs = [process.problem for process in alive if process.role == role]
        if None not in theirs:
            yield Problem(role, f"{name} cannot do its work." if theirs else f"{name} is not running.")
    sources = _OWN_SOURCES | {each.name: f"The {each.label} connector" for each in vendors.every() if each.table}
    failing = (warning.source for process in alive if process.role == "edge" for warning in process.warnings)
    for kind in {sources.get(source, "A source") for source in failing}:
        yield Problem(f"source {kind}", f"{kind} is failing; `spola status` says why.")


def workspace_problems(tx: Tx) -> Iterator[Problem]:
    """In a paused workspace everything is meant to wait."""
    if workspaces.is_paused(tx):
        return
    delays = patrols.most_delays(tx)
    if delays and patrols.was_denied(tx):
        text = "Work is held up: a model's provider refuses the key, the model's name or the account."
        yield Problem("model", text, 0)
    elif delays >= 4:
        yield Problem("model", "Work is held up: a model or a service keeps failing, or the budget is spent.", 0)
    yield from (Problem(backlog, _BACKLOGS[backlog]) for backlog in patrols.backlogs(tx))
