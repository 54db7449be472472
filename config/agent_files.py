"""The files of an agent's folder: which paths it may hold, how many and how large, and their text."""

import os
import stat
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from config.errors import UsageError
from config.text import NotText, plain

MANIFEST, PROMPT, SKILLS, SKILL = "agent.toml", "prompt.md", "skills", "SKILL.md"
MOST_FILES = 200
LARGEST = 2 * 2**20
_LONGEST_PATH = 200
_LITTER = ("__pycache__", "__macosx", "thumbs.db", "desktop.ini")

Kind = Literal["file", "symbolic link", "submodule", "special file"]
# By path inside the folder.
Files = Mapping[str, bytes]


class BadFolder(UsageError):
    """The text names the file, and the key or line."""


@dataclass(frozen=True)
class Entry:
    """What a disk or a git tree lists, before anything is read."""

    path: str
    kind: Kind
    size: int


def admit(entries: Iterable[Entry]) -> dict[str, Entry]:
    """The entries to read, by the path that each is kept under."""
    kept: dict[str, Entry] = {}
    taken: dict[str, str] = {}
    for entry in entries:
        parts = entry.path.split("/")
        if {"", ".", ".."} & set(parts) or "\\" in entry.path:
            raise BadFolder(f"the path {entry.path[:_LONGEST_PATH]!r} leaves the folder")
        if any(map(_is_litter, parts)):
            continue
        if len(entry.path) > _LONGEST_PATH or any(unicodedata.category(char)[0] == "C" for char in entry.path):
            raise BadFolder(
                f"the path {entry.path[:_LONGEST_PATH]!r} must be printable, and {_LONGEST_PATH} characters or fewer"
            )
        if entry.kind != "file":
            raise BadFolder(f"{entry.path} is a {entry.kind}, which could lead out of the folder; copy the files in")
        path = _usual(parts)
        if (other := taken.setdefault(path.lower(), entry.path)) != entry.path or path in kept:
            raise BadFolder(f"{other} and {entry.path} are one name in two spellings; keep one")
        kept[path] = entry
        if len(kept) > MOST_FILES:
            raise BadFolder(f"it holds more than {MOST_FILES} files")
    if sum(entry.size for entry in kept.values()) > LARGEST:
        largest = max(kept.values(), key=lambda entry: entry.size)
        raise BadFolder(f"it is larger than {LARGEST // 2**20} MB; {largest.path} alone has {largest.size:,} bytes")
    if both := next((path for path in kept if any(other.startswith(f"{path}/") for other in kept)), None):
        raise BadFolder(f"{both} is both a file and a folder")
    return dict(sorted(kept.items()))


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def _usual(parts: list[str]) -> str:
    """The names that Spola looks for, in any letter case."""
    folded = [part.strip().lower() for part in parts]
    if folded in ([MANIFEST], [PROMPT]):
        return folded[0]
    if folded[0] != SKILLS or len(parts) < 3:
        return "/".join(parts)
    return "/".join([*folded[:2], *([SKILL] if folded[2:] == [SKILL.lower()] else parts[2:])])


def read(folder: Path) -> dict[str, bytes]:
    try:
        return {path: (folder / entry.path).read_bytes() for path, entry in admit(_entries(folder, "")).items()}
    except OSError as error:
        raise BadFolder(f"{error.filename} cannot be read: {error.strerror}") from None


def _entries(folder: Path, prefix: str) -> Iterator[Entry]:
    names = sorted(os.listdir(folder))
    if prefix and ".git" in names:
        yield Entry(prefix.rstrip("/"), "submodule", 0)
    for name in names:
        about = (folder / name).lstat()
        if stat.S_ISDIR(about.st_mode) and len(prefix) <= _LONGEST_PATH:
            yield from () if _is_litter(name) else _entries(folder / name, f"{prefix}{name}/")
        elif stat.S_ISREG(about.st_mode):
            yield Entry(prefix + name, "file", about.st_size)
        else:
            yield Entry(prefix + name, "symbolic link" if stat.S_ISLNK(about.st_mode) else "special file", 0)


def as_text(content: bytes) -> str | None:
    """With plain line ends. None for a binary file."""
    try:
        return plain(content)
    except NotText:
        return None


def text_of(files: Files, path: str, longest: int) -> str:
    if path not in files:
        raise BadFolder(f"{path} is missing")
    try:
        text = plain(files[path])
    except NotText as error:
        raise BadFolder(error.about(path)) from None
    if len(text) > longest:
        raise BadFolder(f"{path} has {len(text):,} characters, and may have {longest:,}")
    return text


def is_script(content: bytes) -> bool:
    return (as_text(content) or "").startswith("#!")
