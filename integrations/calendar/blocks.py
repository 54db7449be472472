"""Cuts a calendar into its components before any value is read, so that a broken one costs no other."""

import re
from dataclasses import dataclass, field

from icalendar.parser import Contentline, Contentlines

from config.parsing import decode
from ports.errors import BadPayload

_FOLD = re.compile(rb"\r?\n[ \t]")
_EDGE = re.compile(r"(BEGIN|END)\s*:\s*([\w-]+)\s*", re.IGNORECASE)
_END_OF_NAME = re.compile(r"[^\w-]")
_MOST_LINES = 500_000
_DEEPEST = 10
_TOP = ("VEVENT", "VTIMEZONE", "VTODO", "VJOURNAL", "VFREEBUSY")


@dataclass
class Block:
    name: str
    lines: dict[str, list[Contentline]] = field(default_factory=dict)
    children: list["Block"] = field(default_factory=list)

    def all(self, name: str) -> list[Contentline]:
        return self.lines.get(name, [])

    def named(self, name: str) -> list["Block"]:
        return [child for child in self.children if child.name == name]

    def text(self, name: str) -> str:
        """The first such property's value. Parameters that cannot be read do not cost it."""
        for line in self.all(name):
            try:
                return str(line.parts()[2]).strip()
            except ValueError:
                return line.partition(":")[2].strip()
        return ""


def calendars_in(content: bytes) -> tuple[list[Block], list[str]]:
    problems = []
    if max(content.count(b"\n"), content.count(b"\r")) > _MOST_LINES:
        raise BadPayload(f"the calendar has more than {_MOST_LINES:,} lines")
    content = _FOLD.sub(b"", content)  # A fold may fall inside a character.
    try:
        text = decode(content)
    except UnicodeDecodeError:
        text = content.decode("utf-8-sig", errors="replace")
        problems.append("the calendar is not UTF-8, so some characters were replaced; export it as UTF-8")
    calendars: list[Block] = []
    path: list[Block] = []
    for line in Contentlines.from_ical(re.sub(r"\r+\n?", "\n", text)):  # type: ignore[no-untyped-call]
        edge = _EDGE.fullmatch(line.lstrip("\ufeff"))
        if edge is None:
            if path and line:
                path[-1].lines.setdefault(_END_OF_NAME.split(line, 1)[0].upper(), []).append(line)
        elif edge[1].upper() == "END":
            names = [block.name for block in path]
            if edge[2].upper() in names:
                del path[names.index(edge[2].upper()) :]
        elif (block := Block(edge[2].upper())).name == "VCALENDAR":
            calendars.append(block)
            path = [block]
        elif calendars:
            # These never nest, so one that lacks its END stops where the next begins.
            if block.name in _TOP or not path:
                path = [calendars[-1]]
            del path[_DEEPEST:]
            path[-1].children.append(block)
            path.append(block)
    if not calendars:
        raise BadPayload("it is not an iCalendar file: it has no line BEGIN:VCALENDAR")
    if len(path) > 1:
        # What is missing may be the line that cancels or limits it.
        calendars[-1].children.pop()
        problems.append(f"the calendar is cut off inside {path[1].text('SUMMARY') or path[1].name!r}")
    return calendars, problems
