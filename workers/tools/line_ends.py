"""A model neither sees nor types line ends reliably, so new text takes them from the text that it replaces."""

import re
from collections import Counter
from difflib import SequenceMatcher

_END = re.compile(r"(\r\n|\n|\r)")
_ANY_END = r"(?:\r\n|(?<!\r)\n|\r(?!\n))"


def lines_of(text: str) -> list[str]:
    """Without their ends. Unlike `str.splitlines`, it takes no form feed or U+2028 for one."""
    return _END.split(text)[::2]


def usual_end(text: str) -> str | None:
    return next((end for end, _ in Counter(_END.findall(text)).most_common(1)), None)


def pattern_for(text: str) -> re.Pattern[str]:
    """Matches `text`, whichever way its lines end."""
    return re.compile(_ANY_END.join(map(re.escape, re.split(r"\r?\n", text))))


def with_ends_of(old: str, new: str, usual: str | None) -> str:
    """Each line of `new` ends like the line of `old` that it stands for. An added line ends in `usual`."""
    was, parts = _END.split(old), _END.split(new)
    parts[1::2] = [end if end == "\r" else usual or end for end in parts[1::2]]
    if set(was[1::2]) - {usual}:
        for _, start, stop, new_start, new_stop in SequenceMatcher(None, was[::2], parts[::2]).get_opcodes():
            for before, after in zip(range(start, stop), range(new_start, new_stop), strict=False):
                if 2 * before + 1 < len(was) and 2 * after + 1 < len(parts):
                    parts[2 * after + 1] = was[2 * before + 1]
    return "".join(parts)


def rewritten(old: str, new: str) -> str:
    """For a whole file. Unless every line is new, it also ends as it did, with or without a line end."""
    if set(lines_of(old)) & set(lines_of(new)) - {""}:
        if not old.endswith(("\n", "\r")):
            new = new.removesuffix("\n").removesuffix("\r")
        elif not new.endswith(("\n", "\r")):
            new += "\n"
    return with_ends_of(old, new, usual_end(old))
