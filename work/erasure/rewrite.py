"""Rewrites commits to take some text out. All other commits, trees and files keep their ids."""

from collections.abc import Callable, Sequence
from pathlib import Path

from store.git import git, git_bytes

_LARGEST_FILE = 5 * 2**20
Change = Callable[[str], str]


class Rewrite:
    """First say what is to change, with `files` and `messages`; then `commits` makes them. It moves no ref."""

    def __init__(self, repo: Path) -> None:
        self._repo = repo
        self._blobs: dict[tuple[bytes, str], str] = {}  # By path and old id.
        self._messages: dict[str, bytes] = {}
        self._touched: set[str] = set()

    def files(self, revisions: Sequence[str], change_for: Callable[[str], Change], *paths: str) -> None:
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

    def messages(self, revisions: Sequence[str], change: Change) -> None:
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
            new = (
                self._tree(old, folder + name + b"/") if kind == "tree" else self._blobs.get((folder + name, old), old)
            )
            listing += f"{mode} {kind} {new}\t".encode() + name + b"\0"
        return git(self._repo, "mktree", "-z", stdin=listing)

    def _write(self, kind: str, content: bytes) -> str:
        return git(self._repo, "hash-object", "-w", "-t", kind, "--stdin", stdin=content)


def _changed(content: bytes, change: Change) -> bytes:
    """A binary file would be damaged, and is left as it is."""
    if b"\0" in content:
        return content
    return change(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
