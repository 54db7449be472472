"""An HTML mail or page as the text that its reader sees, with `>` before what it quotes. Nothing is fetched."""

import contextlib
import re
from dataclasses import dataclass, replace
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from bs4.element import NavigableString, PageElement, PreformattedString

_UNSEEN = {"style", "script", "title", "template", "xml", "object", "svg"}
_PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "pre"}
_BLOCKS = _PARAGRAPHS | {
    "div", "blockquote", "table", "tr", "ul", "ol", "li", "dl", "dt", "dd", "hr", "section", "article", "header",
    "footer", "center", "address",
}  # fmt: skip
_ZERO = r"(?:0|0?\.0{1,9})[a-z%]*(?:!important)?(?:;|$)"
_HIDDEN = re.compile(
    rf"(?:^|;)(?:display:none|visibility:hidden|mso-hide:all|opacity:{_ZERO})"
    rf"|^(?=.*overflow:hidden)(?:.*;)?(?:max-)?(?:height|width):{_ZERO}"
)
_INVISIBLE = re.compile("[\u200b\u2060\ufeff\u034f\u00ad\U000e0000-\U000e007f]")
# At these the parser raises, or gives up and passes the rest on as text, hidden parts and all.
_NO_CHARACTER = re.compile(r"&#(?!(?:[0-9]{1,99}|[xX][0-9a-fA-F]{1,99})[^0-9a-fA-F])")
_DEEPEST = 8
MOST_TAGS = 20_000
_MOST_LINES = 100_000
_LONGEST_STYLE = 10_000


@dataclass(frozen=True)
class _Context:
    """What an element inherits."""

    depth: int = 0
    preformatted: bool = False
    tiny: bool = False
    clear: bool = False


class _Page:
    def __init__(self, address: str) -> None:
        self.address = address
        self.lines: list[str] = []
        self._pieces: list[str] = []

    def write(self, text: str, context: _Context) -> None:
        if context.tiny or context.clear:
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
    """Relative links are shown only where the page has an `address`."""
    soup = BeautifulSoup(_tamed(html), "html.parser")
    hiding, page = _hiding_selectors(soup), _Page(address)
    # A stack, because unclosed tags nest deeper than Python recurses.
    stack: list[tuple[PageElement, _Context, bool]] = [(soup, _Context(), False)]
    while stack:
        node, context, leaving = stack.pop()
        if isinstance(node, NavigableString) and not isinstance(node, PreformattedString):
            page.write(_INVISIBLE.sub("", node), context)
        elif isinstance(node, Tag) and leaving:
            _leave(node, context, page)
        elif isinstance(node, Tag) and not _is_hidden(node, hiding):
            inner = _enter(node, context, page)
            stack += [(node, inner, True), *((child, inner, False) for child in reversed(node.contents))]
    page.end_line(_Context())
    return re.sub(r"\n{3,}", "\n\n", "\n".join(page.lines)).strip()


def _tamed(html: str) -> str:
    """Less what the parser rejects, such as Word's `<![if]>`, or would spend quadratic time on."""
    for mark, most in (("<", MOST_TAGS), ("\n", _MOST_LINES)):
        *pieces, rest = html.split(mark, most)
        if mark in rest:
            html = mark.join(pieces) + "<p>[The rest is too long to read.]"
    if (unclosed := html.find("<!--", html.rfind("-->") + 1)) >= 0:
        html = html[:unclosed]
    closed, bracket, tail = _NO_CHARACTER.sub("&amp;#", html).rpartition(">")
    return f"<html>{closed.replace('<![', '<!x[')}{bracket}{tail.replace('<', '&lt;')}"


def _style(tag: Tag) -> str:
    return re.sub(r"\s+", "", str(tag.get("style") or "")[:_LONGEST_STYLE]).lower()


def _hiding_selectors(soup: BeautifulSoup) -> set[str]:
    """Those of the style sheets' rules that hide on every screen, which leaves out any inside `@media`."""
    selectors, depth, previous = set(), 0, ""
    sheets = "".join(sheet.get_text() for sheet in soup.find_all("style"))
    for text, brace in re.findall(r"([^{}]*)([{}]|$)", re.sub(r"(?s)/\*.*?(?:\*/|$)|<!--|-->|\s+", "", sheets)):
        if brace == "}" and depth == 1 and _HIDDEN.search(text.lower()):
            selectors.update(previous.split(","))
        depth, previous = depth + (1 if brace == "{" else -1), text
    return selectors


def _is_hidden(tag: Tag, hiding: set[str]) -> bool:
    marks = [f"#{tag.get('id')}", *(f".{name}" for name in tag.get_attribute_list("class"))]
    by_sheet = any(mark in hiding or tag.name + mark in hiding for mark in marks)
    return tag.name in _UNSEEN or tag.has_attr("hidden") or by_sheet or bool(_HIDDEN.search(_style(tag)))


def _enter(tag: Tag, context: _Context, page: _Page) -> _Context:
    style = _style(tag)
    if tag.name in _BLOCKS or tag.name == "br":
        page.end_line(context, even_if_empty=tag.name == "br")
    if mark := {"li": "- ", "hr": "_" * 32}.get(tag.name):
        page.write(mark, context)
    if size := re.search(r"(?:^|;)font-size:([^;]*)", style):
        context = replace(context, tiny=bool(re.match(rf"{_ZERO}|1p[xt]", size[1])))
    if colour := re.search(r"(?:^|;)color:([^;]*)", style):
        context = replace(context, clear=colour[1].startswith("transparent"))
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
