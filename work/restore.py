"""Restores a backup in one transaction: its own schema is rebuilt, filled, and migrated like any older database.

The restored store cannot know what happened after the backup. So the work in it is halted, and what was revoked,
deleted or erased since then is removed again.
"""

import tempfile
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from config.errors import SpolaError
from store import migrate, workspaces
from store.access import keys
from store.backup import backups, repositories
from store.backup.file_format import Heading, Manifest, Reader, reading
from store.backup.repositories import Tell
from store.database import Database, Tx
from store.knowledge import fact_index
from store.reports import audit
from store.tasks import inbox, workers
from work.erasure import erasure

_TO_A_WORKER = (
    "Spola was restored from a backup, so your log may lack your latest steps, and what you were sending was cancelled. "
    "Look at what is already pushed or posted before you do it again."
)


@dataclass(frozen=True)
class Halted:
    workspace: str
    cancelled_sends: int
    closed_triggers: list[str]
    suspended_workers: list[str]


@dataclass(frozen=True)
class Restored:
    taken_at: datetime
    rows: int
    workspaces: list[Halted]
    repositories: dict[str, str | None]  # Each with where the repository that it replaced has been moved.


@dataclass(frozen=True)
class Loss:
    """A workspace whose present data a restore discards."""

    workspace: str
    rows: int
    in_backup: bool


def losses(database: Database, file: Path) -> list[Loss]:
    """What a restore of this file would destroy. It changes nothing."""
    with reading(file) as reader, database.unscoped() as tx:
        return _losses(tx, reader.manifest)


def restore(
    database: Database, file: Path, home: Path, by: str, discard: Collection[str] = (), tell: Tell = lambda _: None
) -> Restored:
    """Each workspace that has data must be named in `discard`. The repositories go into the data folder, `home`."""
    folder = repositories.folder_in(home)
    with reading(file) as reader:
        manifest = reader.manifest
        if manifest.revision not in migrate.revisions():
            raise SpolaError(f"{file} has schema {manifest.revision}, which this Spola does not know; upgrade Spola")
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".restoring-") as scratch:
            with database.unscoped() as tx:
                withdrawn = {name: backups.withdrawn(tx) for name in _entering(tx, manifest.workspaces)}
                rows = _load_rows(tx, reader, folder, discard, tell)
                for heading, chunks in reader.repositories():
                    tell(f"{reader.share_read():.0%}, the space {Path(heading.path).name}")
                    repositories.unpack(heading, chunks, Path(scratch))
                tell("migrating")
                migrate.upgrade(tx, "head")
                halted = [_halt(tx, manifest, by) for _ in _entering(tx, manifest.workspaces)]
            moved = repositories.move_in(Path(scratch), folder)
    for workspace, since_backup in withdrawn.items():
        with database.tx(workspace) as tx:
            _withdraw_again(tx, since_backup, by, home)
    return Restored(manifest.taken_at, rows, halted, moved)


def _entering(tx: Tx, names: list[str]) -> Iterator[str]:
    """Enters each workspace in turn, and ends outside them all."""
    for name in names:
        tx.enter(name)
        yield name
    tx.enter("")


def _losses(tx: Tx, manifest: Manifest) -> list[Loss]:
    migrate.lock_schema(tx)
    if running := migrate.running_parts(tx):
        raise SpolaError(f"Spola is running on this database ({running}); stop it on every host, then restore")
    return [Loss(name, count, name in manifest.workspaces) for name, count in sorted(backups.count_rows(tx).items())]


def _load_rows(tx: Tx, reader: Reader, folder: Path, discard: Collection[str], tell: Tell) -> int:
    relocated = repositories.relocation(reader.manifest, folder)

    def tables() -> Iterator[tuple[Heading, Iterable[bytes]]]:
        for heading, lines in reader.tables():
            tell(f"{reader.share_read():.0%}, {heading.table}")
            yield heading, map(relocated, lines)
        tell("checking the rows")

    with backups.loading(tx):
        if kept := [loss.workspace for loss in _losses(tx, reader.manifest) if loss.workspace not in discard]:
            raise SpolaError(f"the database already holds data, of: {', '.join(kept)}; nothing was changed")
        backups.drop_schema(tx)
        migrate.upgrade(tx, reader.manifest.revision)
        return backups.load_rows(tx, tables())


def _halt(tx: Tx, manifest: Manifest, by: str) -> Halted:
    workspaces.ensure(tx)
    cancelled, closed = backups.halt(tx, "it was under way in a restored backup, and may have been dealt with since")
    suspended = [worker.id for worker in workers.live(tx)]
    for worker_id in suspended:
        inbox.post(tx, worker_id, _TO_A_WORKER)
    fact_index.request_vectors(tx)
    audit.record(tx, by, "restore", taken_at=manifest.taken_at.isoformat())
    return Halted(tx.workspace, cancelled, closed, suspended)


def _withdraw_again(tx: Tx, withdrawn: backups.Withdrawn, by: str, home: Path) -> None:
    for key_id in withdrawn.keys:
        keys.revoke(tx, key_id)
    for ref in backups.unerased_messages(tx, withdrawn.messages):
        erasure.erase(tx, ref, home)
    for person in backups.unerased_authors(tx, withdrawn.of_erased_people):
        audit.record(tx, by, "erase", erasure.erase_person(tx, person, home))
    erasure.cut_logs(tx)
