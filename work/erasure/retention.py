"""Removes content that is older than `retention.keep`. Ids, authors, times, costs and the memory stay, and nothing is sent."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from config.process.paths import remove_folder
from store import workspaces
from store.database import Database, Tx
from store.erasure import rows
from store.tasks import workers
from work.erasure import erasure


@dataclass
class Housekeeping:
    """Even with no retention set, it finishes the erasures whose logs were in use at the time."""

    database: Database
    workspace: str
    keep: float | None
    home: Path | None = None
    interval: float = 60

    def poll(self) -> None:
        more = True
        while more:
            with self.database.tx(self.workspace) as tx:
                more = bool(self.keep and _expire_batch(tx, tx.now() - timedelta(seconds=self.keep)))
            with self.database.tx(self.workspace) as tx:
                erasure.cut_logs(tx)
        if self.home and self.keep:
            clones = workers.folder_of(self.home, self.workspace, "")
            with self.database.tx(self.workspace) as tx:
                expired = rows.expired_among(tx, [clone.name for clone in clones.glob("wrk_*")])
            for worker_id in expired:
                remove_folder(clones / worker_id)


@dataclass
class Unattended:
    """Retention also holds for the workspaces that are in the database and not in the settings."""

    database: Database
    served: Collection[str]
    keep: float
    home: Path | None = None
    interval: float = 3600

    def poll(self) -> None:
        for workspace in workspaces.stored(self.database):
            if workspace not in self.served:
                Housekeeping(self.database, workspace, self.keep, self.home).poll()


def _expire_batch(tx: Tx, before: datetime) -> bool:
    """False once no Worker or Trigger is left to expire."""
    worker_ids = rows.expiring_workers(tx, before)
    rows.blank_workers(tx, worker_ids, "a task whose content has expired", expired=True)
    rows.discard_work(tx, worker_ids)
    trigger_ids = rows.expiring_triggers(tx, before)
    rows.blank_triggers(tx, trigger_ids, "its content has expired", keep_reason=False)
    rows.expire_the_rest(tx, before, trigger_ids)
    return bool(worker_ids or trigger_ids)
