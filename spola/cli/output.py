"""How commands print. Text from outside stays text: it carries no markup and no terminal codes."""

import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from datetime import datetime
from typing import Any

from spola.progress import aside

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: object) -> str:
    return _CONTROL.sub("", str(text)).encode(errors="replace").decode()


def one_line(text: object, limit: int = 100) -> str:
    line = " ".join(plain(text).split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def say(text: object = "", style: str = "") -> None:
    codes = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
    coloured = style and sys.stdout.isatty() and "NO_COLOR" not in os.environ
    with aside():
        print(f"\x1b[{codes[style]}m{plain(text)}\x1b[0m" if coloured else plain(text), flush=True)


def hanging(lead: str, text: str, style: str = "") -> None:
    """`text` beside `lead`, wrapped to the terminal. An indented line is to be copied, and stays in one piece."""
    room = max(shutil.get_terminal_size().columns - len(lead) - 1, 30) if sys.stdout.isatty() else sys.maxsize
    for line in plain(text).split("\n"):
        parts = (
            [] if line.startswith(" ") else textwrap.wrap(line, room, break_long_words=False, break_on_hyphens=False)
        )
        for part in parts or [line]:
            say((lead + part).rstrip(), style)
            lead = " " * len(lead)


def say_diff(diff: str) -> None:
    for line in diff.splitlines():
        say(line, {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], ""))


def as_json(data: object) -> None:
    def encode(value: object) -> Any:
        if is_dataclass(value) and not isinstance(value, type):
            return asdict(value)
        return value.isoformat() if isinstance(value, datetime) else str(value)

    print(json.dumps(data, indent=2, default=encode))


def table(rows: Iterable[Mapping[str, object]], columns: Sequence[str], empty: str) -> None:
    cells = [[one_line("" if row[column] is None else row[column], 200) for column in columns] for row in rows]
    if not cells:
        say(empty)
        return

    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    whole = ("id", "state", "verdict", "source", "kind")
    grid = Table(
        *(Column(name.upper(), no_wrap=name in whole, overflow="fold") for name in columns), box=None, pad_edge=False
    )
    for row in cells:
        grid.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else 1000).print(grid)


def fields(data: Mapping[str, object]) -> None:
    width = max(map(len, data))
    for name, value in data.items():
        if value not in (None, ""):
            say(f"{name.replace('_', ' '):<{width}}  " + str(value).replace("\n", "\n" + " " * (width + 2)))
