"""A catalogue: a git repository with a folder for each agent, under agents/ or at its top.

It is read as objects in a scratch bare clone. With no checkout, none of its hooks, filters or submodules can run.
"""

import io
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from config.agent_files import LARGEST, MANIFEST, MOST_FILES, BadFolder, Entry, Files, Kind, admit, is_script
from config.agent_folders import NAME
from config.errors import SpolaError, UsageError
from config.tables.values import is_loopback
from store.git import IDENTITY, GitError, attempt, git, git_bytes

_FOLDER = "agents"
_DRAFT = "refs/spola/draft"
_MOST_AGENTS = 2000
_SECONDS = 120
_MOST_BYTES = 256 * 2**20
_LOW_MEMORY = {"pack.threads": "1", "core.bigFileThreshold": "16m", "core.deltaBaseCacheLimit": "32m"}
_KINDS: dict[str, Kind] = {"100644": "file", "100755": "file", "120000": "symbolic link", "160000": "submodule"}
_INERT = {
    "core.hooksPath": os.devnull, "submodule.recurse": "false", "gc.auto": "0", "maintenance.auto": "false",
    "protocol.allow": "never", **{f"protocol.{name}.allow": "always" for name in ("https", "http", "ssh", "file")},
}  # fmt: skip
_HOST = r"(?P<host>[a-z0-9][\w.-]*|\[[0-9a-f:]+\])"
_WEB = re.compile(rf"(?P<scheme>https?)://(?P<login>[^/\s]*@)?(?P<rest>{_HOST}(?::\d+)?(?:/\S*)?)", re.IGNORECASE)
_SSH = re.compile(rf"ssh://(?:\w[\w.-]*@)?{_HOST}(?::\d+)?/(?!-)\S+", re.IGNORECASE)
_SCP = re.compile(rf"(?:\w[\w.-]*@)?{_HOST}:(?![-:]|//)\S+", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=//)[^/\s]*@")
_FORMS = "write https://HOST/PATH, ssh://HOST/PATH, USER@HOST:PATH or the path of a repository"


@dataclass(frozen=True)
class Address:
    location: str  # Without a password, so it can be shown and stored.
    login: str = field(default="", repr=False)  # `USER:PASSWORD@`, of a web address.

    @property
    def path(self) -> Path | None:
        return Path(self.location) if self.location.startswith("/") else None

    @property
    def config(self) -> dict[str, str]:
        """Settings that make git add the login itself, so that it shows in no process list."""
        if not self.login:
            return {}
        signed_in = self.location.replace("://", f"://{self.login}", 1)
        # A credential helper of the user's would be handed the password, to keep.
        unkept = {"credential.helper": ""} if ":" in self.login else {}
        return {f"url.{signed_in}.insteadOf": self.location, **unkept}


def parse_address(given: str, beside: Path) -> Address:
    """Only these forms reach git, so no address can pass for an option or a command. A path starts at `beside`."""
    text = given.strip()
    wrong = f"{_LOGIN.sub('', text)[:200]!r} is not the address of a catalogue"
    if not text or text.startswith("-") or not text.isprintable():
        raise UsageError(f"{wrong}; {_FORMS}")
    if web := _WEB.fullmatch(text):
        if web["scheme"].lower() == "http" and not is_loopback(web["host"].strip("[]").lower()):
            raise UsageError(f"{wrong}: over plain http anyone on the way could change an agent; use https://")
        return Address(f"{web['scheme'].lower()}://{web['rest']}", web["login"] or "")
    if _SSH.fullmatch(text) or _SCP.fullmatch(text):
        return Address(text)
    if text.lower().startswith("file:///"):
        text = unquote(text[len("file://") :])
    if ":" in text.partition("/")[0]:
        raise UsageError(f"{wrong}; {_FORMS}")
    return Address(str(local_path(text, beside)))


def local_path(text: str, beside: Path) -> Path:
    try:
        return (beside / Path(text).expanduser()).resolve()
    except (OSError, RuntimeError, ValueError) as error:
        raise UsageError(f"{text[:200]!r} is not a usable path: {error}") from None


@dataclass(frozen=True)
class Node:
    mode: str
    sha: str
    size: int
    path: str
    manifest: "Node | None" = None  # Of an agent's folder, unless a link or a submodule takes the folder's place.

    @property
    def is_folder(self) -> bool:
        return self.mode == "040000"


class Catalogue:
    def __init__(self, address: Address, scratch: Path) -> None:
        self.address, self.scratch = address, scratch
        self.git(
            "clone", "--quiet", "--bare", "--no-local", "--depth=1", "--no-tags", "--template=", "--", address.location, "."
        )  # fmt: skip
        self.branch = attempt(scratch, "symbolic-ref", "HEAD")  # None where its HEAD is detached.
        self.commit = attempt(scratch, "rev-parse", "--verify", "HEAD^{commit}") or self._other_head()

    def git(self, *args: str, stdin: bytes = b"") -> bytes:
        config = _INERT | _LOW_MEMORY | self.address.config
        try:
            return git_bytes(self.scratch, *args, config=config, timeout=_SECONDS, stdin=stdin, most_bytes=_MOST_BYTES)
        except GitError as error:
            said = str(error)
            if password := self.address.login.rstrip("@").rpartition(":")[2]:
                said = said.replace(password, "…")
            raise GitError(f"the catalogue {self.address.location}: {said}") from None

    def _other_head(self) -> str | None:
        """A bare repository's HEAD often names a branch that nobody pushed. None if it has no branch at all."""
        listed = self.git("ls-remote", "--heads", "--", self.address.location).decode(errors="replace")
        heads = [line.partition("\t")[2] for line in listed.splitlines()]
        if not heads:
            return None
        usual = [head for head in heads if len(heads) == 1 or head in ("refs/heads/main", "refs/heads/master")]
        if not usual:
            raise SpolaError(f"the catalogue {self.address.location} has no default branch; point its HEAD at one")
        self.branch = usual[0]
        self.git("fetch", "--quiet", "--depth=1", "--no-tags", "--", self.address.location, self.branch)
        return self.git("rev-parse", "FETCH_HEAD").decode().strip()

    def listing(self, tree: str, *paths: str) -> list[Node]:
        """Lists one level only, because a few small trees that refer to each other can expand to billions of files."""
        lines = self.git("ls-tree", "-l", "-z", tree, "--", *paths).decode(errors="surrogateescape").split("\0")[:-1]
        rows = ((*about.split(), path) for about, _, path in (line.partition("\t") for line in lines))
        return [Node(mode, sha, int(size) if size.isdigit() else 0, path) for mode, _, sha, size, path in rows]

    @cached_property
    def _agents(self) -> dict[str, Node]:
        if self.commit is None:
            return {}
        nodes = [*self.listing(self.commit), *self.listing(self.commit, f"{_FOLDER}/")]
        named = [node for node in nodes if re.fullmatch(f"(?:{_FOLDER}/)?{NAME}", node.path.lower())]
        if len(named) > _MOST_AGENTS:
            raise SpolaError(f"the catalogue {self.address.location} has more than {_MOST_AGENTS:,} folders")
        folders = [f"{node.path}/" for node in named if node.is_folder]
        manifests = {
            node.path.rpartition("/")[0]: node
            for node in (self.listing(self.commit, *folders) if folders else ())
            if node.path.rpartition("/")[2].strip().lower() == MANIFEST
        }
        return {
            node.path.rpartition("/")[2].lower(): replace(node, manifest=manifests.get(node.path))
            for node in named
            if node.path in manifests or ("/" in node.path and _KINDS.get(node.mode, "file") != "file")
        }

    def folder_of(self, name: str) -> str | None:
        return self._agents[name].path if name in self._agents else None

    def manifests(self) -> dict[str, bytes | None]:
        """Each agent's agent.toml, or None if that is not a plain file or is too large."""
        plain = {
            name: node
            for name, item in self._agents.items()
            if (node := item.manifest) and _KINDS.get(node.mode) == "file" and node.size <= LARGEST // 32
        }
        read = dict(zip(plain, self._blobs(list(plain.values())), strict=True))
        return {name: read.get(name) for name in sorted(self._agents)}

    def files(self, name: str) -> dict[str, bytes]:
        top = self._agents[name]
        if not top.is_folder:
            raise BadFolder(f"{top.path} is a {_KINDS[top.mode]}, and must be a plain folder")
        found: list[tuple[Entry, Node]] = []
        pending, seen = [("", top)], 0
        while pending:
            prefix, tree = pending.pop()
            for node in self.listing(tree.sha):
                if (seen := seen + 1) > 2 * MOST_FILES:
                    raise BadFolder(f"it holds more than {MOST_FILES} files")
                if node.is_folder:
                    pending.append((f"{prefix}{node.path}/", node))
                else:
                    found.append((Entry(prefix + node.path, _KINDS.get(node.mode, "special file"), node.size), node))
        admitted, nodes = admit(entry for entry, _ in found), dict(found)
        return dict(zip(admitted, self._blobs([nodes[entry] for entry in admitted.values()]), strict=True))

    def _blobs(self, nodes: Sequence[Node]) -> list[bytes]:
        wanted = "".join(f"{node.sha}\n" for node in nodes).encode()
        stream, blobs = io.BytesIO(self.git("cat-file", "--batch", stdin=wanted)), []
        for _ in nodes:
            blobs.append(stream.read(int(stream.readline().split()[2])))
            stream.read(1)
        return blobs

    def publish(self, name: str, files: Files, author: str, message: str) -> str | None:
        """Adds one commit, which is never forced. None if the catalogue has exactly these files already."""
        path, branch = self.address.path, self.branch
        tree = path if path and os.path.exists(path / ".git") else None
        if tree and self.commit is None:
            branch = attempt(tree, "symbolic-ref", "HEAD")
        if branch is None:
            raise SpolaError(f"the catalogue {self.address.location} is on no branch; check one out there")
        script = _import_script(self.commit, self.folder_of(name) or self._new_folder(name), files, author, message)
        self.git("fast-import", "--quiet", "--date-format=now", stdin=script)
        if self.commit and not git(self.scratch, "diff-tree", self.commit, _DRAFT):
            return None
        commit = git(self.scratch, "rev-parse", _DRAFT)
        try:
            if tree and attempt(tree, "symbolic-ref", "HEAD") == branch:
                # git refuses a push to the branch that is checked out, and this merge where it would overwrite work.
                git(tree, "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", self.scratch, _DRAFT, config=_INERT)
                git(tree, "merge", "-q", "--ff-only", "--no-autostash", "--no-overwrite-ignore", commit, config=_INERT)
            else:
                self.git("push", "--quiet", "--", self.address.location, f"{_DRAFT}:{branch}")
        except GitError as error:
            raise SpolaError(
                "nothing was published. If the catalogue has just moved on, publish again; if uncommitted work is in "
                f"the way, commit or move it first.\n{error}"
            ) from None
        return commit

    def _new_folder(self, name: str) -> str:
        place = f"{_FOLDER}/{name}"
        for path in (_FOLDER, place):
            if self.commit and any(path == place or not node.is_folder for node in self.listing(self.commit, path)):
                raise SpolaError(f"the catalogue has something at {path} that is no agent's folder; move it first")
        return place


def _import_script(parent: str | None, place: str, files: Files, author: str, message: str) -> bytes:
    """The commit as input for git fast-import, which needs neither a working tree nor an index."""

    def data(content: bytes) -> bytes:
        return b"data %d\n%s\n" % (len(content), content)

    who = f"{' '.join(re.sub('[<>]', ' ', author).split())} <{IDENTITY['GIT_AUTHOR_EMAIL']}>"
    script = f"commit {_DRAFT}\ncommitter {who} now\n".encode(errors="replace")
    script += data(f"{message}\n".encode(errors="replace"))
    if parent:
        script += f"from {parent}\nD {place}\n".encode()
    for path, content in files.items():
        script += f"M {'100755' if is_script(content) else '100644'} inline {place}/{path}\n".encode() + data(content)
    return script


@contextmanager
def opened(address: Address) -> Iterator[Catalogue]:
    """Clones the tip of its default branch."""
    if address.path and not any(os.path.exists(address.path / name) for name in (".git", "HEAD")):
        raise SpolaError(f"the catalogue {address.path} is not a git repository on this machine; `git init` makes one")
    with tempfile.TemporaryDirectory(prefix="spola-catalogue-") as scratch:
        yield Catalogue(address, Path(scratch))
