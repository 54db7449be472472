"""The file tools. They go through the environment, so a path or a link reaches nothing that a command could not."""

from pathlib import PurePosixPath
from typing import Any

from pydantic import Field

from kernel.tools import Outcome, Parameters, Tool, ToolError
from workers.environments.environment import FileError
from workers.site import Site

_LARGEST = 20 * 2**20


class ReadFile(Parameters):
    """Read a text file. Paths are relative to the repository's root."""

    path: str
    start_line: int = Field(1, ge=1)
    lines: int | None = Field(None, ge=1)


class WriteFile(Parameters):
    """Create or replace a file."""

    path: str
    content: str


class EditFile(Parameters):
    """Replace exact text in a file. It must occur once, unless replace_all is set."""

    path: str
    old_text: str = Field(min_length=1)
    new_text: str
    replace_all: bool = False


def _may_configure_git(path: str) -> bool:
    return path.startswith(("/", "~/")) or not {"..", ".git"}.isdisjoint(PurePosixPath(path.lower()).parts)


class Files:
    def __init__(self, site: Site, runs_commands: bool) -> None:
        self._site, self._runs_commands = site, runs_commands
        self.tools: list[Tool[Any]] = [
            Tool("read_file", ReadFile, self._read),
            Tool("write_file", WriteFile, self._write),
            Tool("edit_file", EditFile, self._edit),
        ]

    def _load(self, path: str) -> bytes:
        try:
            return b"".join(self._site.environment.read(path, _LARGEST))
        except FileError as error:
            raise ToolError(f"cannot read {path}: {error}") from None

    def _save(self, path: str, content: bytes) -> None:
        # Spola runs git in the clone, and git runs the commands that its settings and hooks name.
        if not self._runs_commands and _may_configure_git(path):
            raise ToolError(f"cannot write {path}: give a path relative to the repository's root, and outside .git")
        try:
            self._site.environment.write(path, content)
        except FileError as error:
            raise ToolError(f"cannot write {path}: {error}") from None

    def _read(self, call: ReadFile) -> Outcome:
        content = self._load(call.path)
        if b"\0" in content[:8000]:
            raise ToolError(f"{call.path} is a binary file of {len(content):,} bytes")
        lines = content.splitlines(keepends=True)
        if call.start_line > max(len(lines), 1):
            raise ToolError(f"{call.path} has only {len(lines)} lines")
        chosen = lines[call.start_line - 1 :][: call.lines]
        part = f"\n[lines {call.start_line} to {call.start_line + len(chosen) - 1} of {len(lines)}]"
        return Outcome(
            (b"".join(chosen).decode(errors="replace") or "(empty)") + (part if len(chosen) < len(lines) else "")
        )

    def _write(self, call: WriteFile) -> Outcome:
        self._save(call.path, call.content.encode(errors="replace"))
        return Outcome(f"Wrote {call.path}.")

    def _edit(self, call: EditFile) -> Outcome:
        """On bytes, so that the rest of the file keeps its encoding and its line ends."""
        content = self._load(call.path)
        old, new = call.old_text.encode(errors="replace"), call.new_text.encode(errors="replace")
        if content.count(b"\r\n") == content.count(b"\n") > 0:
            old, new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (old, new))
        count = content.count(old)
        if count == 0:
            raise ToolError(f"old_text does not occur in {call.path}; read the file, and copy the text exactly")
        if count > 1 and not call.replace_all:
            raise ToolError(f"old_text occurs {count} times in {call.path}; include more around it, or set replace_all")
        self._save(call.path, content.replace(old, new))
        return Outcome(f"Edited {call.path} in {count} place(s).")
