"""Outside text on a page, as Markdown or as a diff. It can add no HTML and no image, and a link shows its own address."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from jinja2 import pass_context
from jinja2.runtime import Context
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from kernel.spill import clip

_PAGES = {"wrk": "workers", "trg": "triggers", "crd": "cards", "sch": "schedules", "fct": "facts", "ini": "initiatives"}
_LINK = re.compile(rf"https?://[^\s<>\"`|]*[^\s<>\"`|.,;:!?)\]'”]|\b({'|'.join(_PAGES)})_[a-z0-9]{{12}}\b")
_LONGEST = 20_000
_LONGEST_DOCUMENT = 200_000
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_HEADERS = ("index ", "--- ", "+++ ", "\\ No newline")
_FILE_NOTES = ("new file", "deleted file", "old mode", "new mode", "Binary files", "rename ", "similarity ")
_MOST_LINES = 6000


def _linked(text: str, home: str) -> Markup:
    parts, end = [], 0
    for found in _LINK.finditer(text):
        link = Markup('<a class="id" href="{}">{}</a>' if found[1] else '<a href="{}" rel="noreferrer nofollow">{}</a>')
        target = f"{home}{_PAGES[found[1]]}/{found[0]}" if found[1] else found[0]
        parts += [text[end : found.start()], link.format(target, found[0])]
        end = found.end()
    return Markup().join([*parts, text[end:]])


def _reader(*without: str, breaks: bool) -> MarkdownIt:
    def text(_renderer: object, tokens: Sequence[Token], index: int, _options: object, env: dict[str, str]) -> str:
        return _linked(tokens[index].content, env["home"])

    def code(_renderer: object, tokens: Sequence[Token], index: int, _options: object, env: dict[str, str]) -> str:
        return f"<code>{_linked(tokens[index].content, env['home'])}</code>"

    def block(_renderer: object, tokens: Sequence[Token], index: int, *_: object) -> str:
        return f"<pre>{escape(tokens[index].content)}</pre>"

    def link(_renderer: object, tokens: Sequence[Token], index: int, _options: object, env: dict[str, str]) -> str:
        if tokens[index].nesting > 0:
            env["target"] = str(tokens[index].attrs["href"])
            return ""
        return f" ({_linked(env['target'], env['home'])})"

    def cell(_renderer: object, tokens: Sequence[Token], index: int, *_: object) -> str:
        return f"<{tokens[index].tag}>"  # Its alignment would be an inline style.

    def heading(_renderer: object, tokens: Sequence[Token], index: int, *_: object) -> str:
        return f"<{'/' * (tokens[index].nesting < 0)}h{min(int(tokens[index].tag[1]) + 1, 6)}>"  # The page has the h1.

    reader = MarkdownIt("js-default", {"html": False, "breaks": breaks, "maxNesting": 20})
    reader.disable(["image", "autolink", "reference", "entity", *without])
    rules: dict[str, Callable[..., str]] = {
        "text": text, "code_inline": code, "fence": block, "code_block": block, "th_open": cell, "td_open": cell,
        "heading_open": heading, "heading_close": heading, "link_open": link, "link_close": link,
    }  # fmt: skip
    for name, rule in rules.items():
        reader.add_render_rule(name, rule)
    return reader


_PROSE, _DOCUMENT = _reader("lheading", "code", breaks=True), _reader(breaks=False)


def _home(context: Context) -> str:
    return str(context["url"]()) if "url" in context else "/"


@pass_context
def plain(context: Context, text: str | None) -> Markup:
    return _linked(clip(text or "", _LONGEST), _home(context))


@pass_context
def prose(context: Context, text: str) -> Markup:
    return Markup(_PROSE.render(clip(text, _LONGEST), {"home": _home(context)}))


def ticked(text: str) -> Markup:
    """For Spola's own one-line messages, which put commands in backticks."""
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in enumerate(text.split("`"))
    )


@pass_context
def document(context: Context, text: str) -> Markup:
    return Markup(_DOCUMENT.render(clip(text, _LONGEST_DOCUMENT), {"home": _home(context)}))


def address(url: str | None) -> str:
    """For an href that a service gave us."""
    return url if url and url.startswith(("https://", "http://")) else "#"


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
