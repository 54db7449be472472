"""An HTML mail or page as the text that its reader sees, with `>` before what it quotes. Nothing is fetched."""

import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from html import escape
from urllib.parse import urljoin

import tinycss2  # type: ignore[import-untyped]
from bs4 import BeautifulSoup, Tag
from bs4.element import PageElement, PreformattedString
from markdownify import MarkdownConverter
from tinycss2 import color4

from integrations.charsets import INVISIBLE

Style = dict[str, str]  # Values are in lower case, with no comments and no escapes.
Colour = tuple[float, float, float, float]  # Red, green, blue and opacity, each from 0 to 1.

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

MOST_SECONDS = 5
_MOST_MEMORY = 256 * 2**20
_LONG_NUMBER = re.compile(r"\d{100,}")  # Python refuses to convert a very long one.
# css_inline is native code with no limits of its own, and deep nesting crashes it. So it gets a process.
_INLINE = f"""
import css_inline, resource, sys
for kind, most in ((resource.RLIMIT_CPU, {MOST_SECONDS}), (resource.RLIMIT_DATA, {_MOST_MEMORY}), (resource.RLIMIT_CORE, 0)):
    resource.setrlimit(kind, (most, most))
html = sys.stdin.buffer.read().decode()
html = css_inline.inline(html, load_remote_stylesheets=False, media_type="screen", resolve_css_variables=True)
sys.stdout.buffer.write(html.encode()[: int(sys.argv[1])])
"""

_NOT_DISPLAYED = {
    "style", "script", "title", "template", "xml", "object", "svg", "iframe", "noembed", "noframes", "datalist",
    "video", "audio", "canvas", "rp",
}  # fmt: skip
_WHITE, _BLACK = (1.0, 1.0, 1.0, 1.0), (0.0, 0.0, 0.0, 1.0)
_FAINTEST = 0.1  # An opacity, or a difference in each of red, green and blue, that nobody can read.
_SMALLEST_PIXELS = 3
_OFF_SCREEN_PIXELS = 500
_BARE_HEX = re.compile(r"^([0-9a-f]{6})$")
_LENGTH = re.compile(r"(?<![\w.#-])([+-]?\d{0,9}\.?\d{1,9})([a-z]{0,4}|%)(?![\w.])")
_PIXELS = {"pt": 4 / 3, "em": 16, "rem": 16, "%": 0.16, "in": 96, "cm": 38, "mm": 3.8, "vw": 10, "vh": 10}
_VANISHES = re.compile(
    r"scale[xy]?\(0(?:\.0\d*)?[,)]|inset\((?:50|100)%\)|circle\(0\D*\)|rect\((?:[01](?:px)?[, ]*){4}\)"
)


@dataclass(frozen=True)
class Reading:
    text: str
    hidden: list[str]  # The pieces of text that its styles keep from the reader.


@dataclass(frozen=True)
class Appearance:
    """What an element inherits. A colour is None where it cannot be told."""

    colour: Colour | None
    background: Colour | None
    pixels: float = 16

    @property
    def is_readable(self) -> bool:
        if self.pixels < _SMALLEST_PIXELS:
            return False
        if self.colour is None:
            return True
        ours, behind = self.colour[:3], (self.background or ())[:3]
        difference = max((abs(one - other) for one, other in zip(ours, behind, strict=False)), default=1)
        return difference * self.colour[3] >= _FAINTEST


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
    markup, is_cut = _inlined(html)
    # A browser loads the sheets that a page links to, and a mail client does not.
    has_unread_sheets = bool(address and re.search(r"(?i)rel=\W?stylesheet|@import", html))
    # Black on white. A rule for some screens may change the first, and a sheet that is not read both.
    colour = None if has_unread_sheets or "<style" in html.lower() else _BLACK
    appearance = Appearance(colour, None if has_unread_sheets else _WHITE)
    shown, unseen = _visible(BeautifulSoup(markup, "html.parser"), appearance, address)
    converter = _Converter(bullets="-", escape_asterisks=False, escape_underscores=False, wrap=True, wrap_width=None)
    shown = re.sub(r"(?s)(<pre>.*?</pre>)|(<br>)[ \t\r\n]+", r"\1\2", shown)  # The converter would keep that space.
    text = converter.convert(shown + (f"<p>{_CUT}" if is_cut else ""))
    lines = "\n".join(line.rstrip() for line in text.replace("\xa0", " ").split("\n"))
    return Reading(re.sub(r"\n{3,}", "\n\n", lines).strip(), unseen)


def _visible(soup: BeautifulSoup, first: Appearance, address: str) -> tuple[str, list[str]]:
    """Plain HTML that holds only what the reader sees, and the pieces of text that were left out."""
    shown: list[str] = []
    unseen: list[str] = []
    styles: dict[str, Style] = {}
    room = _MOST_STYLE
    # A stack, because unclosed tags nest deeper than Python recurses. A plain string on it is markup to write.
    stack: list[tuple[PageElement | str, Appearance, int]] = [(soup, first, 0)]
    while stack:
        node, appearance, depth = stack.pop()
        if isinstance(node, Tag):
            if (attribute := str(node.get("style", ""))) not in styles:
                if (room := room - len(attribute)) < 0:
                    return "".join([*shown, f"<p>{_CUT}"]), unseen
                styles[attribute] = _style_of(attribute)
            if _is_hidden(node, style := styles[attribute]):
                unseen += [] if node.name in ("script", "title") else node.strings
                continue
            start, end = _markup(node, style, address, depth)
            appearance, depth = _appearance_of(node, style, appearance), depth + end.startswith("</")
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


def _markup(tag: Tag, style: Style, address: str, depth: int) -> tuple[str, str]:
    """What stands before and after an element's content in the plain HTML."""
    name = _PLAIN.get(tag.name)
    if name == "a" and depth <= _DEEPEST:
        return f'<a href="{escape(_target(tag, address))}">', "</a>"
    if name in ("br", "hr"):
        return "<br>" if name == "br" else f"<div>{'_' * 32}</div>", ""
    # Outlook makes each line a paragraph with no margin. Webmail's "indent" button makes a blockquote with no border.
    margin = _pixels(style.get("margin-bottom") or style.get("margin"), 1)
    is_line = name == "p" and ("Mso" in str(tag.get("class")) or margin == 0)
    indents = name == "blockquote" and style.get("border") == "none" and "border-left" not in style
    if is_line or (indents and tag.get("type") != "cite"):
        name = "div"
    has_lines = not name and any("\n" in child for child in tag.children if isinstance(child, str))
    if style.get("white-space", "").startswith("pre") and (name in ("div", "p") or has_lines):
        name = "pre"
    if name is None:
        return "", " " if tag.name in ("td", "th") else ""
    return (f"<{name}>", f"</{name}>") if depth < _DEEPEST else ("<br>", "<br>")


def _target(link: Tag, address: str) -> str:
    target = str(link.get("href", "")).strip()
    with suppress(ValueError):
        return urljoin(address, target) if target and not target.startswith("#") else ""
    return ""


def _inlined(html: str) -> tuple[str, bool]:
    """The page as a browser parses it, with its sheets' rules in `style` attributes, and whether a limit cut it."""
    # With this attribute, a page could exempt an element from its own rules. In text, the reference reads the same.
    html = re.sub(r"(?i)(data)-(css-inline)", r"\1&#45;\2", html)
    command = [sys.executable, "-Ic", _INLINE, str(_MOST_BYTES)]
    done = subprocess.run(command, input=html.encode(errors="replace"), capture_output=True, check=False)
    if done.returncode:
        return "", True
    kept = done.stdout.rpartition(b"<")[0] if len(done.stdout) == _MOST_BYTES else done.stdout
    for mark, most in ((b"<", MOST_TAGS), (b"\n", _MOST_LINES)):
        kept = mark.join(kept.split(mark, most)[:most])
    # Inside an element such as <iframe>, these would make Python's parser raise, or pass the rest on as text.
    return re.sub(r"<!\[|&#", "", kept.decode()), len(kept) < len(done.stdout)


def _style_of(attribute: str) -> Style:
    """The strongest declaration comes last, so that a shorthand and its parts can be told apart by order."""
    found = tinycss2.parse_blocks_contents(_LONG_NUMBER.sub("0", attribute), skip_comments=True)
    style: Style = {}
    for item in sorted((item for item in found if item.type == "declaration"), key=lambda item: item.important):
        style.pop(item.lower_name, None)
        with suppress(RecursionError):
            style[item.lower_name] = " ".join(tinycss2.serialize(item.value).replace("/**/", " ").lower().split())
    return style


def _is_hidden(tag: Tag, style: Style) -> bool:
    """Whether nothing inside it shows. A page that hides all of itself does so only until its script has run."""
    if tag.name in ("html", "body"):
        return False
    if tag.name in _NOT_DISPLAYED or tag.has_attr("hidden") or (tag.name == "dialog" and not tag.has_attr("open")):
        return True
    opacity = _LENGTH.fullmatch(style.get("opacity", ""))
    clips = any(style.get(name) in ("hidden", "clip") for name in ("overflow", "overflow-x", "overflow-y"))
    shifts = ["text-indent", "margin-left", "margin-top"]
    shifts += ["left", "top", "right", "bottom"] if style.get("position", "static") != "static" else []
    moves = re.findall(r"translate[xy]?\((.*?)\)", style.get("transform", ""))
    return (
        style.get("display") == "none"
        or style.get("visibility") in ("hidden", "collapse")
        or style.get("mso-hide") == "all"
        or bool(opacity and float(opacity[1]) / (100 if opacity[2] == "%" else 1) < _FAINTEST)
        or (clips and any(_pixels(style.get(name), 2) <= 1 for name in ("height", "max-height", "width", "max-width")))
        or any(_pixels(value, 0) <= -_OFF_SCREEN_PIXELS for value in (*map(style.get, shifts), *moves))
        or any(_VANISHES.search(style.get(name, "")) for name in ("transform", "clip", "clip-path"))
    )


def _appearance_of(tag: Tag, style: Style, appearance: Appearance) -> Appearance:
    """Old attributes count first, and then the style's declarations in their order."""
    old = {"color": tag.get("text" if tag.name == "body" else "color"), "background": tag.get("bgcolor")}
    declared = [(name, _BARE_HEX.sub(r"#\1", str(value).strip().lower())) for name, value in old.items() if value]
    declared += [("background-image", "url()")] if tag.get("background") else []
    outer, fill, has_image = appearance, "", False
    appearance = replace(appearance, colour=None) if tag.name == "a" and tag.has_attr("href") else appearance
    for name, value in (*declared, *style.items()):
        if name in ("color", "-webkit-text-fill-color"):
            inherits = value in ("inherit", "unset", "currentcolor")
            appearance = replace(appearance, colour=outer.colour if inherits else _colour(value))
        elif name in ("background", "background-color", "background-image"):
            has_image = has_image if name == "background-color" else bool(re.search(r"(?:url|gradient)\(", value))
            fill = fill if name == "background-image" else value
        elif name in ("font-size", "font"):
            appearance = replace(appearance, pixels=_font_pixels(value, outer.pixels))
    if "text" in (style.get("background-clip"), style.get("-webkit-background-clip")):  # It is drawn in its background.
        return replace(appearance, colour=None)
    if has_image or "dark" in style.get("color-scheme", "") or style.get("position") in ("absolute", "fixed"):
        appearance = replace(appearance, background=None)
    return appearance if has_image else replace(appearance, background=_background_colour(fill, appearance))


def _background_colour(fill: str, appearance: Appearance) -> Colour | None:
    colour = appearance.colour if fill == "currentcolor" else _colour(fill)
    if fill in ("", "none", "inherit", "initial", "unset") or (colour and colour[3] == 0):
        return appearance.background
    return colour if colour and colour[3] == 1 else None


def _colour(value: str) -> Colour | None:
    for token in tinycss2.parse_component_value_list(value[:200]):
        colour = color4.parse_color(token)
        if isinstance(colour, color4.Color) and colour.space in ("srgb", "hsl", "hwb"):
            red, green, blue = (min(max(part or 0, 0), 1) for part in colour.to("srgb").coordinates)
            return red, green, blue, colour.alpha
    return None


def _pixels(value: str | None, otherwise: float) -> float:
    found = _LENGTH.match(value or "")
    return float(found[1]) * _PIXELS.get(found[2], 1) if found else otherwise


def _font_pixels(value: str, inherited: float) -> float:
    """In the shorthand, a number with no unit is the weight, unless it is 0."""
    for number, unit in _LENGTH.findall(value) if "(" not in value else ():
        if unit or not float(number):
            return float(number) * {"em": inherited, "%": inherited / 100}.get(unit, _PIXELS.get(unit, 1))
    return inherited if value in ("inherit", "smaller", "larger") else 16
