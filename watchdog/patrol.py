"""One patrol: the system's checks, then every Worker at work."""

from collections.abc import Sequence
from dataclasses import dataclass

import structlog

from config.settings import Settings
from store.database import Database, StoreDown
from store.tasks import patrols
from watchdog import checks, ladder, remedies
from watchdog.chart import chart_of
from watchdog.checks import Problem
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
                if (spare := _visit(database, workspace, worker_id, settings)) is not None:
                    pause = min(pause, max(spare, _SHORTEST_PAUSE))
            except StoreDown:
                raise
            except Exception:  # One Worker's log must not hide the others.
                log.exception("a Worker could not be checked", worker=worker_id)
                problems.append(Problem("unchecked", "A Worker could not be checked; the Watchdog's log says why."))
    return Findings(problems, pause)


def _visit(database: Database, workspace: str, worker_id: str, settings: Settings) -> float | None:
    """A healthy Worker's session is never locked."""
    with database.tx(workspace) as tx:
        chart, now = chart_of(tx, worker_id, settings), tx.value("select now()")
    if ladder.by_code(chart):
        with database.tx(workspace) as tx:
            remedies.from_code(tx, worker_id, settings)
    # One that has stood still for a whole interval is in no hurry, however fast it was.
    moves = chart.trail.moves
    is_moving = moves and (now - moves[-1].at).total_seconds() < settings.watchdog.interval
    return ladder.seconds_to_spare(chart) if is_moving else None
