"""Finds and makes repositories on this machine."""

from pathlib import Path

from config.errors import SpolaError, UsageError
from store.git import attempt, git


def root_of(path: Path, given: str) -> Path:
    """Of the repository that a folder lies in."""
    bare = attempt(path, "rev-parse", "--is-bare-repository") == "true"
    root = attempt(path, "rev-parse", "--absolute-git-dir" if bare else "--show-toplevel")
    if root is None:
        raise UsageError(f"{given} is not a git repository that you own; `git init` makes one")
    if attempt(path, "symbolic-ref", "HEAD") is None:
        raise UsageError(f"{given} needs a branch checked out, with at least one commit")
    return Path(root).resolve()


def require_outside_sandboxes(home: Path, path: Path) -> None:
    """Git runs commands from a tree's config, so this comes before any git command there."""
    if path.resolve().is_relative_to((home / "workers").resolve()):
        raise UsageError(f"{path} is a Worker's own tree, in which Spola never runs git; name the repository itself")


def is_empty(root: Path) -> bool:
    return attempt(root, "rev-parse", "--verify", "HEAD") is None


def make(root: Path) -> None:
    """A repository that is there already stays as it is."""
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SpolaError(f"{root} cannot be made: {error.strerror}") from None
    if not (root / ".git").exists():
        git(root, "init", "--quiet", "--template=", "--initial-branch=main")
    begin(root)


def begin(root: Path) -> None:
    """Gives an empty repository a first commit to branch from. It holds no file, and the index is left alone."""
    if is_empty(root):
        commit = git(root, "commit-tree", "--no-gpg-sign", "-m", "Begin the space", git(root, "mktree"))
        attempt(root, "update-ref", "HEAD", commit, "")  # Refused if someone else was first.
