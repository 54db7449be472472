"""The style that a page's own sheets and attributes give an element. Nothing is fetched."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import tinycss2  # type: ignore[import-untyped]
from bs4 import BeautifulSoup, Tag

Style = dict[str, str]  # Values are in lower case, with no comments and no escapes.

_LONGEST_STYLE = 10_000
_LONGEST_SHEETS = 300_000
MOST_INLINE = 300_000  # Characters of different `style` attributes.
_MOST_STEPS = 500_000  # Of matching selectors. Past them, only the elements' own attributes count.
_ANCESTORS = 40
_NAME = r"[\w-]+"
_ATTRIBUTE = rf"""\[({_NAME})(?:([~*^$]?)=["']?([^\]"' ]*)["']?)?\]"""
_COMPOUND = re.compile(rf"(\*|{_NAME})?((?:[.#]{_NAME}|{_ATTRIBUTE})*)")
_EVERY_SCREEN = re.compile(r"(?:only )?(?:all|screen)?")
_PASSING = re.compile(r":(?:hover|focus|active|selection)")
_LONG_NUMBER = re.compile(r"\d{100,}")  # Python refuses to convert a very long one.
_IMPORTANT = 10**9
_INLINE = 10**6


@dataclass(frozen=True)
class _Compound:
    """A selector with no combinator, such as `p.note`."""

    marks: frozenset[str]  # As `_marks` gives them.
    attributes: tuple[tuple[str, str, str], ...]

    def matches(self, tag: Tag) -> bool:
        return self.marks <= _marks(tag) and all(_has(tag, *attribute) for attribute in self.attributes)


@dataclass(frozen=True)
class _Rule:
    subject: _Compound
    ancestors: tuple[tuple[bool, _Compound], ...]  # The nearest first, each with whether it must be the parent.
    weight: int
    order: int
    declarations: list[tuple[str, str, bool]]


class Sheets:
    """Of the rules, those that hold on every screen, with selectors of names, ids, classes and attributes."""

    def __init__(self, soup: BeautifulSoup, loads_others: bool) -> None:
        """A browser `loads_others`, the sheets that a page links to. A mail client does not."""
        text = "\n".join(sheet.get_text() for sheet in soup.find_all("style") if _on_every_screen(sheet.get("media")))
        self.is_empty = not text.strip()
        links = soup.find("link", rel="stylesheet") or "@import" in text
        # False where a rule that is not read may give any element a background.
        self.is_whole = not (loads_others and (links or len(text) > _LONGEST_SHEETS))
        self._rules: defaultdict[str, list[_Rule]] = defaultdict(list)
        self._inline: dict[str, list[tuple[str, str, bool]]] = {}
        self._steps = self._inline_size = 0
        for order, (selectors, declarations) in enumerate(_rules(_LONG_NUMBER.sub("0", text[:_LONGEST_SHEETS]))):
            for selector in selectors.split(","):
                if rule := _rule(selector, order, declarations):
                    self._rules[min(rule.subject.marks, default="")].append(rule)
                elif loads_others and not _PASSING.search(selector):
                    self.is_whole &= not any(name.startswith("background") for name, _, _ in declarations)

    @property
    def is_spent(self) -> bool:
        """Reading more of the page's styles would take too long."""
        return self._inline_size > MOST_INLINE

    def style_of(self, tag: Tag) -> Style:
        """The strongest declaration comes last, so that a shorthand and its parts can be told apart by order."""
        matched = [(rule.weight, rule.order, rule.declarations) for rule in self._matching(tag)]
        if (inline := str(tag.get("style") or "")[:_LONGEST_STYLE]) not in self._inline:
            self._inline[inline] = _declarations(_LONG_NUMBER.sub("0", inline))
            self._inline_size += len(inline)
        matched.append((_INLINE, 0, self._inline[inline]))
        ranked = [
            ((weight + _IMPORTANT * important, order), name, value)
            for weight, order, declarations in matched
            for name, value, important in declarations
        ]
        style: Style = {}
        for _, name, value in sorted(ranked, key=lambda item: item[0]):
            style.pop(name, None)
            style[name] = value
        return style

    def _matching(self, tag: Tag) -> Iterator[_Rule]:
        for rule in (rule for mark in ("", *_marks(tag)) for rule in self._rules.get(mark, ())):
            self._steps += 1 + len(rule.declarations)
            if self._steps > _MOST_STEPS:
                return
            if rule.subject.matches(tag) and self._has_ancestors(tag, rule):
                yield rule

    def _has_ancestors(self, tag: Tag, rule: _Rule) -> bool:
        parents = islice(tag.parents, _ANCESTORS)
        for is_parent, compound in rule.ancestors:
            self._steps += _ANCESTORS
            if not any(map(compound.matches, islice(parents, 1) if is_parent else parents)):
                return False
        return True


def _on_every_screen(media: object) -> bool:
    return any(_EVERY_SCREEN.fullmatch(query.strip()) for query in str(media or "").lower().split(","))


def _rules(sheet: str) -> Iterator[tuple[str, list[tuple[str, str, bool]]]]:
    for outer in tinycss2.parse_stylesheet(sheet, skip_comments=True, skip_whitespace=True):
        rules = [outer]
        if outer.type == "at-rule" and outer.lower_at_keyword == "media" and _on_every_screen(_text(outer.prelude)):
            rules = tinycss2.parse_rule_list(outer.content or [])
        for rule in rules:
            if rule.type == "qualified-rule":
                yield _text(rule.prelude), _declarations(rule.content)


def _declarations(source: str | list[object]) -> list[tuple[str, str, bool]]:
    found = tinycss2.parse_blocks_contents(source, skip_comments=True) if source else ()
    wanted = (item for item in found if item.type == "declaration" and not item.name.startswith("--"))
    return [(item.lower_name, _text(item.value).lower(), item.important) for item in wanted]


def _text(tokens: Iterable[object]) -> str:
    try:
        return " ".join(tinycss2.serialize(tokens).replace("/**/", " ").split())
    except RecursionError:
        return ""


def _rule(selector: str, order: int, declarations: list[tuple[str, str, bool]]) -> _Rule | None:
    compounds: list[tuple[bool, _Compound]] = []
    is_parent, weight = False, 0
    for word in reversed(selector[:200].replace(":root", "html").replace(">", " > ").split()):
        if word == ">":
            is_parent = True
            continue
        if not (found := _COMPOUND.fullmatch(word)):
            return None
        marks = {*re.findall(rf"[.#]{_NAME}", re.sub(_ATTRIBUTE, "", found[2])), (found[1] or "*").lower()} - {"*"}
        attributes = tuple(re.findall(_ATTRIBUTE, found[2]))
        weight += sum({"#": 10_000, ".": 100}.get(mark[0], 1) for mark in marks) + 100 * len(attributes)
        compounds.append((is_parent, _Compound(frozenset(marks), attributes)))
        is_parent = False
    return _Rule(compounds[0][1], tuple(compounds[1:]), weight, order, declarations) if compounds else None


def _marks(tag: Tag) -> set[str]:
    return {tag.name, f"#{tag.get('id')}", *(f".{name}" for name in tag.get_attribute_list("class")[:50])}


def _has(tag: Tag, name: str, how: str, wanted: str) -> bool:
    if not tag.has_attr(name := name.lower()):
        return False
    value = " ".join(tag.get_attribute_list(name))[:_LONGEST_STYLE]
    tests = {"~": value.split().__contains__, "*": value.__contains__, "^": value.startswith, "$": value.endswith}
    return not wanted or tests.get(how, value.__eq__)(wanted)
