"""All that the Watchdog knows of one Worker at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass

from config.settings import Settings
from store import spend
from store.database import Tx
from store.tasks import patrols, workers
from store.tasks.patrols import Ruling, Vitals
from watchdog.trail import Trail, trail_of
from work.budget import TOKEN_CAPS

ENTRIES = 200


@dataclass(frozen=True)
class Chart:
    """The trail and the remedies start at a person's last instruction."""

    trail: Trail
    vitals: Vitals
    allowance: int
    remedies: Sequence[Ruling] = ()
    should_write: bool = False
    spent: float = 0  # The share of the task's budget.
    interval: float = 60  # Seconds between patrols.

    def count(self, action: patrols.Action) -> int:
        return sum(remedy.action == action for remedy in self.remedies)


def chart_of(tx: Tx, worker_id: str, settings: Settings) -> Chart:
    worker, vitals = workers.get(tx, worker_id), patrols.vitals(tx, worker_id)
    total = spend.total(tx, f"task:{worker.root}")
    return Chart(
        trail_of(patrols.recent(tx, worker_id, vitals.instructed_after, ENTRIES)),
        vitals,
        settings.workers.iterations,
        patrols.remedies(tx, worker_id, vitals.instructed_after),
        should_write=worker.mandate.write and worker.repo is not None,
        spent=max(total.dollars / (settings.budget.task or 1), total.unpriced_tokens / TOKEN_CAPS["task"]),
        interval=settings.watchdog.interval,
    )
