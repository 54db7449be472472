"""Takes erased words out of git: Workers' unpublished work, their branches in a local space, and filed threads.

The host runs no git in a clone. It rewrites the checkpoint instead, and the clone is made anew from that.
"""

import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import structlog

from config.process.paths import remove_folder
from ports.mandate import is_local
from store import spaces
from store.backup.repositories import folder_in, shared_clone
from store.database import Tx
from store.erasure import rows
from store.git import INERT, GitError, attempt, git, git_bytes
from store.tasks import inbox, sessions, workers
from work.erasure.logs import Erased
from work.erasure.words import MARK, Words
from work.spaces.mirrors import CHECKPOINT_REF, Mirror

log = structlog.get_logger()

_THREADS = "threads/"
_WORK = "refs/unpublished/"
_NOTE = f"A message was deleted or edited. Where your files held its words, they read {MARK}; look for that before you publish."
_NOTE_WITHOUT_REPO = "A message was deleted or edited. Your files held its words, so you have a new, empty folder."
_LARGEST_FILE = 5 * 2**20
_Change = Callable[[str], str]


def clear(tx: Tx, home: Path, erased: Erased, affected: Mapping[str, Words], writers: Collection[str]) -> None:
    """`writers` are the Workers that put one of the erased codes into a tool call."""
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
            _discard_clone(tx, home, worker.id)
            inbox.mention(tx, worker.id, _NOTE if worker.repo else _NOTE_WITHOUT_REPO)


def _discard_clone(tx: Tx, home: Path, worker_id: str) -> None:
    if sessions.lock(tx, worker_id).state == "running":
        sessions.set_state(tx, worker_id, "ready")
    rows.disown_clone(tx, worker_id)
    remove_folder(workers.folder_of(home, tx.workspace, worker_id))


class _Repository:
    """Commits are rewritten in a scratch clone, and then brought back to the repository and the checkpoints."""

    def __init__(self, tx: Tx, home: Path, repo: str, scratch: Path) -> None:
        self._tx, self._home, self._repo, self._scratch = tx, home, repo, scratch
        self._mirror, self._bundle = Mirror(home, tx.workspace, repo).path, scratch / "work.bundle"
        # Only in a repository that Spola made may it rewrite what has been merged.
        self._is_ours = Path(repo).is_relative_to(folder_in(home))

    def clear(self, erased: Erased, affected: Mapping[str, Words]) -> None:
        tx, scratch = self._tx, self._scratch
        shared_clone(Path(self._repo) if is_local(self._repo) else self._mirror, scratch)
        here = rows.workers_in(tx, self._repo) if self._is_ours else list(affected)
        unpublished = [worker_id for worker_id in here if self._load_checkpoint(worker_id)]
        listed = git(scratch, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags")
        before = dict(line.split() for line in listed.splitlines())
        theirs = [workers.get(tx, worker_id).branch for worker_id in affected] if is_local(self._repo) else []
        branches = [name for name in theirs if name.startswith("spola/") and f"refs/heads/{name}" in before]
        new = self._rewrite(erased, affected, branches, [_WORK + found for found in unpublished if found in affected])
        if not new:
            return
        moved = {ref: old for ref, old in before.items() if old in new}
        for ref, old in moved.items():
            self._move(ref, old, new[old])
        rows.replace_commits(tx, self._repo, new)
        for worker_id in unpublished:
            if (old := git(scratch, "rev-parse", _WORK + worker_id)) in new:
                self._save_checkpoint(worker_id, new[old])
                _discard_clone(tx, self._home, worker_id)
        if not moved:
            return
        for worker_id in here:
            has_clone = workers.folder_of(self._home, tx.workspace, worker_id).exists()
            if has_clone and workers.checkpoint_of(tx, worker_id) is None:
                _discard_clone(tx, self._home, worker_id)
        if self._is_ours:
            attempt(Path(self._repo), "reflog", "expire", "--expire=now", "HEAD")
            git(Path(self._repo), "gc", "--quiet", "--prune=now", config=INERT)

    def _rewrite(
        self, erased: Erased, affected: Mapping[str, Words], branches: list[str], checkpoint_refs: list[str]
    ) -> dict[str, str]:
        """Returns the new id of each commit that changes."""
        codes, quotes = erased.own.only_codes, erased.own.quotes
        if codes and codes.pattern:
            # A code that is on the default branch did not come from the message, and the files need it.
            held = attempt(self._scratch, "grep", "-hIiE", codes.pattern, "HEAD", "--", f":!{_THREADS}")
            codes = codes.except_in([held or ""])

        def change_for(path: str) -> _Change:
            if not path.startswith(_THREADS):
                return codes.removed_from
            filed_by = (words for worker_id, words in affected.items() if path.endswith(f"{worker_id[-6:]}.md"))
            return next(filed_by, quotes).removed_from

        rewrite = _Rewrite(self._scratch)
        tips = [*(f"refs/heads/{name}" for name in branches), *checkpoint_refs]
        unmerged = [*tips, "--not", *(f"--exclude={name}" for name in branches), "--branches", "--tags"]
        if tips:
            rewrite.files(unmerged, change_for)
            rewrite.messages(unmerged, quotes.removed_from)
        if not self._is_ours:
            return rewrite.commits(unmerged)
        everything = ["--branches", "--tags", f"--glob={_WORK}*"]
        recent = [f"--since={erased.since.isoformat(timespec='seconds')}", *everything]
        rewrite.files(recent, change_for, _THREADS)
        rewrite.messages(recent, quotes.removed_from)
        return rewrite.commits(everything)

    def _load_checkpoint(self, worker_id: str) -> bool:
        if not (content := workers.checkpoint_bundle(self._tx, worker_id)):
            return False
        self._bundle.write_bytes(content)
        refspec = f"{CHECKPOINT_REF}:{_WORK}{worker_id}"
        if attempt(self._scratch, "fetch", "--quiet", "--no-tags", str(self._bundle), refspec) is None:
            log.warning("a checkpoint could not be read, and may hold erased words", worker=worker_id)
            return False
        return True

    def _save_checkpoint(self, worker_id: str, commit: str) -> None:
        git(self._scratch, "update-ref", CHECKPOINT_REF, commit)
        git(self._scratch, "bundle", "create", "--quiet", self._bundle, CHECKPOINT_REF, "--not", "--branches")
        digest = "-".join(git(self._scratch, "rev-parse", f"{commit}^", f"{commit}^{{tree}}").split())
        workers.put_checkpoint(self._tx, worker_id, workers.Checkpoint("", digest), self._bundle.read_bytes())

    def _move(self, ref: str, old: str, new: str) -> None:
        """Moves a ref in the real repository. Uncommitted work in its tree stays as it is."""
        repo = Path(self._repo)
        git(self._scratch, "update-ref", ref, new)
        git(repo, "fetch", "--quiet", "--no-tags", self._scratch, ref, config=INERT)
        if attempt(repo, "symbolic-ref", "HEAD") == ref:
            attempt(repo, "update-index", "-q", "--refresh")
            git(repo, "read-tree", "-m", "-u", old, new, config=INERT)
        git(repo, "update-ref", ref, new, old, config=INERT)
        attempt(repo, "reflog", "expire", "--expire=now", ref)
        remove_folder(self._mirror)  # Its next use fetches it anew.


class _Rewrite:
    """Takes text out of commits. All other commits, trees and files keep their ids, and no ref moves.

    `files` and `messages` say what is to change, and then `commits` makes the changes.
    """

    def __init__(self, repo: Path) -> None:
        self._repo = repo
        self._blobs: dict[tuple[bytes, str], str] = {}  # By path and old id.
        self._messages: dict[str, bytes] = {}
        self._touched: set[str] = set()

    def files(self, revisions: Sequence[str], change_for: Callable[[str], _Change], *paths: str) -> None:
        """The versions of files that these commits brought."""
        options = ("--raw", "-z", "-m", "--root", "--no-abbrev", "--no-renames", "--full-history", "--format=%H")
        fields = iter(git_bytes(self._repo, "log", *options, *revisions, "--", *paths).split(b"\0"))
        commit = ""
        for field in (item.decode().strip() for item in fields):
            if not field.startswith(":"):
                commit = field
                continue
            (_, mode, _, blob, _), path = field.split(), next(fields)
            if mode.startswith("100") and int(git(self._repo, "cat-file", "-s", blob)) <= _LARGEST_FILE:
                content = git_bytes(self._repo, "cat-file", "blob", blob)
                if (kept := _changed(content, change_for(path.decode(errors="replace")))) != content:
                    self._blobs[path, blob] = self._write("blob", kept)
                    self._touched.add(commit)

    def messages(self, revisions: Sequence[str], change: _Change) -> None:
        for record in filter(None, git_bytes(self._repo, "log", "-z", "--format=%H %B", *revisions, "--").split(b"\0")):
            name, _, message = record.partition(b" ")
            if (kept := _changed(message, change)) != message:
                self._messages[name.decode()] = kept
                self._touched.add(name.decode())

    def commits(self, revisions: Sequence[str]) -> dict[str, str]:
        """The new id of each of these that changes, or that follows one that does."""
        new: dict[str, str] = {}
        if not self._touched:
            return new
        history = git(self._repo, "rev-list", "--topo-order", "--reverse", "--parents", *revisions, "--")
        for line in history.splitlines():
            commit, *parents = line.split()
            if commit in self._touched or not new.keys().isdisjoint(parents):
                head, _, message = git_bytes(self._repo, "cat-file", "commit", commit).partition(b"\n\n")
                tree, *rest = head.split(b"\n")
                lines = [f"tree {self._tree(tree.split()[1].decode(), b'')}".encode()]
                lines += [f"parent {new.get(parent, parent)}".encode() for parent in parents]
                lines += [item for item in rest if item.startswith((b"author ", b"committer ", b"encoding "))]
                new[commit] = self._write("commit", b"\n".join(lines) + b"\n\n" + self._messages.get(commit, message))
        return new

    def _tree(self, tree: str, folder: bytes) -> str:
        if not any(path.startswith(folder) for path, _ in self._blobs):
            return tree
        listing = b""
        for entry in filter(None, git_bytes(self._repo, "ls-tree", "-z", tree).split(b"\0")):
            about, _, name = entry.partition(b"\t")
            mode, kind, old = about.decode().split()
            path = folder + name
            new = self._tree(old, path + b"/") if kind == "tree" else self._blobs.get((path, old), old)
            listing += f"{mode} {kind} {new}\t".encode() + name + b"\0"
        return git(self._repo, "mktree", "-z", stdin=listing)

    def _write(self, kind: str, content: bytes) -> str:
        return git(self._repo, "hash-object", "-w", "-t", kind, "--stdin", stdin=content)


def _changed(content: bytes, change: _Change) -> bytes:
    """A binary file would be damaged, and is left as it is."""
    if b"\0" in content:
        return content
    return change(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
