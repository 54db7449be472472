"""Tells what a mail's author wrote from the history that their client put around it.

Shape decides wherever it can (`>` marks, a dated line before them, a block of headers), so that it holds in
languages that `phrases` does not list. What is not new is kept as quoted; nothing is thrown away.
"""

import re
from dataclasses import dataclass

from integrations.mail.parsing import phrases

FORWARDED = "[Forwarded message: material from someone else, not the sender's own words]"

_LONGEST_LINE = 400  # Of those that a client writes itself.
_MOST_STEPS = 10_000  # Anyone can send a mail of a million lines, and others wait behind it.
_QUOTED = re.compile(r" {0,3}>")
_RULE = re.compile(r"\s*[-_=]{5,}\s*")
_LABEL = re.compile(r"\s*\*?([^\W\d][^:：*<>@\d]{0,24}?)\s*\*?[:：](?!//)\*?\s*(.*)")
_ADDRESS = re.compile(r"[\w.+-]@[\w-]+\.\w")
_BRACKETED_ADDRESS = re.compile(r"[<\[(]\s*[^\s<>@]+@[^\s<>@]+\s*[<>\])]")
_DATE = re.compile(r"(?<!\d)(?:(?:19|20)\d\d|\d\d?([./-])\d\d?\1\d\d)(?!\d)")
_TIME = re.compile(r"\d[:h]\d\d")


@dataclass(frozen=True)
class Split:
    new: str
    quoted: str


def split(text: str, subject: str = "", answers: bool = False) -> Split:
    """`answers` means that the headers name an earlier mail, as those of a forward may too."""
    forwards = bool(phrases.FORWARD_SUBJECT.match(subject))
    replies = not forwards and (answers or bool(phrases.REPLY_SUBJECT.match(subject)))
    lines = [line.rstrip() for line in text.replace("\xa0", " ").split("\n")]
    new: list[str] = []
    quoted: list[str] = []
    index = answered = steps = 0
    while index < len(lines):
        if steps == _MOST_STEPS:
            (quoted if quoted else new).extend(lines[index:])
            break
        steps += 1
        line, end = lines[index], index + 1
        if phrases.FORWARD_MARK.fullmatch(line[:_LONGEST_LINE]):
            return Split(_joined([*new, "", FORWARDED, *lines[end:]]), _joined(quoted))
        start = None
        if _is_quoted(lines, index):
            while end < len(lines) and _QUOTED.match(lines[end]):
                end += 1
            start = _attribution(new, answered)
            if start is None and not forwards and (replies or not _is_pasted(new, line)):
                start = len(new)
        elif phrases.ORIGINAL_MARK.match(line) or _opens_headers(lines, index, subject):
            start, end = len(new), len(lines)
            while start and (not new[start - 1] or _RULE.fullmatch(new[start - 1])):
                start -= 1
            if (above := _attribution(new, answered)) is not None:
                start = min(start, above)
        elif _introduces_unmarked(lines, index):
            new.append(line)
            start, end, index = _attribution(new, answered), len(lines), index + 1
        if start is None and not (forwards and _QUOTED.match(line)):
            new += lines[index:end]
        else:
            start = len(new) if start is None else start
            history = [*new[start:], *lines[index:end]]
            del new[start:]
            bare = not replies and not quoted and not _joined(new) and not _joined(lines[end:])
            if forwards or bare:
                return Split(_joined([*new, "", FORWARDED, *history, *lines[end:]]), _joined(quoted))
            if quoted and (answer := " ".join(" ".join(new[answered:]).split())):
                quoted.append(f"[answered here: {answer[:60]}]")
            quoted += history
            answered = len(new)
        index = end
    return Split(_joined(new), _joined(quoted))


def _joined(lines: list[str]) -> str:
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


def _is_quoted(lines: list[str], index: int) -> bool:
    """A mailbox file puts `>` before any line that starts with "From "."""
    following = lines[index + 1] if index + 1 < len(lines) else ""
    escaped = lines[index].startswith(">From ") and not _QUOTED.match(following)
    return bool(_QUOTED.match(lines[index])) and not escaped


def _last_written(lines: list[str], floor: int = 0) -> int | None:
    return next((index for index in range(len(lines) - 1, floor - 1, -1) if lines[index]), None)


def _is_pasted(above: list[str], line: str) -> bool:
    """In a mail that answers none, `>` after "it prints:" is the author's own material, and so is a prompt."""
    last = _last_written(above)
    return line.lstrip().startswith(">>> ") or (last is not None and above[last].endswith((":", "：", "```")))


def _attribution(lines: list[str], floor: int) -> int | None:
    """Where "On Monday, Ann wrote:" starts, if these lines end with it. It may be wrapped over three."""
    last = _last_written(lines, floor)
    if last is None or len(lines[last]) > _LONGEST_LINE:
        return None
    start = last
    if not _DATE.search(lines[last]):
        for above in range(last - 1, max(last - 3, floor - 1), -1):
            line = lines[above]
            if not line or len(line) > _LONGEST_LINE or line.endswith((".", "!", "?")):
                break
            if _DATE.search(line) and (phrases.OPENS_ATTRIBUTION.match(line) or _TIME.search(line)):
                start = above
                break
    words = " ".join(lines[start : last + 1]).strip(" -")
    dated, timed, named = _DATE.search(words), _TIME.search(words), _BRACKETED_ADDRESS.search(words)
    if not words.endswith((":", "：")):
        return start if dated and named and (words.endswith(">") or phrases.WROTE.search(words)) else None
    short = len(words.split()) <= 5 and not re.search(r"[,.!?] ", words)
    wrote = phrases.WROTE.search(words) and (dated or timed or short)
    return start if named or wrote or (dated and timed and phrases.OPENS_ATTRIBUTION.match(words)) else None


def _introduces_unmarked(lines: list[str], index: int) -> bool:
    """An attribution with no `>` after it. All the rest is then history, so it takes more proof."""
    line = lines[index]
    if not (line.endswith((":", "：", "--")) and len(line) <= _LONGEST_LINE):
        return False
    window = lines[max(index - 2, 0) : index + 1]
    if any(_QUOTED.match(above) for above in window):
        window = [line]
    start = _attribution(window, 0)
    words = "" if start is None else " ".join(window[start:])
    signs = [pattern.search(words) for pattern in (phrases.WROTE, _TIME, _BRACKETED_ADDRESS)]
    following = next((below for below in lines[index + 1 : index + 6] if below), "")
    return bool(_DATE.search(words)) and sum(map(bool, signs)) >= 2 and not _QUOTED.match(following)


def _opens_headers(lines: list[str], index: int, subject: str) -> bool:
    """A block such as From, Sent, To, Subject. In an unknown language, it gives itself away by repeating the subject."""
    if not _LABEL.match(lines[index][:_LONGEST_LINE]):
        return False
    fields, gap = [], 0
    for line in lines[index : index + 14]:
        if found := _LABEL.match(line[:_LONGEST_LINE]):
            fields.append((found[1], found[2].strip()))
        gap = 0 if found else gap + 1
        if gap > 2 or _QUOTED.match(line):
            break
    labels, values = [label for label, _ in fields], " ".join(value for _, value in fields)
    senders = [value for label, value in fields if phrases.FROM_LABEL.fullmatch(label)]
    others = sum(bool(phrases.OTHER_LABEL.fullmatch(label)) for label in labels)
    prefix, _, topic = subject.replace("：", ":").rpartition(":")
    repeats = prefix and topic.strip() and any(value.endswith(topic.strip()) for _, value in fields)
    timed = _TIME.search(values)
    if not (senders and others):
        return bool(_ADDRESS.search(fields[0][1]) and len(fields) >= 3 and timed and repeats)
    known = phrases.FROM_LABEL.fullmatch(labels[0]) or (phrases.OTHER_LABEL.fullmatch(labels[0]) and lines[index + 1])
    named = re.match(r"\W*[^\W\d]{2}", senders[0])  # "From: 1.2", "To: 1.3" is someone's own text.
    return bool(known and (_ADDRESS.search(senders[0]) or (others >= 2 and ((named and timed) or repeats))))
