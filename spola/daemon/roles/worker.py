"""The worker role: one process that reports the role's health and removes old clones, and a pool that takes jobs."""

from functools import partial

import structlog

from config.errors import SpolaError
from config.process import programs
from config.tables.models import NoModel
from integrations import registry
from spola.daemon.lifecycle import Lifecycle, Report, in_background
from spola.daemon.roles.background_jobs import BackgroundJobs
from spola.daemon.roles.watching import WatcherId, Watching
from spola.daemon.supervisor import Pool
from spola.daemon.wiring import Wiring
from store.coordination import queue
from workers.checkout.old_clones import OldClones
from workers.run import Runner
from workers.sandbox.host import Host

log = structlog.get_logger()

_RETRY_SECONDS = 10


class WorkerRole:
    def __init__(self, wiring: Wiring) -> None:
        self.wiring = wiring
        settings = wiring.config.settings
        self.pool = Pool(self._take_jobs, settings.workers.concurrency) if wiring.caller("worker") else None
        # A remote machine or a container engine that is down may come back, and each run then finds out for itself.
        self._may_recover = settings.workers.environment in ("ssh", "container")
        workspaces = settings.workspaces.values()
        offered = (
            registry.load(vendor)
            for vendor in registry.VENDORS
            if not vendor.table or any(getattr(w, vendor.table) for w in workspaces)
        )
        self._tools = tuple(tools for integration in offered if (tools := integration.worker_tools()))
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

    def __call__(self, lifecycle: Lifecycle) -> None:
        wiring = self.wiring
        clones = {
            WatcherId(name, "old clones"): OldClones(
                wiring.config.home, wiring.database, name, self._host, services.spaces, wiring.node
            )
            for name, services in wiring.services.items()
        }
        for workspace in wiring.workspaces if self.pool else ():
            with wiring.database.tx(workspace) as tx:
                BackgroundJobs(wiring, lifecycle.draining).schedule(tx)
        check = partial(self._check, queue.WorkQueue(queue.connect(wiring.redis_url)))
        wiring.beat("worker", lifecycle, check, Watching(clones, lifecycle.stopping).problems)
        if self._may_recover:
            in_background("sandbox check", partial(self._await_sandbox, lifecycle))
        lifecycle.stopping.wait()

    def _await_sandbox(self, lifecycle: Lifecycle) -> None:
        while self._problem and not lifecycle.stopping.wait(_RETRY_SECONDS):
            self._problem = self._host.problem()

    def _check(self, work: queue.WorkQueue) -> None:
        if self.pool is None:
            raise NoModel
        if problem := self._problem:
            raise SpolaError(problem)
        work.check()

    def _take_jobs(self, lifecycle: Lifecycle) -> None:
        wiring = self.wiring
        run_job = self.job_runner(wiring.take_over(lifecycle.name), lifecycle)
        queue.WorkQueue(queue.connect(wiring.redis_url)).serve(wiring.workspaces, run_job, lifecycle.stopping)

    def job_runner(self, owner: str, lifecycle: Lifecycle) -> queue.JobHandler:
        """A function that does one job in the calling thread, and holds its leases under the name `owner`."""
        wiring = self.wiring
        background_jobs = BackgroundJobs(wiring, lifecycle.draining)
        runner = Runner(
            wiring.config, wiring.database, wiring.services, wiring.search, wiring.caller, self._host, owner,
            lifecycle.draining, lifecycle.stopping, None if self._may_recover else self._problem,
            self._tools,
        )  # fmt: skip

        def run_job(workspace: str, job_id: str) -> None:
            lifecycle.report(Report.BUSY)
            try:
                if not lifecycle.stopping.is_set():  # Otherwise the sweep offers it again.
                    (runner if job_id.startswith("wrk_") else background_jobs)(workspace, job_id)
            except Exception:
                log.exception("a job failed; the sweep will find it again", job=job_id)
            lifecycle.report(Report.IDLE)

        return run_job
