"""The common ways in which HTML hides text from its reader."""

import re
from dataclasses import dataclass, replace

from bs4 import Tag
from tinycss2 import color4, parse_component_value_list  # type: ignore[import-untyped]

from integrations.html.css import Style

Colour = tuple[float, float, float, float]  # Red, green, blue and opacity, each from 0 to 1.

# Zero-width and direction marks, tag letters, and the variation selectors that no emoji needs.
INVISIBLE = re.compile("[\u200b\u2060-\u2064\ufeff\u034f\u00ad\u202a-\u202e\u2066-\u2069\U000e0000-\U000e01ef]")
_NOT_DISPLAYED = {
    "style", "script", "title", "template", "xml", "object", "svg", "iframe", "noembed", "noframes", "datalist",
    "video", "audio", "canvas", "rp",
}  # fmt: skip
_WHITE, _BLACK = (1.0, 1.0, 1.0, 1.0), (0.0, 0.0, 0.0, 1.0)
_FAINTEST = 0.1  # An opacity, or a difference in each of red, green and blue, that nobody can read.
_SMALLEST_PIXELS = 3
_OFF_SCREEN_PIXELS = 500
_LENGTH = re.compile(r"(?<![\w.#-])([+-]?\d{0,9}\.?\d{1,9})([a-z]{0,4}|%)(?![\w.])")
_PIXELS = {"pt": 4 / 3, "em": 16, "rem": 16, "%": 0.16, "in": 96, "cm": 38, "mm": 3.8, "vw": 10, "vh": 10}
_VANISHES = re.compile(
    r"scale[xy]?\(0(?:\.0\d*)?[,)]|inset\((?:50|100)%\)|circle\(0\D*\)|rect\((?:[01](?:px)?[, ]*){4}\)"
)


@dataclass(frozen=True)
class Appearance:
    """What an element inherits. A colour is None where it cannot be told."""

    colour: Colour | None
    background: Colour | None
    pixels: float = 16

    @property
    def is_readable(self) -> bool:
        if self.pixels < _SMALLEST_PIXELS or self.colour is None:
            return self.pixels >= _SMALLEST_PIXELS
        ours, behind = self.colour[:3], (self.background or ())[:3]
        difference = max((abs(one - other) for one, other in zip(ours, behind, strict=False)), default=1)
        return difference * self.colour[3] >= _FAINTEST


def default_appearance(has_sheets: bool, has_unread_sheets: bool) -> Appearance:
    """Black on white. A rule for some screens may change the first, and a sheet that is not read both."""
    return Appearance(None if has_sheets or has_unread_sheets else _BLACK, None if has_unread_sheets else _WHITE)


def is_hidden(tag: Tag, style: Style) -> bool:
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
        or (clips and any(pixels(style.get(name), 2) <= 1 for name in ("height", "max-height", "width", "max-width")))
        or any(pixels(value, 0) <= -_OFF_SCREEN_PIXELS for value in (*map(style.get, shifts), *moves))
        or any(_VANISHES.search(style.get(name, "")) for name in ("transform", "clip", "clip-path"))
    )


def appearance_of(tag: Tag, style: Style, appearance: Appearance) -> Appearance:
    """Old attributes count first, and then the style's declarations in their order."""
    old = {"color": tag.get("text" if tag.name == "body" else "color"), "background": tag.get("bgcolor")}
    declared = [(name, _with_hash(str(value).strip().lower())) for name, value in old.items() if value]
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


def _with_hash(colour: str) -> str:
    return f"#{colour}" if re.fullmatch(r"[0-9a-f]{6}", colour) else colour


def _colour(value: str) -> Colour | None:
    for token in parse_component_value_list(value[:200]):
        colour = color4.parse_color(token)
        if isinstance(colour, color4.Color) and colour.space in ("srgb", "hsl", "hwb"):
            red, green, blue = (min(max(part or 0, 0), 1) for part in colour.to("srgb").coordinates)
            return red, green, blue, colour.alpha
    return None


def pixels(value: str | None, otherwise: float) -> float:
    found = _LENGTH.match(value or "")
    return float(found[1]) * _PIXELS.get(found[2], 1) if found else otherwise


def _font_pixels(value: str, inherited: float) -> float:
    """In the shorthand, a number with no unit is the weight, unless it is 0."""
    for number, unit in _LENGTH.findall(value) if "(" not in value else ():
        if unit or not float(number):
            return float(number) * {"em": inherited, "%": inherited / 100}.get(unit, _PIXELS.get(unit, 1))
    return inherited if value in ("inherit", "smaller", "larger") else 16
