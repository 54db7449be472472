"""What the demo prints: prose, and who said or did what, where, in the order in which it happened."""

import shutil
import textwrap
from datetime import UTC, datetime
from queue import SimpleQueue

from spola.cli import output

SPOLA = "spola"


def tell(text: str, style: str = "", lead: str = "") -> None:
    """Wrapped to the terminal, and hanging under `lead`."""
    width = min(max(shutil.get_terminal_size((100, 24)).columns, 60), 110)
    for paragraph in filter(str.strip, output.plain(text).splitlines()):
        for line in textwrap.wrap(paragraph, width - len(lead), break_long_words=False, break_on_hyphens=False):
            output.say(lead + line, style)
            lead = " " * len(lead)


class Transcript:
    """Any thread may add a line. Only the story's own prints."""

    def __init__(self) -> None:
        self._waiting: SimpleQueue[tuple[datetime, str, str, str]] = SimpleQueue()

    def add(self, place: str, who: str, text: str, style: str = "", at: datetime | None = None) -> None:
        style = style or ("bold" if who == SPOLA else "")
        self._waiting.put((at or datetime.now(UTC), text, style, f"  {place:<10} {who:<9} "))

    def flush(self) -> None:
        lines = [self._waiting.get() for _ in range(self._waiting.qsize())]
        for _, text, style, lead in sorted(lines, key=lambda line: line[0]):
            tell(text, style, lead)
