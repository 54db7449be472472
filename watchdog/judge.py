"""Asks the model about Workers, on threads of its own, so that no patrol waits for it."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import structlog

from config.process.backoff import retry_delay
from config.settings import Settings
from kernel.context import BYTES_PER_TOKEN
from kernel.models.base import ModelError, Prompt
from kernel.models.caller import Caller, Halted, OverBudget, Payer
from store.database import Database, StoreDown
from store.tasks import patrols, workers
from store.tasks.patrols import Verdict
from watchdog import escalation, remedies
from watchdog.history import status_of
from watchdog.question import question, verdict_in

log = structlog.get_logger()

_TIMEOUT_SECONDS = 60
_AT_ONCE = 4
_FAILURES_BEFORE_ALARM = 3


class Judge:
    def __init__(self, database: Database, settings: Settings, caller: Caller) -> None:
        self.problem: str | None = None  # It holds no workspace's data.
        self._database, self._settings, self._caller = database, settings, caller
        self._threads = ThreadPoolExecutor(_AT_ONCE, "judge")
        self._asking: set[tuple[str, str]] = set()
        self._failures = 0

    def consider(self, workspace: str, worker_id: str) -> None:
        """Returns at once."""
        if (workspace, worker_id) not in self._asking:
            self._asking.add((workspace, worker_id))
            self._threads.submit(self._guarded, workspace, worker_id)

    def _guarded(self, workspace: str, worker_id: str) -> None:
        try:
            with contextlib.suppress(StoreDown):
                self._judge(workspace, worker_id)
        except Exception:
            log.exception("a Worker could not be judged", worker=worker_id)
        finally:
            self._asking.discard((workspace, worker_id))

    def _judge(self, workspace: str, worker_id: str) -> None:
        with self._database.tx(workspace) as tx:
            status = status_of(tx, worker_id, self._settings)
            if not (escalation.is_ready_for_model(status) and worker_id in patrols.active(tx)):
                return
            upto = status.history.moves[-1].seq
            if not patrols.claim_reading(tx, worker_id, upto, _TIMEOUT_SECONDS + 5):
                return
            shown = max(upto, status.history.opened_at)
            worker, choice = workers.get(tx, worker_id), self._caller.choice
            goal = f"{worker.title}\n\n{worker.brief}" + ("" if worker.mandate.write else "\n\nThe task is read-only.")
            room = max(choice.context - choice.max_output, 2000) * BYTES_PER_TOKEN * 2 // 3
            prompt = question(goal, patrols.messages(tx, worker_id, 5), status, room, f"watchdog-{workspace}")
        verdict, pause = self._ask(
            prompt, Payer(self._database, workspace, worker_id, worker_id, worker.trigger_id), shown
        )
        with self._database.tx(workspace) as tx:
            if verdict:
                remedies.from_model(tx, worker_id, self._settings, verdict)
            patrols.end_reading(tx, worker_id, upto if verdict else 0, pause)

    def _ask(self, prompt: Prompt, payer: Payer, shown: int) -> tuple[Verdict | None, float]:
        """Also returns how long to leave this Worker alone, which holds for every Watchdog."""
        interval = self._settings.watchdog.interval
        late = threading.Event()
        timer = threading.Timer(_TIMEOUT_SECONDS, late.set)
        timer.start()
        try:
            if verdict := verdict_in(self._caller.call(prompt, payer, late), shown):
                self._failures, self.problem = 0, None
                return verdict, interval / 2
            error = ModelError("rejected", "it gave no verdict")
        except OverBudget:
            return None, interval
        except Halted:
            error = ModelError("busy", f"no answer came in {_TIMEOUT_SECONDS} s")
        except ModelError as failure:
            error = failure
        finally:
            timer.cancel()
        log.warning("the Watchdog's model gave no verdict", error=error)
        self._failures += 1
        if error.kind == "denied":
            self.problem = "The provider of the Watchdog's model refuses the key, the model's name or the account."
        elif self._failures >= _FAILURES_BEFORE_ALARM:
            self.problem = "The Watchdog's model gives no verdicts. The code signals still act."
        return None, retry_delay(self._failures, first=interval / 2, longest=interval * 8, at_least=error.retry_after)
