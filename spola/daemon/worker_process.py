"""The worker role: slots that take runs from the queue, a few in each process."""

import math
import time
from functools import partial

from config.errors import SpolaError
from config.models import NoModel
from integrations.a2a import tools as a2a_tools
from integrations.mcp import tools as mcp_tools
from integrations.web import tools as web_tools
from spola.daemon import programs
from spola.daemon.chores import Chores
from spola.daemon.lifecycle import Lifecycle, in_background
from spola.daemon.slots import Slots
from spola.daemon.watching import WatcherId, Watching
from spola.daemon.wiring import Wiring
from store.coordination import queue
from workers.checkout.old_clones import OldClones
from workers.run import Runner
from workers.sandbox.host import Host

_RETRY_SECONDS = 10
# A process that has run a Worker has copied some 35 MB of its parent's, and a further slot in it adds very little. But
# one that dies or hangs interrupts all its runs, so there is more than one.
_FEWEST_PROCESSES, _MOST_SLOTS_A_PROCESS = 2, 5


def share_out(slots: int) -> list[range]:
    """The numbers of the slots in each process."""
    processes = max(min(slots, _FEWEST_PROCESSES), math.ceil(slots / _MOST_SLOTS_A_PROCESS))
    return [range(first, slots, processes) for first in range(processes)]


class WorkerProcess:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._caller = wiring.caller("worker")
        settings = wiring.config.settings
        self.slots = share_out(settings.workers.concurrency)
        self._lock_folder = wiring.config.home / "slots"
        self._lock_folder.mkdir(exist_ok=True)
        # A far machine or a container engine that is down may come back, and each run then finds out for itself.
        self._may_recover = settings.workers.environment in ("ssh", "container")
        workspaces = settings.workspaces.values()
        chosen = {space.environment for workspace in workspaces for space in workspace.spaces.values()}
        chosen |= {
            server.environment for workspace in workspaces for server in workspace.mcp.values() if server.command
        }
        try:
            bwrap = programs.bubblewrap() if "bubblewrap" in {settings.workers.environment, *chosen} else None
            self._host = Host(wiring.config, bwrap)
            self._problem = self._host.problem()
        except SpolaError as error:
            self._host, self._problem = Host(wiring.config, None), f"Workers cannot start: {error}"

    def __call__(self, process: int, lifecycle: Lifecycle) -> None:
        wiring = self._wiring
        owner = wiring.take_over(f"worker-{process}")
        chores = Chores(wiring, lifecycle.draining)
        if process:
            lifecycle.report_ready()
        else:
            clones = {
                WatcherId(name, "old clones"): OldClones(
                    wiring.config.home, wiring.database, name, self._host, services.spaces, wiring.node
                )
                for name, services in wiring.services.items()
            }
            check = partial(self._check, queue.WorkQueue(queue.connect(wiring.redis_url)))
            wiring.beat("worker", lifecycle, check, Watching(clones, lifecycle.stopping).problems)
            if self._may_recover:
                in_background("environment", self._await_environment)
        if self._caller is None:
            lifecycle.stopping.wait()
            return
        for workspace in () if process else wiring.workspaces:
            with wiring.database.tx(workspace) as tx:
                chores.schedule(tx)
        runner = Runner(
            wiring.config, wiring.database, wiring.services, wiring.search, wiring.caller, self._host, owner,
            lifecycle.draining, lifecycle.stopping, None if self._may_recover else self._problem,
            (a2a_tools.PROVIDER, web_tools.PROVIDER, mcp_tools.PROVIDER),
        )  # fmt: skip

        def run(workspace: str, job_id: str) -> None:
            (runner if job_id.startswith("wrk_") else chores)(workspace, job_id)

        work = queue.WorkQueue(queue.connect(wiring.redis_url, waits=True))
        lock_files = [self._lock_folder / f"{number}.lock" for number in self.slots[process]]
        Slots(wiring.database, wiring.workspaces, work, run, lifecycle).serve(lock_files)

    def _await_environment(self) -> None:
        while self._problem:
            time.sleep(_RETRY_SECONDS)
            self._problem = self._host.problem()

    def _check(self, work: queue.WorkQueue) -> None:
        if self._caller is None:
            raise NoModel
        if problem := self._problem:
            raise SpolaError(problem)
        work.check()
