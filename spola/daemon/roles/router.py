"""The router role: the policy, the Router's turns, the outbox, and the sweep that feeds them and the queue."""

import contextlib
import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import structlog

from config.tables.models import NoModel
from router.model_policy import ModelPolicy
from router.policy import Policy
from router.turn import Turn
from spola.control import chat_commands
from spola.daemon.supervisor import Lifecycle
from spola.daemon.wiring import Wiring
from store.coordination import queue, sweep
from store.coordination.queue import QueueDown, WorkQueue
from store.coordination.sweep import Due
from store.database import StoreDown
from store.tasks import sessions
from store.tasks.sessions import LeaseLost
from work.delivery import Dispatcher

log = structlog.get_logger()

Job = Callable[[], bool | None]  # Returns True if its key has more work waiting.

_SWEEP_SECONDS = 1
_VERDICTS_PER_JOB = 8
_RECEIPT_DELAY_SECONDS = 0.03


class RouterRole:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._caller = wiring.caller("router")
        self._policies: dict[str, Policy] = {}
        self._triage: dict[str, ModelPolicy] = {}
        judge = wiring.caller("policy")
        obey, has_model = partial(chat_commands.obey, wiring.config, wiring.search), self._caller is not None
        for name, services in wiring.services.items():
            settings, sources = services.settings, services.sources
            self._policies[name] = Policy(wiring.database, name, settings, sources, obey, has_model, wiring.config.home)
            if judge:
                self._triage[name] = ModelPolicy(wiring.database, name, settings, sources, judge)

    def __call__(self, lifecycle: Lifecycle) -> None:
        # A turn ends at its next step on a shutdown and on a reload alike: another Router continues from the log.
        self._stopping = lifecycle.stopping
        self._owner = self._wiring.take_over("router")
        self._queue = WorkQueue(queue.connect(self._wiring.redis_url))
        # Each has its own threads, so that a slow model, chat or Redis holds up only its own kind of work.
        self._lanes = {kind: Lanes(kind, 8) for kind in ("policy", "triage", "router", "outbox", "worker")}
        self._wiring.beat("router", lifecycle, self._check)
        lifecycle.run_until_stopping(self._keep_dispatching)
        for lanes in self._lanes.values():
            lanes.finish()

    def _keep_dispatching(self) -> None:
        while not self._stopping.is_set():
            try:
                for work in sweep.watch(self._wiring.database, self._wiring.workspaces, _SWEEP_SECONDS):
                    if self._stopping.is_set():
                        break
                    self._dispatch(work)
            except StoreDown:
                self._stopping.wait(0.5)

    def _check(self) -> None:
        if self._caller is None:
            raise NoModel
        self._queue.check()

    def _dispatch(self, work: Sequence[Due]) -> None:
        jobs: dict[str, Callable[[Due], bool | None]] = {
            "policy": self._judge,
            "triage": self._run_triage,
            "router": self._take_turn,
            "outbox": self._deliver,
        }
        for due in work:
            if due.kind in jobs:
                self._lanes[due.kind].submit(due, partial(jobs[due.kind], due))
        if ready := tuple((due.workspace, due.id) for due in work if due.kind in ("worker", "chore")):
            self._lanes["worker"].submit(ready, partial(self._offer, ready))

    def _judge(self, due: Due) -> bool:
        return self._policies[due.workspace].drain(due.id, _VERDICTS_PER_JOB)

    def _run_triage(self, due: Due) -> None:
        if due.workspace in self._triage:
            self._triage[due.workspace].drain(due.id, self._stopping)

    def _take_turn(self, due: Due) -> None:
        if self._caller and (lease := sessions.claim(self._wiring.database, due.workspace, due.id, self._owner)):
            services, memory = self._wiring.services[due.workspace], self._wiring.config.settings.memory
            turn = Turn(lease, self._caller, services.settings, self._wiring.search, memory, services.spaces)
            turn.run(self._stopping)

    def _deliver(self, due: Due) -> None:
        if due.id.startswith("receipt:"):
            # The Router's turn for the same Trigger starts now, in this process, and matters more.
            self._stopping.wait(_RECEIPT_DELAY_SECONDS)
        Dispatcher(self._wiring.database, due.workspace, self._wiring.services[due.workspace], self._owner).drain(
            due.id
        )

    def _offer(self, ready: Sequence[tuple[str, str]]) -> None:
        with contextlib.suppress(QueueDown):  # The heartbeat reports it, and the next sweep offers them again.
            self._queue.offer(ready)


class Lanes:
    """Runs jobs on threads: in parallel across keys, and one at a time for each. Keys with a backlog take turns."""

    def __init__(self, name: str, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, name)
        self._lock = threading.Lock()
        self._finished = False
        self._again: dict[Hashable, bool] = {}

    def submit(self, key: Hashable, job: Job) -> None:
        """If the key's job is running, it runs once more afterwards, so that no work is missed."""
        with self._lock:
            if key in self._again:
                self._again[key] = True
            elif not self._finished:
                self._again[key] = False
                self._pool.submit(self._run, key, job)

    def _run(self, key: Hashable, job: Job) -> None:
        has_more = None
        try:
            has_more = job()
        except (StoreDown, LeaseLost) as error:
            log.warning("a job was cut short; the sweep will find it again", job=str(key), error=error)
        except Exception:
            log.exception("a job failed; the sweep will find it again", job=str(key))
        with self._lock:
            again = self._again.pop(key)
        if again or has_more:
            self.submit(key, job)

    def finish(self) -> None:
        """Waits for the jobs that have begun."""
        with self._lock:
            self._finished = True
        self._pool.shutdown(cancel_futures=True)
