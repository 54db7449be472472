"""When two moves look alike. This is looser than `Move.mark`, so one pair of them proves nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from watchdog.trail import NOISE, WORD, Move, outline

_ENDS = 1500  # Of a long text, only so much of each end is read.
_TROUBLE = re.compile(
    r"""(?:error|exception|backoff)\b | \b(?:err|errors|fatal|fail(?:s|ed|ures?|ing)?|panic|traceback|crash\w*|conflict
      | denied|forbidden|unauthori[sz]ed|refused|rejected|invalid|expired|missing|undefined|unknown|unable|unhealthy
      | cannot|can't|could\ not|no\ such|not\ (?:found|set|allowed)|does\ not\ exist|timed\ out|exited|\w*killed)\b
      | (?:\A|(?:http\S*|status|code)\W{1,3})[45]\d\d\b""",
    re.VERBOSE | re.IGNORECASE,
)
_ALL_CLEAR = re.compile(r"\b(?:0|no) (?:error|fail)\w*|\b(?:error|fail)\w*\W{1,3}(?:0|null|none|false|\[\])", re.I)
_PASSING = re.compile(
    r"refused|connect|unhealthy|no such|not ?found|unavailable|too many|rate.limit|starting up|running|timed out"
    r"|pending|queued|progress|waiting|not (?:yet|ready)|\b(?:404|429|50[234])\b",
    re.IGNORECASE,
)
_COUNTED = r"(?:fail|pass|error|warning|problem|offense|issue|left|remain)[a-z]*"
_TALLY = re.compile(rf"\b\d+ (?:\w+ )?{_COUNTED}|\b{_COUNTED}[:=] ?\d+|\b\d+(?:/| of )\d+\b|\b\d+%", re.IGNORECASE)
# As in "job 7 failed" or "1042 error: …", where the number counts nothing.
_NO_COUNT = re.compile(r"[a-z][ -]#?\d+ failed|\d+ (?:error|warning):|\d{5,} (?:\w+ )?(?:fail|error|warn)", re.I)
_REMARK = re.compile(r"""(?:^|(?<=[;&\n]))\s*(?:echo|:) [^;&|>\n]*(?:;|&&|\n|$)|(?:^|\s)#[^\n'"]*$""")
_NUMBER = re.compile(r"\b\d+(?:\.\d+)?\b")
_TEMPORARY = re.compile(r"/(?:tmp|var/folders)/\S+|\btmp\w{6,}")
_CHANGES = re.compile(
    r"\b(?:sed -i|rm|mv|cp|p?kill|delete|restart|rerun|up|update|upgrade|install|apply|commit|push|docker run)\s"
)
LOOKS = re.compile(r"(?:cat|ls|grep|rg|find|head|tail|which|pwd|env|sed -n|git (?:status|log|diff|show|grep))\b[^>]*")


def _clip(text: str) -> str:
    return text if len(text) <= 2 * _ENDS else f"{text[:_ENDS]}\n{text[-_ENDS:]}"


def _words(text: str) -> tuple[str, ...]:
    """A word with a digit in it may be a counter or a made-up name, so all such are one."""
    words = WORD.findall(NOISE.sub("0", _TEMPORARY.sub("0", text)).lower())
    return tuple("#" if any(map(str.isdigit, word)) else word for word in words)


@dataclass(frozen=True)
class Gist:
    """What a move comes to, without its wording."""

    move: Move

    @cached_property
    def output(self) -> str:
        return _clip(self.move.output)

    @cached_property
    def steady(self) -> str:
        return NOISE.sub("#", self.output)

    @cached_property
    def asked(self) -> tuple[str, ...]:
        return _words(_clip(self.move.given))

    @cached_property
    def told(self) -> tuple[str, ...]:
        return _words(self.output)

    @cached_property
    def tallies(self) -> list[str]:
        return _TALLY.findall(self.steady)

    @cached_property
    def counts(self) -> list[int]:
        tallies = " ".join(_TALLY.findall(_NO_COUNT.sub("", self.steady)))
        return [int(number) for number in re.findall(r"\d+", tallies)]

    @cached_property
    def command(self) -> str:
        """The call, without its comment and what it merely echoes."""
        return _REMARK.sub("", self.move.given).strip(" ;") if self.move.tool == "shell" else self.move.given

    @cached_property
    def call(self) -> tuple[str, ...]:
        """Equal for calls that differ only in remarks, numbers and ids."""
        return self.move.tool, *_words(_TEMPORARY.sub("0", _clip(self.command)).replace("/", " "))

    @cached_property
    def edits(self) -> bool:
        return self.move.tool in ("edit_file", "write_file") and not self.move.refused

    @cached_property
    def changes(self) -> bool:
        return self.edits or (self.move.tool == "shell" and bool(_CHANGES.search(_clip(self.move.given))))

    @cached_property
    def looks(self) -> bool:
        return self.move.tool in ("read_file", "report") or bool(LOOKS.fullmatch(_clip(self.move.given)))

    @cached_property
    def complaints(self) -> list[tuple[str, ...]]:
        """The lines that tell of a failure, whatever the exit code."""
        if self.move.refused or not (self.edits or self.move.tool == "read_file"):
            lines = [line for line in self.output.splitlines() if _TROUBLE.search(_ALL_CLEAR.sub("", line))]
            if lines or self.move.error:
                return [_words(line) for line in lines or [self.output]]
        return []

    @cached_property
    def may_pass(self) -> bool:
        """Whether it is told nothing that waiting would not mend."""
        return not (self.complaints and _TROUBLE.search(self.output)) or bool(_PASSING.search(self.output))

    def fails_like(self, other: "Gist") -> bool:
        if not (self.complaints and other.complaints):
            return False
        if self.tallies and other.tallies and self.tallies != other.tallies:
            return False
        if self.asked == other.asked:
            # Names around the failure may change, but an answer that grows or shrinks is news.
            return len(self.told) == len(other.told) and sorted(self.complaints) == sorted(other.complaints)
        # A reworded call may say more or less about the failure, and may echo its own words.
        own = {*self.asked, *other.asked, "#"}
        mine, theirs = ({frozenset(line) - own for line in gist.complaints} for gist in (self, other))
        return len(mine & theirs) > min(len(mine), len(theirs)) / 2

    def is_like(self, other: "Gist") -> bool:
        """For a cycle that fails: any way to get the same answer is the same step."""
        if self.complaints or other.complaints:
            return self.fails_like(other)
        return self.told == other.told and self.tallies == other.tallies

    def repeats(self, other: "Gist") -> bool:
        """For a cycle that does not fail: the same answer, to the same question or too full to be chance."""
        a, b = self.move, other.move
        if a.tool != b.tool or self.steady != other.steady:
            return False
        if not self.changes and (len(self.told) > 4 or a.tool == "report"):
            return True
        return self._question == other._question

    @cached_property
    def _question(self) -> tuple[str, ...]:
        given = _clip(self.move.given)
        calls = outline(self.move.tool, given) if self.looks else (given,)
        return "".join(re.findall(r"[^\W_]", "".join(calls).lower())), *re.findall(r"\d+", given)


def counts_down(gists: Sequence[Gist]) -> bool:
    """Whether some number in the answers to one step falls every time."""
    columns = zip(*(map(float, _NUMBER.findall(gist.steady)) for gist in gists), strict=False)
    return any(all(a > b for a, b in pairwise(column)) for column in columns)
