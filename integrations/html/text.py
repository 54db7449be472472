"""An HTML mail or page as the text that its reader sees, with `>` before what it quotes. Nothing is fetched."""

import contextlib
import re
from dataclasses import dataclass
from html import escape
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from bs4.element import PageElement, PreformattedString
from markdownify import MarkdownConverter

from integrations.html import css, hidden
from integrations.html.hidden import INVISIBLE, Appearance

MOST_TAGS = 20_000
_MOST_LINES = 100_000
_MOST_STYLE = 1_000_000  # Characters of different `style` attributes.
_MOST_BYTES = 16 * 2**20  # With the sheets inlined.
_DEEPEST = 50  # The converter recurses, so blocks below this depth become line breaks.
_CUT = "[The rest is too long to read.]"
# The element that the converter gets in place of each. Mail uses tables for layout, so a row is only a line.
_PLAIN = {
    **{name: name for name in ("a", "br", "hr", "li", "pre", "blockquote")},
    **dict.fromkeys(("p", "h1", "h2", "h3", "h4", "h5", "h6"), "p"),
    **dict.fromkeys(("ul", "ol"), "ul"),
    **dict.fromkeys(("div", "table", "tr", "dl", "dt", "dd", "section", "article"), "div"),
    **dict.fromkeys(("header", "footer", "center", "address"), "div"),
}


@dataclass(frozen=True)
class Reading:
    text: str
    hidden: list[str]  # The pieces of text that its styles keep from the reader.


class _Converter(MarkdownConverter):
    """Markdown with no marks that the author did not write."""

    def convert_a(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        target = str(el["href"])
        is_worth_showing = re.match(r"(?i)https?://", target) and not text.rstrip("/ ").endswith(target.rstrip("/"))
        return f"{text} ({target})" if is_worth_showing else text

    def convert_div(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """A line, and no paragraph. Outlook fills an empty one with a no-break space."""
        return "\n" + (text.strip("\n") or " ") + "\n" if text or "\xa0" in el.text else ""

    convert_pre = convert_div


def read(html: str, address: str = "") -> Reading:
    """Relative links are shown only where the page has an `address`."""
    markup, is_cut = _bounded(css.inlined(html, _MOST_BYTES))
    # A browser loads the sheets that a page links to, and a mail client does not.
    has_unread_sheets = bool(address and re.search(r"(?i)rel=\W?stylesheet|@import", html))
    appearance = hidden.default_appearance(has_sheets="<style" in html.lower(), has_unread_sheets=has_unread_sheets)
    shown, unseen = _visible(BeautifulSoup(markup, "html.parser"), appearance, address)
    converter = _Converter(bullets="-", escape_asterisks=False, escape_underscores=False, wrap=True, wrap_width=None)
    shown = re.sub(r"(?s)(<pre>.*?</pre>)|(<br>)[ \t\r\n]+", r"\1\2", shown)  # The converter would keep that space.
    text = converter.convert(shown + (f"<p>{_CUT}" if is_cut else ""))
    lines = "\n".join(line.rstrip() for line in text.replace("\xa0", " ").split("\n"))
    return Reading(re.sub(r"\n{3,}", "\n\n", lines).strip(), unseen)


def _bounded(inlined: bytes | None) -> tuple[str, bool]:
    """The markup up to the first limit that it reaches, and whether it reaches one."""
    if inlined is None:
        return "", True
    kept = inlined.rpartition(b"<")[0] if len(inlined) == _MOST_BYTES else inlined
    for mark, most in ((b"<", MOST_TAGS), (b"\n", _MOST_LINES)):
        kept = mark.join(kept.split(mark, most)[:most])
    # Inside an element such as <iframe>, these would make Python's parser raise, or pass the rest on as text.
    return re.sub(r"<!\[|&#", "", kept.decode()), len(kept) < len(inlined)


def _visible(soup: BeautifulSoup, first: Appearance, address: str) -> tuple[str, list[str]]:
    """Plain HTML that holds only what the reader sees, and the pieces of text that were left out."""
    shown: list[str] = []
    unseen: list[str] = []
    styles: dict[str, css.Style] = {}
    room = _MOST_STYLE
    # A stack, because unclosed tags nest deeper than Python recurses. A plain string on it is markup to write.
    stack: list[tuple[PageElement | str, Appearance, int]] = [(soup, first, 0)]
    while stack:
        node, appearance, depth = stack.pop()
        if isinstance(node, Tag):
            if (attribute := str(node.get("style", ""))) not in styles:
                if (room := room - len(attribute)) < 0:
                    return "".join([*shown, f"<p>{_CUT}"]), unseen
                styles[attribute] = css.style_of(attribute)
            if hidden.is_hidden(node, style := styles[attribute]):
                unseen += [] if node.name in ("script", "title") else node.strings
                continue
            start, end = _markup(node, style, address, depth)
            appearance, depth = hidden.appearance_of(node, style, appearance), depth + end.startswith("</")
            shown.append(start)
            stack += [(end, appearance, depth), *((child, appearance, depth) for child in reversed(node.contents))]
        elif not isinstance(node, PageElement):
            shown.append(node)
        elif not isinstance(node, PreformattedString):
            text = INVISIBLE.sub("", str(node))
            if appearance.is_readable:
                shown.append(escape(text))
            else:
                unseen.append(text)
    return "".join(shown), unseen


def _markup(tag: Tag, style: css.Style, address: str, depth: int) -> tuple[str, str]:
    """What stands before and after an element's content in the plain HTML."""
    name = _PLAIN.get(tag.name)
    if name == "a" and depth <= _DEEPEST:
        return f'<a href="{escape(_target(tag, address))}">', "</a>"
    if name in ("br", "hr"):
        return "<br>" if name == "br" else f"<div>{'_' * 32}</div>", ""
    # Outlook makes each line a paragraph with no margin. Webmail's "indent" button makes a blockquote with no border.
    is_line = name == "p" and ("Mso" in str(tag.get("class")) or hidden.pixels(_bottom_margin(style), 1) == 0)
    indents = name == "blockquote" and style.get("border") == "none" and "border-left" not in style
    if is_line or (indents and tag.get("type") != "cite"):
        name = "div"
    if style.get("white-space", "").startswith("pre") and (name in ("div", "p") or (not name and _has_lines(tag))):
        name = "pre"
    if name is None:
        return "", " " if tag.name in ("td", "th") else ""
    return (f"<{name}>", f"</{name}>") if depth < _DEEPEST else ("<br>", "<br>")


def _has_lines(tag: Tag) -> bool:
    return any("\n" in child for child in tag.children if isinstance(child, str))


def _bottom_margin(style: css.Style) -> str | None:
    return style.get("margin-bottom") or style.get("margin")


def _target(link: Tag, address: str) -> str:
    target = str(link.get("href", "")).strip()
    with contextlib.suppress(ValueError):
        return urljoin(address, target) if target and not target.startswith("#") else ""
    return ""
