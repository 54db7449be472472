"""Takes erased words out of git: Workers' unpublished work, their branches in a local space, and filed threads.

The host runs no git in a clone. It rewrites the checkpoint instead, and the clone is made anew from that.
"""

import contextlib
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import structlog

from ports.mandate import is_local
from store import spaces
from store.backup import backups_spaces
from store.database import Tx
from store.repos.command import GitError, attempt, git
from store.repos.mirrors import CHECKPOINT_REF, Mirror
from store.repos.rewrite import Change, Rewrite
from store.tasks import checkpoints, inbox, sessions, workers
from work.erasure.erased_words import MARK, Words
from work.erasure.erasure_logs import Erased

log = structlog.get_logger()

_SAFE = {"core.hooksPath": "/dev/null", "gc.auto": "0", "maintenance.auto": "false"}
_THREADS = "threads/"
_WORK = "refs/unpublished/"
_NOTE = f"A message was deleted or edited. Where your files held its words, they read {MARK}; look for that before you publish."
_NOTE_WITHOUT_REPO = "A message was deleted or edited. Your files held its words, so you have a new, empty folder."


def clear(tx: Tx, home: Path, erased: Erased, affected: Mapping[str, Words], writers: Collection[str]) -> None:
    """`writers` are the Workers that put one of its codes into a tool call."""
    found = [workers.get(tx, worker_id) for worker_id in affected]
    found = [w for w in found if w.id in writers or (w.repo and is_local(w.repo) and (w.pushed_sha or not w.ended))]
    for repo in sorted({worker.repo for worker in found if worker.repo}):
        try:
            with tx.savepoint(), tempfile.TemporaryDirectory(dir=home, prefix=".erasing-") as scratch:
                spaces.hold(tx, repo)
                theirs = {worker.id: affected[worker.id] for worker in found if worker.repo == repo}
                _Repository(tx, home, repo, Path(scratch)).clear(erased, theirs)
        except (GitError, OSError) as error:  # The rest of the erasure must not be undone with it.
            log.error("erased words may be left in a repository", repo=repo, error=error)
    for worker in found:
        if worker.id in writers:
            _start_afresh(tx, home, worker.id)
            inbox.mention(tx, worker.id, _NOTE if worker.repo else _NOTE_WITHOUT_REPO)


def _start_afresh(tx: Tx, home: Path, worker_id: str) -> None:
    """Whichever host runs it next makes a new clone."""
    if sessions.lock(tx, worker_id).state == "running":
        sessions.set_state(tx, worker_id, "ready")
    tx.run("update checkpoints set node = '' where worker_id = :id", id=worker_id)
    remove(workers.folder_of(home, tx.workspace, worker_id))


def remove(folder: Path) -> None:
    """Also what a sandbox left read-only. The name is free at once, for a new one."""
    with (
        contextlib.suppress(FileNotFoundError),
        tempfile.TemporaryDirectory(dir=folder.parent, prefix="trash-", ignore_cleanup_errors=True) as trash,
    ):
        folder.rename(Path(trash, folder.name))


@dataclass(frozen=True)
class _Repository:
    tx: Tx
    home: Path
    repo: str
    scratch: Path

    @property
    def _mirror(self) -> Path:
        return Mirror(self.home, self.tx.workspace, self.repo).path

    @property
    def _is_ours(self) -> bool:
        """Only in a repository that Spola made may it rewrite what has been merged."""
        return Path(self.repo).is_relative_to(backups_spaces.folder_in(self.home))

    def clear(self, erased: Erased, affected: Mapping[str, Words]) -> None:
        source = self.repo if is_local(self.repo) else self._mirror
        git(self.scratch, "clone", "--quiet", "--mirror", "--shared", "--template=", "--", source, ".", config=_SAFE)
        here = (
            self.tx.values("select id from workers where repo = :repo", repo=self.repo) if self._is_ours else affected
        )
        unpublished = [worker_id for worker_id in here if self._unbundle(worker_id)]
        branches = [workers.get(self.tx, worker_id).branch for worker_id in affected] if is_local(self.repo) else []
        before = self._refs("refs/heads", "refs/tags")
        own = {f"refs/heads/{branch}" for branch in branches if branch.startswith("spola/")} & before.keys()
        tips = [*own, *(_WORK + worker_id for worker_id in unpublished if worker_id in affected)]
        others = ["--not", *(f"--exclude={ref.removeprefix('refs/heads/')}" for ref in own), "--branches", "--tags"]
        codes = self._less_the_repositorys(erased.own.only_codes)

        def change_for(path: str) -> Change:
            if not path.startswith(_THREADS):
                return codes.removed_from
            filed_by = (words for worker_id, words in affected.items() if path.endswith(f"{worker_id[-6:]}.md"))
            return next(filed_by, erased.own.quotes).removed_from

        rewrite, everything = Rewrite(self.scratch), ["--branches", "--tags", f"--glob={_WORK}*"]
        if tips:
            rewrite.files([*tips, *others], change_for)
            rewrite.messages([*tips, *others], erased.own.quotes.removed_from)
        if self._is_ours:
            recent = [f"--since={erased.since.isoformat(timespec='seconds')}", *everything]
            rewrite.files(recent, change_for, _THREADS)
            rewrite.messages(recent, erased.own.quotes.removed_from)
        new = rewrite.commits(everything if self._is_ours else [*tips, *others]) if tips or self._is_ours else {}
        if moved := {ref: (old, new[old]) for ref, old in before.items() if old in new}:
            self._move(moved)
        if new:
            self._renumber(new)
        for worker_id in unpublished:
            if (old := git(self.scratch, "rev-parse", _WORK + worker_id)) in new:
                self._bundle(worker_id, new[old])
                _start_afresh(self.tx, self.home, worker_id)
        for worker_id in here if moved else ():
            if (
                checkpoints.latest(self.tx, worker_id) is None
                and workers.folder_of(self.home, self.tx.workspace, worker_id).exists()
            ):
                _start_afresh(self.tx, self.home, worker_id)
        if moved and self._is_ours:
            attempt(Path(self.repo), "reflog", "expire", "--expire=now", "HEAD")
            git(Path(self.repo), "gc", "--quiet", "--prune=now", config=_SAFE)

    def _refs(self, *patterns: str) -> dict[str, str]:
        listed = git(self.scratch, "for-each-ref", "--format=%(refname) %(objectname)", *patterns)
        return dict(line.split() for line in listed.splitlines())

    def _less_the_repositorys(self, codes: Words) -> Words:
        """A code that the default branch holds is no secret of the message's, and files need it."""
        if not (codes and codes.pattern):
            return codes
        return codes.less([attempt(self.scratch, "grep", "-hIiE", codes.pattern, "HEAD", "--", f":!{_THREADS}") or ""])

    def _unbundle(self, worker_id: str) -> bool:
        if content := checkpoints.bundle(self.tx, worker_id):
            (bundle := self.scratch / "work.bundle").write_bytes(content)
            if (
                attempt(
                    self.scratch, "fetch", "--quiet", "--no-tags", str(bundle), f"{CHECKPOINT_REF}:{_WORK}{worker_id}"
                )
                is not None
            ):
                return True
            log.warning("a checkpoint could not be read, and may hold erased words", worker=worker_id)
        return False

    def _bundle(self, worker_id: str, commit: str) -> None:
        git(self.scratch, "update-ref", CHECKPOINT_REF, commit)
        git(
            self.scratch,
            "bundle",
            "create",
            "--quiet",
            bundle := self.scratch / "work.bundle",
            CHECKPOINT_REF,
            "--not",
            "--branches",
        )
        digest = "-".join(git(self.scratch, "rev-parse", f"{commit}^", f"{commit}^{{tree}}").split())
        checkpoints.put(self.tx, worker_id, checkpoints.Checkpoint("", digest), bundle.read_bytes())

    def _move(self, moved: Mapping[str, Sequence[str]]) -> None:
        """In the repository itself. Uncommitted work in its tree stays as it is."""
        repo = Path(self.repo)
        for ref, (old, new) in moved.items():
            git(self.scratch, "update-ref", ref, new)
            git(repo, "fetch", "--quiet", "--no-tags", self.scratch, ref, config=_SAFE)
            if attempt(repo, "symbolic-ref", "HEAD") == ref:
                attempt(repo, "update-index", "-q", "--refresh")
                git(repo, "read-tree", "-m", "-u", old, new, config=_SAFE)
            git(repo, "update-ref", ref, new, old, config=_SAFE)
            attempt(repo, "reflog", "expire", "--expire=now", ref)
        remove(self._mirror)  # Its next use fetches it anew.

    def _renumber(self, new: Mapping[str, str]) -> None:
        """The records that name a commit."""
        for statement in (
            *(
                f"""update workers set {column} = cast(:new as jsonb) ->> {column}
                    where repo = :repo and jsonb_exists(cast(:new as jsonb), {column})"""
                for column in ("pushed_sha", "start_sha", "handover_sha")
            ),
            *(
                f"""update {table} set {column} = jsonb_set({column}, '{{sha}}', cast(:new as jsonb) -> ({column} ->> 'sha'))
                    where {column} ->> 'repo' = :repo and jsonb_exists(cast(:new as jsonb), {column} ->> 'sha')"""
                for table, column in (("cards", "proposal"), ("outbox", "payload"))
            ),
        ):
            self.tx.run(statement, repo=self.repo, new=dict(new))
