"""One patrol: the system's checks, then every active Worker."""

from collections.abc import Sequence
from dataclasses import dataclass

import structlog

from config.settings import Settings
from store.database import Database, StoreDown
from store.tasks import patrols
from watchdog import checks, escalation, remedies
from watchdog.checks import Problem
from watchdog.history import status_of
from watchdog.judge import Judge

log = structlog.get_logger()

_SHORTEST_PAUSE = 0.2


@dataclass(frozen=True)
class Findings:
    problems: Sequence[Problem]
    pause: float  # Until the next patrol.
    complete: bool = True


def patrol(database: Database, settings: Settings, judge: Judge | None) -> Findings:
    """Raises StoreDown. The next patrol comes early where a loop would use up its steps before it."""
    pause = settings.watchdog.interval
    with database.unscoped() as tx:
        problems = list(checks.of_system(tx))
    for workspace in settings.workspaces:
        with database.tx(workspace) as tx:
            problems += checks.of_workspace(tx)
            active = patrols.active(tx)
        for worker_id in active:
            if judge:
                judge.consider(workspace, worker_id)
            try:
                if (spare := _check_worker(database, workspace, worker_id, settings)) is not None:
                    pause = min(pause, max(spare, _SHORTEST_PAUSE))
            except StoreDown:
                raise
            except Exception:  # One Worker's log must not hide the others.
                log.exception("a Worker could not be checked", worker=worker_id)
                problems.append(Problem("unchecked", "A Worker could not be checked; the Watchdog's log says why."))
    return Findings(problems, pause)


def _check_worker(database: Database, workspace: str, worker_id: str, settings: Settings) -> float | None:
    """Returns the seconds within which a looping Worker must be checked again. It never locks a healthy one."""
    with database.tx(workspace) as tx:
        status, now = status_of(tx, worker_id, settings), tx.now()
    if escalation.by_code(status):
        with database.tx(workspace) as tx:
            remedies.from_code(tx, worker_id, settings)
    # A Worker with no move for a whole interval needs no early check, however fast it was before.
    moves = status.history.moves
    is_moving = moves and (now - moves[-1].at).total_seconds() < settings.watchdog.interval
    return escalation.seconds_to_spare(status) if is_moving else None
