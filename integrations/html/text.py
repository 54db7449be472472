"""An HTML mail or page as the text that its reader sees, with `>` before what it quotes. Nothing is fetched."""

import contextlib
import re
from dataclasses import dataclass, replace
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from bs4.element import NavigableString, PageElement, PreformattedString

from integrations.html import css
from integrations.html import hidden as hidden_text
from integrations.html.hidden import INVISIBLE, Look

_PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "pre"}
_BLOCKS = _PARAGRAPHS | {
    "div", "blockquote", "table", "tr", "ul", "ol", "li", "dl", "dt", "dd", "hr", "section", "article", "header",
    "footer", "center", "address",
}  # fmt: skip
# At these the parser raises, or gives up and passes the rest on as text, hidden parts and all.
_NO_CHARACTER = re.compile(r"&#(?!(?:[0-9]{1,99}|[xX][0-9a-fA-F]{1,99})[^0-9a-fA-F])")
_CUT = "[The rest is too long to read.]"
_DEEPEST = 8
MOST_TAGS = 20_000
_MOST_LINES = 100_000


@dataclass(frozen=True)
class _Context:
    """What an element inherits."""

    look: Look
    depth: int = 0
    preformatted: bool = False


@dataclass(frozen=True)
class Reading:
    text: str
    hidden: list[str]  # The pieces of text that its styles keep from the reader.


class _Page:
    def __init__(self, address: str) -> None:
        self.address = address
        self.lines: list[str] = []
        self.hidden: list[str] = []
        self._pieces: list[str] = []

    def write(self, text: str, context: _Context) -> None:
        if not context.look.is_readable:
            self.hidden.append(text)
            return
        if context.preformatted:
            *whole, text = text.split("\n")
            for line in whole:
                self._pieces.append(line)
                self.end_line(context, even_if_empty=True)
        else:
            text = re.sub(r"[ \t\r\n]+", " ", text)
            text = text.lstrip(" ") if not self._pieces or self._pieces[-1].endswith(" ") else text
        if text:
            self._pieces.append(text)

    def ends_with(self, link: str) -> bool:
        return bool(self._pieces) and self._pieces[-1].rstrip("/ ").endswith(link.rstrip("/"))

    def end_line(self, context: _Context, even_if_empty: bool = False) -> None:
        if self._pieces or even_if_empty:
            self.lines.append(("> " * context.depth + "".join(self._pieces).replace("\xa0", " ")).rstrip())
        self._pieces = []


def to_text(html: str, address: str = "") -> str:
    return read(html, address).text


def read(html: str, address: str = "") -> Reading:
    """Relative links are shown only where the page has an `address`."""
    soup = BeautifulSoup(_tamed(html), "html.parser")
    sheets, page = css.Sheets(soup, loads_others=bool(address)), _Page(address)
    outermost = _Context(hidden_text.first_look(sheets))
    # A stack, because unclosed tags nest deeper than Python recurses.
    stack: list[tuple[PageElement, _Context, bool]] = [(soup, outermost, False)]
    while stack and not sheets.is_spent:
        node, context, leaving = stack.pop()
        if isinstance(node, NavigableString) and not isinstance(node, PreformattedString):
            page.write(INVISIBLE.sub("", node), context)
        elif isinstance(node, Tag) and leaving:
            _leave(node, context, page)
        elif isinstance(node, Tag):
            if hidden_text.is_gone(node, style := sheets.style_of(node)):
                page.hidden += [] if node.name in ("style", "script", "title") else node.strings
                continue
            inner = _enter(node, replace(context, look=hidden_text.look_inside(node, style, context.look)), page)
            stack += [(node, inner, True), *((child, inner, False) for child in reversed(node.contents))]
    page.end_line(outermost)
    page.lines += ["", _CUT] if sheets.is_spent else []
    return Reading(re.sub(r"\n{3,}", "\n\n", "\n".join(page.lines)).strip(), page.hidden)


def _tamed(html: str) -> str:
    """Less what the parser rejects, such as Word's `<![if]>`, or would spend quadratic time on."""
    for mark, most in (("<", MOST_TAGS), ("\n", _MOST_LINES)):
        *pieces, rest = html.split(mark, most)
        if mark in rest:
            html = f"{mark.join(pieces)}<p>{_CUT}"
    if (unclosed := html.find("<!--", html.rfind("-->") + 1)) >= 0:
        html = html[:unclosed]
    closed, bracket, tail = _NO_CHARACTER.sub("&amp;#", html).rpartition(">")
    return f"<html>{closed.replace('<![', '<!x[')}{bracket}{tail.replace('<', '&lt;')}"


def _style(tag: Tag) -> str:
    return "".join(str(tag.get("style") or "").split()).lower()


def _enter(tag: Tag, context: _Context, page: _Page) -> _Context:
    style = _style(tag)
    if tag.name in _BLOCKS or tag.name == "br":
        page.end_line(context, even_if_empty=tag.name == "br")
    if mark := {"li": "- ", "hr": "_" * 32}.get(tag.name):
        page.write(mark, context)
    # The "indent" button of webmail makes a blockquote with no border.
    indents = "border:none" in style and "border-left" not in style and tag.get("type") != "cite"
    if tag.name == "blockquote" and not indents:
        context = replace(context, depth=min(context.depth + 1, _DEEPEST))
    return replace(context, preformatted=True) if tag.name == "pre" or "white-space:pre" in style else context


def _leave(tag: Tag, context: _Context, page: _Page) -> None:
    if tag.name == "a":
        target = str(tag.get("href") or "").strip()
        if page.address and target and not target.startswith("#"):
            with contextlib.suppress(ValueError):
                target = urljoin(page.address, target)
        if re.match(r"(?i)https?://", target) and not page.ends_with(target):
            page.write(f" ({target})", context)
    elif tag.name in ("td", "th"):
        page.write(" ", context)
    elif tag.name in _BLOCKS:
        page.end_line(context)
        # Outlook makes each line a paragraph with no margin.
        if tag.name in _PARAGRAPHS and not re.search(r"Mso|margin(?:-bottom)?:0", f"{tag.get('class')}{_style(tag)}"):
            page.end_line(context, even_if_empty=True)
