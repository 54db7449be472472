"""What the demo prints: prose, and who said or did what, where, in the order in which it happened."""

import shutil
import textwrap
from dataclasses import dataclass
from datetime import UTC, datetime
from queue import SimpleQueue

from spola.cli import output

SPOLA = "spola"


@dataclass(frozen=True)
class _Line:
    at: datetime
    place: str
    who: str
    text: str
    style: str


def tell(text: str, style: str = "", lead: str = "") -> None:
    """Wrapped to the terminal, and hanging under `lead`."""
    width = min(max(shutil.get_terminal_size((100, 24)).columns, 60), 110)
    for paragraph in filter(str.strip, output.plain(text).splitlines()):
        for line in textwrap.wrap(paragraph, width - len(lead), break_long_words=False, break_on_hyphens=False):
            output.say(lead + line, style)
            lead = " " * len(lead)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


class Transcript:
    """Any thread may add a line. Only the story's own prints."""

    def __init__(self) -> None:
        self._waiting: SimpleQueue[_Line] = SimpleQueue()

    def add(self, place: str, who: str, text: str, style: str = "", at: datetime | None = None) -> None:
        self._waiting.put(_Line(at or datetime.now(UTC), place, who, text, style or ("bold" if who == SPOLA else "")))

    def flush(self) -> None:
        lines = [self._waiting.get() for _ in range(self._waiting.qsize())]
        for line in sorted(lines, key=lambda line: line.at):
            tell(line.text, line.style, f"  {line.place:<10} {line.who:<9} ")
