"""The worker role: slots that take runs from the queue, each in a process of its own until there are many."""

import math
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
# A process that has run a Worker has copied some 35 MB of its parent's. A further slot in it adds very little.
_OWN_PROCESSES, _MOST_SLOTS_A_PROCESS = 20, 5


def share_out(slots: int) -> list[int]:
    """The number of slots in each process."""
    processes = max(min(slots, _OWN_PROCESSES), math.ceil(slots / _MOST_SLOTS_A_PROCESS))
    return [len(range(first, slots, processes)) for first in range(processes)]


class WorkerPart:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._caller = wiring.caller("worker")
        settings = wiring.config.settings
        self.slots = share_out(settings.workers.concurrency)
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

    def __call__(self, process: int) -> None:
        wiring, draining = self._wiring, threading.Event()
        owner = wiring.succeed(f"worker-{process}")
        if process == 0:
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
        for workspace in wiring.workspaces if process == 0 else ():
            with wiring.database.tx(workspace) as tx:
                chores.schedule(tx)

        def run(workspace: str, job_id: str) -> None:
            (runner if job_id.startswith("wrk_") else chores)(workspace, job_id)

        queue.serve(
            wiring.redis_url, queue.Runs(wiring.database, wiring.workspaces, run), draining, self.slots[process]
        )

    def _await_environment(self) -> None:
        while self._problem:
            time.sleep(_RETRY_SECONDS)
            self._problem = self._host.problem()

    def _check(self) -> None:
        if problem := (self._problem if self._caller else NO_MODEL):
            raise SpolaError(problem)
