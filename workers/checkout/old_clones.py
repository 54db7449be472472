"""Removes the clones that ended Workers left on this host, and what a crash left beside them.

A clone that holds anything unpublished stays. Only its own sandbox can tell, since the host never runs git in it.
"""

import contextlib
import secrets
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import structlog

from config.errors import SpolaError
from ports.sandbox import Sandbox
from store import spaces
from store.database import Database, StoreDown
from store.tasks import checkpoints, sessions, workers
from store.tasks.workers import Worker
from work.spaces.remotes import Spaces
from workers.checkout.clone import Clone
from workers.checkout.working_copy import remove_folder
from workers.sandbox.host import Host

log = structlog.get_logger()

_KEPT = timedelta(days=7)
_SCRAPS_KEPT = timedelta(days=1)
_HOLDS_WORK = "holds-work"  # A file beside the tree, so that a clone is looked into once for each end.


class OldClones:
    interval = 3600.0

    def __init__(self, home: Path, database: Database, workspace: str, host: Host, far: Spaces, node: str) -> None:
        self._home, self._database, self._workspace = home, database, workspace
        self._host, self._far, self._node = host, far, node

    def poll(self) -> None:
        folders = self._home / "workers" / self._workspace
        for folder in sorted(folders.glob("wrk_*")):
            try:
                self._retire(folder)
            except StoreDown:
                raise
            except (SpolaError, OSError) as error:
                log.warning(
                    "an ended Worker's clone could not be looked into, and is kept", worker=folder.name, error=error
                )
        for folder in folders.glob("trash-*"):
            remove_folder(folder)
        # The bundles that a mirror was receiving when its process died.
        for file in (self._home / "mirrors" / self._workspace).glob("*.git/tmp????????"):
            with contextlib.suppress(OSError):
                if time.time() - file.stat().st_mtime > _SCRAPS_KEPT.total_seconds():
                    file.unlink()

    def _retire(self, folder: Path) -> None:
        with self._database.tx(self._workspace) as tx:
            if not ((worker := workers.find(tx, folder.name)) and _is_due(worker, folder)):
                return
            spaces.wait_for_git(tx)
            sessions.lock(tx, worker.id)  # Nobody can resume it meanwhile.
            if not _is_due(worker := workers.get(tx, worker.id), folder):
                return
            latest = checkpoints.latest(tx, worker.id)
            foreign = bool(worker.guest_of and worker.guest_of.fork)
            opened = self._host.open(folder, self._workspace, worker.repo, threading.Event(), foreign)
            with contextlib.closing(opened):
                if self._holds_work(worker, opened, folder, latest is not None):
                    (folder / _HOLDS_WORK).touch()
                    return
                opened.discard()
            folder.rename(folder.with_name(f"trash-{secrets.token_hex(6)}"))
            # One that another host took is of that host's clone, which may be further on.
            if latest and latest.node == self._node:
                checkpoints.drop(tx, worker.id)

    def _holds_work(self, worker: Worker, sandbox: Sandbox, folder: Path, has_checkpoint: bool) -> bool:
        clone = Clone(sandbox, self._far.mirror(worker.repo), folder) if worker.repo else None
        if clone is None or not clone.exists():
            # The settings may name another sandbox by now, so a tree that it lacks may be here or elsewhere.
            return has_checkpoint or any(folder.glob("tree/*")) or sandbox.run('test -z "$(ls -A)"').exit != 0
        if worker.pushed_sha:
            clone.note_pushed(worker.branch, worker.pushed_sha)
        return clone.has_unpublished(anywhere=True)


def _is_due(worker: Worker, folder: Path) -> bool:
    mark = folder / _HOLDS_WORK
    if mark.exists() and mark.stat().st_mtime > worker.updated_at.timestamp():
        return False
    return worker.ended and datetime.now(UTC) - worker.updated_at > _KEPT
