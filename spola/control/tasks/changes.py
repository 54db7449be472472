"""What a Worker has changed. It is read from its checkpoint, its card or the mirror, and never from its own tree."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from store.database import Database
from store.git import GitError, git
from store.reports import activity
from store.tasks import workers
from store.tasks.workers import Worker
from work.spaces.mirrors import Mirror


@dataclass(frozen=True)
class Change:
    diff: str
    note: str  # Where it was read from, or why there is none.


def of_worker(database: Database, home: Path, workspace: str, worker: Worker) -> Change:
    if worker.repo is None or not worker.brief:
        return Change("", "This task has no repository." if worker.brief else "Its request was erased.")
    with database.tx(workspace) as tx:
        bundle = None if worker.ended and worker.pushed_sha else workers.checkpoint_bundle(tx, worker.id)
        proposed = next((card.content for card in activity.cards_of(tx, worker.id, 1, "merge")), "")
    mirror = Mirror(home, workspace, worker.repo)
    try:
        if bundle and mirror.filled and (diff := _of_checkpoint(mirror, worker, bundle)):
            return Change(database.redact(diff), f"Its work so far against {worker.base}, published or not.")
        if (start := proposed.find("\ndiff --git ")) >= 0:
            return Change(proposed[start + 1 :], "As its card proposed it.")
        if not (worker.pushed_sha or bundle):
            return Change("", "It has changed no file.")
        if not mirror.filled:
            return Change("", "This host has no copy of the repository; the Workers' hosts do.")
        diff = mirror.diff(f"refs/heads/{worker.base}", worker.pushed_sha) if worker.pushed_sha else ""
    except GitError as error:
        return Change("", f"This host's copy of the repository lacks its commits: {error}")
    note = f"As pushed to {worker.branch}." if diff else f"It holds nothing that {worker.base} lacks."
    return Change(database.redact(diff), note)


def _of_checkpoint(mirror: Mirror, worker: Worker, bundle: bytes) -> str:
    """In a scratch repository that borrows the mirror's objects, so that looking changes nothing and waits for no lock."""
    base = mirror.head(worker.base or mirror.default_branch)
    if base is None:
        return ""
    with tempfile.TemporaryDirectory(prefix="spola-diff-") as folder:
        scratch = Mirror(Path(folder), "scratch", "scratch")
        git(Path(folder), "init", "--quiet", "--bare", "--template=", scratch.path)
        (scratch.path / "objects/info/alternates").write_text(str(mirror.path / "objects"))
        scratch.receive_checkpoint(bundle, "tree")
        return scratch.diff(base, "refs/spola/tree")
