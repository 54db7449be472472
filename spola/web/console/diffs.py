"""A unified diff as files and numbered lines, with whatever words stand around it."""

import re
from dataclasses import dataclass, field

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_HEADS = ("index ", "--- ", "+++ ", "\\ No newline")
_FACTS = ("new file", "deleted file", "old mode", "new mode", "Binary files", "rename ", "similarity ")
_MOST_LINES = 6000


@dataclass(frozen=True)
class Line:
    kind: str  # added, removed, same or hunk.
    number: int | None
    text: str


@dataclass
class Part:
    """A file; with no name, words that belong to none."""

    name: str | None
    lines: list[Line] = field(default_factory=list)

    def count(self, kind: str) -> int:
        return sum(line.kind == kind for line in self.lines)

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines).strip()


def files(text: str) -> list[Part]:
    """A hunk is read by its counts, so no line of a file can pass for a header and vanish from the page."""
    parts: list[Part] = []
    rows = text.split("\n")
    old = new = old_left = new_left = 0
    for index, row in enumerate(rows[:_MOST_LINES]):
        in_file = bool(parts and parts[-1].name)
        heading = in_file and all(line.kind == "hunk" and not _HUNK.match(line.text) for line in parts[-1].lines[:9])
        if (old_left > 0 or new_left > 0) and row[:1] in ("+", "-", " ", ""):
            kind = {"+": "added", "-": "removed"}.get(row[:1], "same")
            parts[-1].lines.append(Line(kind, old if kind == "removed" else new, row[1:]))
            old, old_left = (old, old_left) if kind == "added" else (old + 1, old_left - 1)
            new, new_left = (new, new_left) if kind == "removed" else (new + 1, new_left - 1)
        elif in_file and (hunk := _HUNK.match(row)):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            parts[-1].lines.append(Line("hunk", None, row))
        elif row.startswith("diff --git "):
            parts.append(Part(_named(row.removeprefix("diff --git "))))
            old_left = new_left = 0
        elif heading and row.startswith(_HEADS[:3]):
            continue
        elif in_file and (row.startswith(_HEADS[3]) or (heading and row.startswith(_FACTS))):
            parts[-1].lines.append(Line("hunk", None, row))
        elif row.startswith("--- ") and "".join(rows[index + 1 : index + 2]).startswith("+++ "):
            name = rows[index + 1][4:].removeprefix("b/") if row[4:] == "/dev/null" else row[4:].removeprefix("a/")
            parts.append(Part(name))
        else:
            if in_file or not parts:
                parts.append(Part(None))
            parts[-1].lines.append(Line("same", None, row))
            old_left = new_left = 0
    if rest := rows[_MOST_LINES:]:
        parts.append(Part(None, [Line("same", None, "\n".join(rest))]))
    return [part for part in parts if part.name or part.text]


def _named(pair: str) -> str:
    half = len(pair) // 2
    return pair[2:half] if pair[2:half] == pair[half + 3 :] else pair


def marked(text: str) -> list[Part]:
    """For an agent's card, where `@@ ` and some words begin each file, and each of its lines carries a mark."""
    parts = [Part(None)]
    for row in text.split("\n"):
        if row.startswith("@@ ") and not _HUNK.match(row):
            parts.append(Part(row[3:]))
        elif parts[-1].name is None:
            parts[-1].lines.append(Line("same", None, row))
        elif row:
            kind = {"+": "added", "-": "removed", " ": "same"}.get(row[0], "hunk")
            parts[-1].lines.append(Line(kind, None, row if kind == "hunk" else row[1:]))
    return parts
