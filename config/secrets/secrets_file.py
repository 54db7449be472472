"""secrets.env: NAME=value lines beside the settings file, so that the settings themselves hold no secret."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from config.errors import SettingsError
from config.parsing import BadFile, read_text
from config.process.paths import write_whole

NAME = "secrets.env"
VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*"
LARGEST = 256 * 1024
_LONG_GAP = re.compile(r"[^\S\n]{200}")  # The parser takes time in the square of its length.


def read(file: Path) -> dict[str, str]:
    """Empty where there is no such file. Values are literal, and of a name that is given twice the last holds."""
    return {line.key: line.value for line in _lines(file) if line.key and line.value is not None}


def write(file: Path, values: Mapping[str, str]) -> None:
    """Sets these names, and keeps every other line. The file is replaced whole, and only its owner may read it."""
    if wrong := [name for name in values if not re.fullmatch(VARIABLE, name)]:
        raise SettingsError(f"{wrong[0]!r} cannot name a secret: a name has letters, digits and underscores")
    file = file.resolve()
    kept = "".join(line.original.string for line in _lines(file) if line.key not in values)
    if kept and not kept.endswith("\n"):
        kept += "\n"
    write_whole(file, kept + "".join(f"{name}={_quoted(value)}\n" for name, value in values.items()), 0o600)


def exposure(file: Path) -> list[str]:
    """A warning, if every user of the machine may read it."""
    is_open = os.path.exists(file) and file.stat().st_mode & 0o004
    return [f"{file} can be read by every user of this machine; run: chmod 600 {file}"] if is_open else []


def _quoted(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _lines(file: Path) -> Iterator[Binding]:
    if not os.path.lexists(file):
        return
    try:
        content = read_text(file, LARGEST)
        if gap := _LONG_GAP.search(content):
            raise BadFile("it holds 200 spaces in a row", content.count("\n", 0, gap.start()) + 1)
        for line in parse_stream(io.StringIO(content)):
            if problem := _fault(line):
                written = line.original.string
                blank = written.count("\n", 0, len(written) - len(written.lstrip()))
                raise BadFile(problem, line.original.line + blank)
            yield line
    except BadFile as error:
        raise SettingsError(error.about(file)) from None


def _fault(line: Binding) -> str | None:
    if line.error or (line.key and (line.value is None or not re.fullmatch(VARIABLE, line.key))):
        return "this is not NAME=value; close every quote, and put a value of several lines in quotes"
    if line.value and re.match(r"[^=]*=\s*[“”„‘’]", line.original.string):
        return f"the value of {line.key} begins with a curly quote; use straight ones"
    return None
