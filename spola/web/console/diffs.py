"""Parses a unified diff into files and numbered lines, and keeps the text around it."""

import re
from dataclasses import dataclass, field

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_HEADERS = ("index ", "--- ", "+++ ", "\\ No newline")
_FILE_NOTES = ("new file", "deleted file", "old mode", "new mode", "Binary files", "rename ", "similarity ")
_MOST_LINES = 6000


@dataclass(frozen=True)
class Line:
    kind: str  # added, removed, same or hunk.
    number: int | None
    text: str


@dataclass
class Section:
    """One file of the diff or, with no name, text outside any file."""

    name: str | None
    lines: list[Line] = field(default_factory=list)

    def count(self, kind: str) -> int:
        return sum(line.kind == kind for line in self.lines)

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines).strip()


def files(text: str) -> list[Section]:
    """A hunk is read by its line counts, so that no line of a file is mistaken for a header and hidden."""
    sections: list[Section] = []
    rows = text.split("\n")
    old = new = old_left = new_left = 0
    for index, row in enumerate(rows[:_MOST_LINES]):
        in_file = bool(sections and sections[-1].name)
        heading = in_file and all(line.kind == "hunk" and not _HUNK.match(line.text) for line in sections[-1].lines[:9])
        if (old_left > 0 or new_left > 0) and row[:1] in ("+", "-", " ", ""):
            kind = {"+": "added", "-": "removed"}.get(row[:1], "same")
            sections[-1].lines.append(Line(kind, old if kind == "removed" else new, row[1:]))
            old, old_left = (old, old_left) if kind == "added" else (old + 1, old_left - 1)
            new, new_left = (new, new_left) if kind == "removed" else (new + 1, new_left - 1)
        elif in_file and (hunk := _HUNK.match(row)):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            sections[-1].lines.append(Line("hunk", None, row))
        elif row.startswith("diff --git "):
            sections.append(Section(_named(row.removeprefix("diff --git "))))
            old_left = new_left = 0
        elif heading and row.startswith(_HEADERS[:3]):
            continue
        elif in_file and (row.startswith(_HEADERS[3]) or (heading and row.startswith(_FILE_NOTES))):
            sections[-1].lines.append(Line("hunk", None, row))
        elif row.startswith("--- ") and "".join(rows[index + 1 : index + 2]).startswith("+++ "):
            name = rows[index + 1][4:].removeprefix("b/") if row[4:] == "/dev/null" else row[4:].removeprefix("a/")
            sections.append(Section(name))
        else:
            if in_file or not sections:
                sections.append(Section(None))
            sections[-1].lines.append(Line("same", None, row))
            old_left = new_left = 0
    if rest := rows[_MOST_LINES:]:
        sections.append(Section(None, [Line("same", None, "\n".join(rest))]))
    return [section for section in sections if section.name or section.text]


def _named(pair: str) -> str:
    half = len(pair) // 2
    return pair[2:half] if pair[2:half] == pair[half + 3 :] else pair


def marked(text: str) -> list[Section]:
    """Parses an agent's card, where a line `@@ PATH …` starts each file and every other line has a diff prefix."""
    sections = [Section(None)]
    for row in text.split("\n"):
        if row.startswith("@@ ") and not _HUNK.match(row):
            sections.append(Section(row[3:]))
        elif sections[-1].name is None:
            sections[-1].lines.append(Line("same", None, row))
        elif row:
            kind = {"+": "added", "-": "removed", " ": "same"}.get(row[0], "hunk")
            sections[-1].lines.append(Line(kind, None, row if kind == "hunk" else row[1:]))
    return sections
