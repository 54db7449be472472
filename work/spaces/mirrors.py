"""A host-owned bare copy of each space. Commits enter and leave a sandbox only as bundles and packs, through here."""

import fcntl
import hashlib
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ports.forge import Remote
from store.git import GitError, attempt, git, git_bytes

CHECKPOINT_REF = "refs/spola/checkpoint"
OUTGOING_REF = "refs/spola/outgoing"
_SAFE = {"core.hooksPath": "/dev/null", "gc.auto": "0", "maintenance.auto": "false", "credential.helper": ""}


@dataclass(frozen=True)
class Pack:
    files: list[Path]
    refs: Mapping[str, str]  # What each points to, by its full name.


@contextmanager
def _held(file: Path, how: int) -> Iterator[None]:
    with file.open("w") as lock:
        fcntl.flock(lock, how)
        yield


class Mirror:
    def __init__(self, home: Path, workspace: str, repo: str) -> None:
        name = re.sub(r"[^\w.-]", "_", Path(repo).name)[:40]
        self.path = home / "mirrors" / workspace / f"{name}-{hashlib.sha256(repo.encode()).hexdigest()[:10]}.git"

    @property
    def filled(self) -> bool:
        return (self.path / "spola-filled").exists()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        with _held(self.path / "spola.flock", fcntl.LOCK_EX):
            # Under our lock, a lock file of git's can only be left from a process that was killed.
            for leftover in (*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")):
                leftover.unlink(missing_ok=True)
            yield

    def fetch(self, remote: Remote) -> None:
        """Those who wait for the same fetch share the next one."""
        asked, filled = time.time(), self.path / "spola-filled"
        with self._locked():
            began = time.time()
            with suppress(OSError, ValueError):
                if asked <= float(filled.read_text()) <= began:
                    return
            if not self.filled:
                git(self.path, "init", "--quiet", "--bare", "--template=")
            refs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
            git(
                self.path,
                "fetch",
                "--quiet",
                "--prune",
                "--update-shallow",
                "--",
                remote.url,
                *refs,
                config={**_SAFE, **remote.config},
            )
            if self.default_branch != remote.default_branch:
                git(self.path, "symbolic-ref", "HEAD", f"refs/heads/{remote.default_branch}")
            filled.write_text(repr(began))

    def fetch_pull(self, remote: Remote, number: int) -> str:
        """A fork's commits, under a name that no branch can have. Returns their head."""
        ref = f"refs/pull/{number}/head"
        with self._locked():
            git(
                self.path,
                "fetch",
                "--quiet",
                "--no-tags",
                "--",
                remote.url,
                f"+{ref}:{ref}",
                config={**_SAFE, **remote.config},
            )
            return git(self.path, "rev-parse", ref)

    def head(self, branch: str) -> str | None:
        return attempt(self.path, "rev-parse", "--verify", "--quiet", f"refs/heads/{branch}^{{commit}}")

    def read(self, path: str) -> str | None:
        """A file on the default branch."""
        return attempt(self.path, "cat-file", "blob", f"HEAD:{path}")

    def contains(self, commit: str, ancestor: str) -> bool:
        return attempt(self.path, "merge-base", "--is-ancestor", ancestor, commit) is not None

    def fork_point(self, branch: str, commit: str) -> str | None:
        return attempt(self.path, "merge-base", f"refs/heads/{branch}", commit)

    def export(self, bundle: Path) -> None:
        """Bundles the branches and tags; never another Worker's unpublished commits."""
        git(self.path, "bundle", "create", "--quiet", bundle, "--branches", "--tags")

    @contextmanager
    def packed(self, *more: str) -> Iterator[Pack]:
        """The branches, the tags and `more`, in the form that a repository keeps them in. Clones of the same state share it."""
        listed = git(self.path, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", *more)
        refs = {name: sha for sha, _, name in (line.partition(" ") for line in listed.split("\n")) if name}
        shallow = self.path / "shallow"
        state = repr((sorted(set(refs.values())), shallow.exists() and shallow.read_text()))
        folder = self.path / "spola-packs" / hashlib.sha256(state.encode()).hexdigest()[:20]
        with ExitStack() as reading:
            with _held(self.path / "spola-packs.flock", fcntl.LOCK_EX):
                if not folder.exists():
                    self._pack(folder, refs.values())
                reading.enter_context(_held(folder / "readers", fcntl.LOCK_SH))
            yield Pack(sorted(folder.glob("pack-*.pack")) + sorted(folder.glob("pack-*.idx")), refs)

    def _pack(self, folder: Path, tips: Iterable[str]) -> None:
        for older in folder.parent.glob("*"):
            with suppress(BlockingIOError), _held(older / "readers", fcntl.LOCK_EX | fcntl.LOCK_NB):
                shutil.rmtree(older)
        (fresh := folder.with_name("new")).mkdir(parents=True)
        wanted = "".join(f"{sha}\n" for sha in tips).encode()
        git_bytes(self.path, "pack-objects", "--quiet", "--revs", "--delta-base-offset", fresh / "pack", stdin=wanted)
        fresh.rename(folder)

    @property
    def default_branch(self) -> str:
        """Read without git where its layout is the usual one, since each clone asks."""
        named = (self.path / "HEAD").read_text(errors="replace").strip().removeprefix("ref: refs/heads/")
        return git(self.path, "symbolic-ref", "--short", "HEAD") if named == ".invalid" else named

    def receive(self, bundle: Path, worker_id: str) -> str:
        """Takes in a Worker's bundle, under a ref that is never exported. Returns its commit."""
        ref = f"refs/spola/{worker_id}"
        with self._locked():
            git(self.path, "fetch", "--quiet", "--no-tags", bundle, f"+{OUTGOING_REF}:{ref}", config=_SAFE)
            return git(self.path, "rev-parse", f"{ref}^{{commit}}")

    def receive_checkpoint(self, content: bytes, name: str) -> None:
        with tempfile.NamedTemporaryFile(dir=self.path) as bundle, self._locked():
            Path(bundle.name).write_bytes(content)
            git(
                self.path,
                "fetch",
                "--quiet",
                "--no-tags",
                bundle.name,
                f"+{CHECKPOINT_REF}:refs/spola/{name}",
                config=_SAFE,
            )

    def diff(self, since: str, commit: str, *paths: str) -> str:
        """What `commit` changes since it forked from `since`."""
        options = ("--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", "--full-index")
        return git(self.path, "diff", *options, f"{since}...{commit}", "--", *paths)

    def changes(self, since: str, commit: str) -> dict[str, str]:
        """The paths that `commit` changes since it forked from `since`, each with git's letter: A, D, M or T."""
        fields = git(self.path, "diff", "--name-status", "--no-renames", "-z", f"{since}...{commit}", "--").split("\0")
        return dict(zip(fields[1::2], fields[::2], strict=False))

    def subjects(self, commit: str, *since: str) -> list[str]:
        """The short id and the subject of each commit that none of `since` has, oldest first."""
        options = ("--reverse", "--topo-order", "--no-show-signature", "--abbrev=10", "--format=%h %s")
        return [line for line in git(self.path, "log", *options, commit, "--not", *since, "--").split("\n") if line]

    def push(self, remote: Remote, commit: str, branch: str, invited: bool = False) -> None:
        """Never forced, so the remote takes it only if it extends what is there.

        `invited` is for the branch of the pull request that the Worker was asked to work on.
        """
        if not (invited or branch.startswith("spola/")) or branch == remote.default_branch:
            raise GitError(
                f"Spola pushes only to spola/… branches and to pull requests that ask for it, not to {branch}"
            )
        refspec = f"{commit}:refs/heads/{branch}"
        git(self.path, "push", "--quiet", "--", remote.url, refspec, config={**_SAFE, **remote.config})
        with self._locked():
            git(self.path, "update-ref", f"refs/heads/{branch}", commit, config=_SAFE)
