"""What a push from a mirror would add to its remote. It is read from git objects alone, so a clone cannot influence it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from posixpath import basename

from store.git import attempt, git, git_bytes
from work.spaces.mirrors import Mirror

LINK, SUBMODULE = "120000", "160000"
_READ_AT_ONCE = 16 * 2**20


@dataclass(frozen=True)
class Version:
    """A file, a link or a submodule, as one commit adds or changes it."""

    commit: str
    path: str
    mode: str
    object: str


class Outgoing:
    def __init__(self, mirror: Mirror, sha: str) -> None:
        self.sha, self._path = sha, mirror.path
        listed = git(
            self._path, "rev-list", "--boundary", "--topo-order", "--reverse", sha, "--not", "--branches", "--tags"
        )
        self.commits = [line for line in listed.split() if not line.startswith("-")]  # Oldest first.
        self._published = [line[1:] for line in listed.split() if line.startswith("-")]  # Those that they build on.

    def _tree(self, commit: str) -> dict[str, str]:
        entries = (entry.partition("\t") for entry in git(self._path, "ls-tree", "-rz", commit).split("\0") if entry)
        return {path: facts.split()[2] for facts, _, path in entries}

    @cached_property
    def _trees(self) -> list[dict[str, str]]:
        return [self._tree(commit) for commit in self._published]

    @cached_property
    def _objects(self) -> set[str]:
        return {name for tree in self._trees for name in tree.values()}

    def published_at(self, path: str) -> list[str]:
        """The objects that the remote has at this path."""
        return sorted({tree[path] for tree in self._trees if path in tree})

    def is_published(self, version: Version) -> bool:
        """Whether the remote has its content, at any path."""
        return version.object in self._objects

    @cached_property
    def _named_objects(self) -> set[tuple[str, str]]:
        return {(basename(path), name) for tree in self._trees for path, name in tree.items()}

    def is_moved(self, version: Version) -> bool:
        """Whether the remote has its content under the same name, in any folder."""
        return (basename(version.path), version.object) in self._named_objects

    @cached_property
    def versions(self) -> list[Version]:
        """Also those that a later commit replaces or removes. Of a merge, what differs from all of its parents."""
        options = ("-r", "-c", "-z", "--raw", "--root", "--no-renames", "--no-abbrev", "--ignore-submodules=none")
        listed = git(self._path, "diff-tree", "--stdin", *options, stdin=_one_a_line(self.commits))
        fields, commit, found = iter(listed.split("\0")), "", []
        for field in fields:
            if field.startswith(":"):
                parents, facts = field.count(":"), field.split()
                found.append(Version(commit, next(fields), facts[parents], facts[2 * parents + 1]))
            else:
                commit = field
        return [version for version in found if int(version.mode)]

    @cached_property
    def final_versions(self) -> list[Version]:
        """The versions that the last commit holds, and that the remote does not have at their paths."""
        tree = self._tree(self.sha)
        last = {version.path: version for version in self.versions if tree.get(version.path) == version.object}
        return [version for version in last.values() if version.object not in self.published_at(version.path)]

    def sizes(self, objects: Collection[str]) -> dict[str, int]:
        output = git(self._path, "cat-file", "--batch-check", stdin=_one_a_line(objects))
        return {name: int(size) for name, _, size in map(str.split, output.splitlines())}

    def read(self, objects: Sequence[str]) -> Iterator[bytes]:
        """The content of each, in order, with only a few in memory at a time."""
        sizes, batch, total = self.sizes(objects), [], 0
        for index, name in enumerate(objects, 1):
            batch.append(name)
            total += sizes[name]
            if total >= _READ_AT_ONCE or index == len(objects):
                output, at = git_bytes(self._path, "cat-file", "--batch", stdin=_one_a_line(batch)), 0
                for size in (sizes[item] for item in batch):
                    at = output.index(b"\n", at) + 1
                    yield output[at : at + size]
                    at += size + 1
                batch, total = [], 0

    def unpublished(self, texts: Collection[str]) -> set[str]:
        """Those that no published file has. They go through a pipe, so that they show in no process list."""
        if not (texts and self._published):
            return set(texts)
        wanted = _one_a_line([line for text in texts for line in text.splitlines() if line])
        options = ("-haoF", "--no-color", "-f", "-")
        held = attempt(self._path, "grep", *options, *self._published, stdin=wanted) or ""
        return {text for text in texts if not all(line in held for line in text.splitlines())}

    def before(self, commits: Collection[str]) -> str | None:
        """The latest commit on the branch's own line that has none of these in its history."""
        line = git(self._path, "rev-list", "--first-parent", f"--max-count={len(self.commits) + 1}", self.sha)
        for commit in line.split():
            history = git(self._path, "rev-list", commit, "--not", "--branches", "--tags").split()
            if set(history).isdisjoint(commits):
                return commit
        return None

    def submodules(self) -> dict[str, str]:
        """The address that .gitmodules gives for each path."""
        output = attempt(self._path, "config", "-z", "--blob", f"{self.sha}:.gitmodules", "--list") or ""
        keys = {key: value for key, _, value in (entry.partition("\n") for entry in output.split("\0"))}
        names = [key.removesuffix(".path") for key in keys if key.endswith(".path")]
        return {keys[f"{name}.path"]: keys[f"{name}.url"] for name in names if f"{name}.url" in keys}


def _one_a_line(names: Collection[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()
