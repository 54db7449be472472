"""The worker role: one process for each slot, each taking runs from the queue."""

import signal
import threading
import time

from config.errors import SpolaError
from config.models import NO_MODEL
from spola.daemon import programs
from spola.daemon.chores import Chores
from spola.daemon.wiring import Wiring
from store import queue
from workers.environments.host import Host
from workers.run import Runner

_RETRY_SECONDS = 10


class WorkerPart:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._caller = wiring.caller("worker")
        settings = wiring.config.settings
        # A far machine or a container engine that is down may come back, and each run then finds out for itself.
        self._may_mend = settings.workers.environment in ("ssh", "container")
        chosen = {
            space.environment for workspace in settings.workspaces.values() for space in workspace.spaces.values()
        }
        try:
            bwrap = programs.bubblewrap() if "bubblewrap" in {settings.workers.environment, *chosen} else None
            self._host = Host(wiring.config, bwrap)
            self._problem = self._host.problem()
        except SpolaError as error:
            self._host, self._problem = Host(wiring.config, None), f"Workers cannot start: {error}"

    def __call__(self, slot: int) -> None:
        wiring, draining = self._wiring, threading.Event()
        owner = wiring.succeed(f"worker-{slot}")
        if slot == 0:
            wiring.beat("worker", self._check)
            if self._may_mend:
                threading.Thread(target=self._await_environment, daemon=True, name="environment").start()
        while self._caller is None:
            signal.pause()
        lasting = None if self._may_mend else self._problem
        runner = Runner(
            wiring.config,
            wiring.database,
            wiring.services,
            wiring.search,
            wiring.caller,
            self._host,
            owner,
            draining,
            lasting,
        )
        chores = Chores(wiring, draining)
        for workspace in wiring.workspaces if slot == 0 else ():
            with wiring.database.tx(workspace) as tx:
                chores.schedule(tx)

        def run(workspace: str, job_id: str) -> None:
            (runner if job_id.startswith("wrk_") else chores)(workspace, job_id)

        queue.serve(wiring.redis_url, queue.Runs(wiring.database, wiring.workspaces, run), draining)

    def _await_environment(self) -> None:
        while self._problem:
            time.sleep(_RETRY_SECONDS)
            self._problem = self._host.problem()

    def _check(self) -> None:
        if problem := (self._problem if self._caller else NO_MODEL):
            raise SpolaError(problem)
