"""Outside text on a page. It can add no HTML and no image, and a link shows its own address."""

import re
from collections.abc import Callable, Sequence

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
