"""What a reader sees of a comment, and which of those words are its author's own."""

import re

_FENCE = r"^ {0,3}(?P<fence>```|~~~).*?(?:^ {0,3}(?P=fence)|\Z)"
_CODE = rf"{_FENCE}|(?P<ticks>`{{1,3}})[^\n]{{1,500}}?(?P=ticks)"
# An HTML comment, a link definition used as a comment, and Unicode's invisible tag letters.
_HIDDEN = r"<!--.*?(?:-->|\Z)|^ {0,3}\[[^\]\n]*\]: *(?:#|<>)(?: [^\n]*)?$"
_INVISIBLE = re.compile("[\U000e0000-\U000e007f]")
_CODE_OR_HIDDEN = re.compile(f"(?P<code>{_CODE})|{_HIDDEN}", re.DOTALL | re.MULTILINE)
_CODE_OR_QUOTE = re.compile(rf"{_CODE}|^ {{0,3}}>[^\n]*", re.DOTALL | re.MULTILINE)
_MENTION = re.compile(r"(?<![\w/@])@([A-Za-z0-9][\w-]*)(?![\w/-])")
_MARKER = re.compile(r"<!-- spola:out_\w+ -->")


def visible(body: str) -> str:
    """What GitHub does not show to people is not shown to a model either."""
    text = _INVISIBLE.sub("", body.replace("\r\n", "\n"))
    return _CODE_OR_HIDDEN.sub(lambda match: match["code"] or "", text).strip()


def own_words(text: str) -> str:
    return _CODE_OR_QUOTE.sub("", text).strip()


def mentions(words: str) -> list[str]:
    return sorted({login.lower() for login in _MENTION.findall(words)})


def is_marked(body: str) -> bool:
    """It ends on the marker that our posts carry, and not in a quote of one."""
    return bool(_MARKER.fullmatch(body.rstrip().rpartition("\n")[2]))
