"""An experience's colours and type, and the stylesheet made of them. Only checked colours and fixed words reach it."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from config.tables.values import Folded, Section

_FONTS = {
    "sans": 'Inter, system-ui, -apple-system, "Segoe UI", Roboto, sans-serif',
    "serif": 'Charter, "Iowan Old Style", "Palatino Linotype", Georgia, serif',
    "mono": 'ui-monospace, "SF Mono", "Cascadia Mono", Menlo, Consolas, monospace',
}
_LIGHT = {
    "background": "#f6f7f9", "surface": "#ffffff", "line": "#dfe2e8", "text": "#1a1d24", "muted": "#5a6272",
    "accent": "#3a4fd0", "good": "#116b37", "warning": "#855000", "bad": "#b3232b",
}  # fmt: skip
_DARK = {
    "background": "#0f1115", "surface": "#171a21", "line": "#2a2f3a", "text": "#e7e9ee", "muted": "#9ba3b4",
    "accent": "#97a6ff", "good": "#5fd38d", "warning": "#eab559", "bad": "#ff8d8d",
}  # fmt: skip
_LEGIBLE = 4.5  # WCAG's least contrast for text.


def _colour(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"#([0-9a-fA-F]{3}){1,2}", value.strip()):
        raise ValueError('must be a colour in quotes, like "#3a4fd0"')
    digits = value.strip().lower()[1:]
    return "#" + (digits if len(digits) == 6 else "".join(digit * 2 for digit in digits))


def _number(value: object) -> object:
    return int(value) if isinstance(value, str) and re.fullmatch(r"\s*[0-9]{1,12}\s*", value) else value


Whole = Annotated[int, Field(ge=0, strict=True), BeforeValidator(_number)]
Colour = Annotated[str | None, BeforeValidator(_colour)]
Font = Annotated[Literal["sans", "serif", "mono"], Folded]


def _luminance(colour: str) -> float:
    channels = (int(colour[start : start + 2], 16) / 255 for start in (1, 3, 5))
    red, green, blue = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def contrast(one: str, other: str) -> float:
    darker, lighter = sorted((_luminance(one), _luminance(other)))
    return (lighter + 0.05) / (darker + 0.05)


class Palette(Section):
    background: Colour = None
    surface: Colour = None
    line: Colour = None
    text: Colour = None
    muted: Colour = None
    accent: Colour = None
    good: Colour = None
    warning: Colour = None
    bad: Colour = None

    def is_dark(self, by_default: bool) -> bool:
        return _luminance(self.background) < 0.18 if self.background else by_default

    def colours(self, dark: bool) -> dict[str, str]:
        """Missing colours come from the default light or dark palette, whichever suits the background."""
        return (_DARK if self.is_dark(dark) else _LIGHT) | self.model_dump(exclude_none=True)


class Illegible(ValueError):
    def __init__(self, mode: str, foreground: str, background: str, ratio: float) -> None:
        super().__init__(f"{foreground} on {background} has a contrast of {ratio:.2f}, and text needs {_LEGIBLE}")
        self.keys = (mode, foreground)


class Theme(Section):
    font: Font = "sans"
    headings: Font | None = None
    corners: Annotated[Whole, Field(le=20)] = 8
    light: Palette = Palette()
    dark: Palette = Palette()

    @model_validator(mode="after")
    def _is_legible(self) -> Self:
        for mode, colours in (("light", self.light.colours(False)), ("dark", self.dark.colours(True))):
            for foreground in ("text", "muted", "accent", "good", "warning", "bad"):
                for background in ("background", "surface"):
                    if (ratio := contrast(colours[foreground], colours[background])) < _LEGIBLE:
                        raise Illegible(mode, foreground, background, ratio)
        return self

    def stylesheet(self) -> str:
        def rule(palette: Palette, dark: bool) -> str:
            colours = "".join(f"--{name}:{colour};" for name, colour in palette.colours(dark).items())
            return f":root{{color-scheme:{'dark' if palette.is_dark(dark) else 'light'};{colours}}}"

        return (
            f":root{{--font:{_FONTS[self.font]};--headings:{_FONTS[self.headings or self.font]};--corner:{self.corners}px}}\n"
            f"{rule(self.light, False)}\n@media (prefers-color-scheme:dark){{{rule(self.dark, True)}}}\n"
        )
