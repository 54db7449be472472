"""Text that is too long for its channel: how it is cut into posts, and where people find the whole."""

import re
from collections.abc import Iterator

FILE_NAME = "answer.md"
_START, _END = 2000, 500
_FENCE = re.compile(r"[ \t]*(`{3,}(?=[^`]*$)|~{3,})(.*)")


def shortened(markdown: str, where: str) -> str:
    """Its start, its last lines, and `where` the whole is. An outcome ends on its link, and on what was not published."""
    start = next(pieces(markdown[: 2 * _START], _START))
    end = markdown[-_END:].partition("\n")[2].lstrip("\n")
    if fence := _open_fence(markdown[: len(markdown) - len(end)]):
        end = f"{fence}\n{end}\n{fence if _open_fence(markdown) else ''}" if end else ""
    excerpt = f"{start}\n\n…\n\n{end}".rstrip()
    return f"{excerpt}\n\nThis is shortened from {len(markdown):,} characters. {where}"


def pieces(markdown: str, limit: int) -> Iterator[str]:
    """Cuts between lines where it can. A code block that is cut is closed, and opened again in the next piece."""
    position, fence = 0, ""
    while position < len(markdown):
        end = position + limit
        if end < len(markdown):
            half = position + limit // 2
            end = markdown.rfind("\n", half, end) + 1 or markdown.rfind(" ", half, end) + 1 or end
        piece = (f"{fence}\n" if fence else "") + markdown[position:end]
        position, fence = end, _open_fence(piece)
        yield f"{piece.rstrip()}\n{fence}" if fence else piece


def _open_fence(markdown: str) -> str:
    """The marks of the code block that the text ends in, if it does."""
    fence = ""
    for line in markdown.split("\n") if "```" in markdown or "~~~" in markdown else ():
        if len(line) <= _END and (found := _FENCE.fullmatch(line)):
            closes = found[1].startswith(fence) and not found[2].strip()
            fence = found[1] if not fence else "" if closes else fence
    return fence
