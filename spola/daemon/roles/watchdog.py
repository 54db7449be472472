"""The watchdog role. Patrols run on one thread and the alarm on another, so that a hung database raises the alarm too."""

import queue

import structlog

from config.errors import SpolaError
from spola.daemon.supervisor import Lifecycle, in_background
from spola.daemon.wiring import Wiring
from store.coordination.heartbeats import ProcessWarning
from store.database import StoreDown
from store.migrate import make_tables
from watchdog.alarm import Alarm, Problem
from watchdog.judge import Judge
from watchdog.patrol import Findings, patrol

log = structlog.get_logger()

_HUNG_SECONDS = 15
_STORE_DOWN = Problem("postgresql", "PostgreSQL cannot be reached.", 3)
_STORE_HUNG = Problem("postgresql", "PostgreSQL does not answer.", 0)
_BROKEN = Problem("patrol", "The Watchdog cannot patrol; its log says why.", 3)


class WatchdogRole:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring, self._settings = wiring, wiring.config.settings
        self._caller = wiring.caller("watchdog")
        self._prepared = False

    def __call__(self, lifecycle: Lifecycle) -> None:
        self._lifecycle = lifecycle
        lifecycle.run_until_stopping(self._keep_alarm)

    def _keep_alarm(self) -> None:
        wiring, settings = self._wiring, self._settings.watchdog
        # Made after the fork, so that a restarted process reads which alarms were sent already.
        alarm = self._alarm = Alarm(settings, wiring.config.home / "alarms.json")
        judge = Judge(wiring.database, self._settings, self._caller) if self._caller else None
        reports: queue.SimpleQueue[Findings] = queue.SimpleQueue()
        in_background("patrol", lambda: self._keep_patrolling(judge, reports))
        while True:
            try:
                findings = reports.get(timeout=settings.interval + _HUNG_SECONDS)
            except queue.Empty:
                if self._lifecycle.stopping.is_set():
                    return
                alarm.update([_STORE_HUNG], complete=False)
                continue
            while not reports.empty():  # If the alarm address was slow, only the newest findings count.
                findings = reports.get()
            own = [Problem("judge", judge.problem, 0)] if judge and judge.problem else []
            alarm.update([*findings.problems, *own], findings.complete)
            alarm.beat()

    def _keep_patrolling(self, judge: Judge | None, reports: queue.SimpleQueue[Findings]) -> None:
        # The model is first asked one interval after the start, so that restarts cannot multiply its calls.
        findings = self._patrol(None)
        reports.put(findings)
        while not self._lifecycle.stopping.wait(findings.pause):
            findings = self._patrol(judge)
            reports.put(findings)

    def _warnings(self) -> list[ProcessWarning]:
        return [ProcessWarning(text) for text in self._alarm.active_problems]

    def _patrol(self, judge: Judge | None) -> Findings:
        wiring = self._wiring
        try:
            if not self._prepared:
                make_tables(wiring.database, wiring.config.settings.workspaces)
                wiring.beat("watchdog", self._lifecycle, lambda: None, self._warnings)
                self._prepared = True
            return patrol(wiring.database, self._settings, judge)
        except Exception as error:
            log.warning("a patrol failed", error=error, exc_info=not isinstance(error, SpolaError))
            problem = _STORE_DOWN if isinstance(error, StoreDown) else _BROKEN
            return Findings([problem], min(self._settings.watchdog.interval, 5), complete=False)
