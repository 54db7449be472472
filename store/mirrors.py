"""A host-owned bare copy of each space. Commits enter and leave a sandbox only as bundles, through here."""

import fcntl
import hashlib
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from store.git import GitError, attempt, git

CHECKPOINT_REF = "refs/spola/checkpoint"
_SAFE = {"core.hooksPath": "/dev/null", "gc.auto": "0", "maintenance.auto": "false", "credential.helper": ""}


@dataclass(frozen=True)
class Remote:
    url: str
    default_branch: str
    public: bool
    config: Mapping[str, str] = field(default_factory=dict, repr=False)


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
        with (self.path / "spola.flock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # Under our lock, a lock file of git's can only be left from a process that was killed.
            for leftover in (*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")):
                leftover.unlink(missing_ok=True)
            yield

    def fetch(self, remote: Remote) -> None:
        with self._locked():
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
            git(self.path, "symbolic-ref", "HEAD", f"refs/heads/{remote.default_branch}")
            (self.path / "spola-filled").touch()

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

    def export(self, bundle: Path, *more: str) -> None:
        """Bundles the branches and tags; never another Worker's unpublished commits."""
        git(self.path, "bundle", "create", "--quiet", bundle, "--branches", "--tags", *more)

    @property
    def default_branch(self) -> str:
        return git(self.path, "symbolic-ref", "--short", "HEAD")

    def receive(self, bundle: Path, worker_id: str) -> str:
        """Takes in the HEAD of a Worker's bundle, under a ref that is never exported. Returns its commit."""
        ref = f"refs/spola/{worker_id}"
        with self._locked():
            git(self.path, "fetch", "--quiet", "--no-tags", bundle, f"+HEAD:{ref}", config=_SAFE)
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
