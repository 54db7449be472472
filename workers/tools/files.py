"""The file tools. They go through the sandbox, so a path or a link reaches nothing that a command could not.

Each changes only what was asked, or refuses and changes nothing. Text is UTF-8; no other encoding is guessed.
"""

import re
from collections import Counter
from difflib import SequenceMatcher
from pathlib import PurePosixPath
from typing import Any

from pydantic import Field

from config.secrets.redact import MARK
from kernel.spill import clip
from kernel.tools import Outcome, Parameters, Tool, ToolError
from ports.sandbox import FileError
from workers.checkout.working_copy import WorkingCopy

_LARGEST = 20 * 2**20
_SHOWN = 16_000  # The agent loop cuts a longer result.
_BOM = "\ufeff"
_GAP = re.compile(r"^\[(?:lines \d+ to \d+ of \d+|… [\d,]+ characters left out.*…)\]$", re.MULTILINE)
_CONVERT = (
    "If you know its encoding, convert a copy with `iconv -f ENCODING -t UTF-8`, edit that, and convert it back. "
    "To replace it whole, remove it first"
)
_END = re.compile(r"(\r\n|\n|\r)")
_ANY_END = r"(?:\r\n|(?<!\r)\n|\r(?!\n))"


class ReadFile(Parameters):
    """Read a text file. Paths are relative to the repository's root."""

    path: str
    start_line: int = Field(1, ge=1)
    lines: int | None = Field(None, ge=1)


class WriteFile(Parameters):
    """Create or replace a file. An existing file keeps its line ends."""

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


def _is_text(content: bytes) -> bool:
    try:
        return "\0" not in content.decode()
    except UnicodeDecodeError:
        return False


def _require_readable(path: str, content: bytes) -> None:
    if b"\0" in content[:8000] or content.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise ToolError(f"{path} is a binary file of {len(content):,} bytes, or text in UTF-16. {_CONVERT}")


def _encoded(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise ToolError("your text holds half of a surrogate pair, which no file can; send it again") from None


class Files:
    def __init__(self, working_copy: WorkingCopy, runs_commands: bool) -> None:
        self._working_copy, self._runs_commands = working_copy, runs_commands
        self._seen: dict[str, set[int]] = {}  # For each file that was shown in part, the hashes of the lines shown.
        self._whole: set[str] = set()  # The files that this run has read or written whole.
        self.tools: list[Tool[Any]] = [
            Tool("read_file", ReadFile, self._read),
            Tool("write_file", WriteFile, self._write),
            Tool("edit_file", EditFile, self._edit),
        ]

    def _load(self, path: str, missing_ok: bool = False) -> tuple[str, bytes]:
        """The path that its links lead to, and the content."""
        sandbox = self._working_copy.sandbox
        try:
            real, exists = sandbox.locate(path)
            return real, b"".join(sandbox.read(path, _LARGEST)) if exists or not missing_ok else b""
        except FileError as error:
            raise ToolError(f"cannot read {path}: {error}") from None

    def _save(self, path: str, real: str, content: bytes) -> None:
        # Spola runs git in the clone, and git runs the commands that its settings and hooks name.
        if not self._runs_commands and (_may_configure_git(path) or _may_configure_git(real)):
            raise ToolError(f"cannot write {path}: give a path relative to the repository's root, and outside .git")
        try:
            self._working_copy.sandbox.replace(path, content)
        except FileError as error:
            raise ToolError(f"cannot write {path}, so it is unchanged: {error}") from None

    def _read(self, call: ReadFile) -> Outcome:
        real, content = self._load(call.path)
        _require_readable(call.path, content)
        lines = content.removeprefix(_BOM.encode()).splitlines(keepends=True)
        if call.start_line > max(len(lines), 1):
            raise ToolError(f"{call.path} has only {len(lines)} lines")
        chosen = lines[call.start_line - 1 :][: call.lines]
        text = b"".join(chosen).decode(errors="backslashreplace").replace("\0", r"\x00")
        if len(chosen) == len(lines) and len(text) <= _SHOWN:
            self._whole.add(real)
        else:
            self._seen.setdefault(real, set()).update(map(hash, _lines_of(clip(text, _SHOWN))))
        if len(chosen) < len(lines):
            text += f"\n[lines {call.start_line} to {call.start_line + len(chosen) - 1} of {len(lines)}]"
        if not _is_text(content):
            text += (
                "\n[This file is not UTF-8, so some bytes are shown as \\xNN. Only edit_file, in ASCII, can change it.]"
            )
        return Outcome(text or "(empty)")

    def _write(self, call: WriteFile) -> Outcome:
        real, content = self._load(call.path, missing_ok=True)
        if not _is_text(content):
            raise ToolError(f"{call.path} is not UTF-8 text, and writing it would damage it. Use edit_file. {_CONVERT}")
        old, new = content.decode(), call.content
        self._require_no_mark(call.path, old, new)
        self._require_all_seen(call.path, real, old.removeprefix(_BOM), new)
        bom = _BOM if old.startswith(_BOM) or new.startswith(_BOM) else ""
        text = bom + _rewritten(old.removeprefix(_BOM), new.removeprefix(_BOM))
        if old and text == old:
            kept = "" if new == old else " It keeps its line ends and its byte-order mark; a command can change those."
            return Outcome(f"{call.path} has that text already.{kept}")
        self._save(call.path, real, _encoded(text))
        self._whole.add(real)
        literal = f" It holds the text {MARK}, and not what that may stand for." if MARK in new else ""
        return Outcome(f"Wrote {call.path}.{literal}")

    def _require_no_mark(self, path: str, stored: str, typed: str) -> None:
        """A line that the file itself has with the mark in it may be typed again."""
        marked = [line for line in _lines_of(typed) if MARK in line and line not in stored]
        if marked and self._working_copy.checkout.redact(stored) != stored:
            raise ToolError(
                f"{path} holds a secret that you are shown as {MARK}, so text with that mark cannot stand for it. "
                "Use edit_file on the text around it, or a command"
            )

    def _require_all_seen(self, path: str, real: str, old: str, new: str) -> None:
        """Refuses to write an excerpt back over the whole."""
        seen = None if real in self._whole else self._seen.get(real)
        unseen = {line for line in _lines_of(old) if line and hash(line) not in seen} if seen else set()
        if 2 * len(unseen.difference(_lines_of(new))) > len(unseen) or (
            old and len(_GAP.findall(new)) > len(_GAP.findall(old))
        ):
            raise ToolError(
                f"you were shown only a part of {path}, and writing that would lose the rest. Use edit_file. "
                "To replace it whole, first read the rest with start_line and lines, or remove it"
            )

    def _edit(self, call: EditFile) -> Outcome:
        real, content = self._load(call.path)
        _require_readable(call.path, content)
        text = content.decode(errors="surrogateescape")  # Bytes that are not UTF-8 come back as they were.
        old, new = call.old_text, call.new_text
        _encoded(old + new)
        self._require_no_mark(call.path, text, f"{old}\n{new}")
        usual = _usual_end(text)
        if usual == "\r\n" and old.endswith("\r") and old != "\r":  # Half of a line end, copied with the line.
            old, new = old[:-1], new.removesuffix("\r")
        # Where only the line ends differ, they are what is to change.
        exact = _lines_of(old) == _lines_of(new)
        pattern = re.compile(re.escape(old)) if exact else _pattern_for(old)
        starts = [match.start() for match in pattern.finditer(text)]
        if not (_is_text(content) or _is_safe_in_any_encoding(text, starts, old, new)):
            raise ToolError(
                f"{call.path} is not UTF-8, so edit_file takes only ASCII text there, which does not begin right after "
                f"another kind of character. {_CONVERT}"
            )
        if not starts:
            raise ToolError(f"old_text does not occur in {call.path}; read the file, and copy the text exactly")
        if len(starts) > 1 and not call.replace_all:
            raise ToolError(
                f"old_text occurs {len(starts)} times in {call.path}; include more around it, or set replace_all"
            )
        text = pattern.sub(lambda match: new if exact else _with_ends_of(match[0], new, usual), text)
        self._save(call.path, real, text.encode(errors="surrogateescape"))
        return Outcome(f"Edited {call.path} in {len(starts)} place(s).")


def _is_safe_in_any_encoding(text: str, starts: list[int], old: str, new: str) -> bool:
    """In encodings such as Shift-JIS, a character's second byte can look like ASCII, from "0" upwards."""
    may_split = old[0] >= "0" and not all(text[start - 1 : start].isascii() for start in starts)
    return old.isascii() and new.isascii() and not may_split


def _lines_of(text: str) -> list[str]:
    """Without their ends. Unlike `str.splitlines`, it takes no form feed or U+2028 for one."""
    return _END.split(text)[::2]


def _usual_end(text: str) -> str | None:
    return next((end for end, _ in Counter(_END.findall(text)).most_common(1)), None)


def _pattern_for(text: str) -> re.Pattern[str]:
    """Matches `text`, whichever way its lines end."""
    return re.compile(_ANY_END.join(map(re.escape, re.split(r"\r?\n", text))))


def _with_ends_of(old: str, new: str, usual: str | None) -> str:
    """Each line of `new` ends like the line of `old` that it replaces, and an added line ends in `usual`.

    A model neither sees nor types line ends reliably.
    """
    was, parts = _END.split(old), _END.split(new)
    parts[1::2] = [end if end == "\r" else usual or end for end in parts[1::2]]
    if set(was[1::2]) - {usual}:
        for _, start, stop, new_start, new_stop in SequenceMatcher(None, was[::2], parts[::2]).get_opcodes():
            for before, after in zip(range(start, stop), range(new_start, new_stop), strict=False):
                if 2 * before + 1 < len(was) and 2 * after + 1 < len(parts):
                    parts[2 * after + 1] = was[2 * before + 1]
    return "".join(parts)


def _rewritten(old: str, new: str) -> str:
    """For a whole file. Unless every line is new, it also ends as it did, with or without a line end."""
    if set(_lines_of(old)) & set(_lines_of(new)) - {""}:
        if not old.endswith(("\n", "\r")):
            new = new.removesuffix("\n").removesuffix("\r")
        elif not new.endswith(("\n", "\r")):
            new += "\n"
    return _with_ends_of(old, new, _usual_end(old))
