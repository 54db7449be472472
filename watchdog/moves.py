"""A move is one tool call with its result. This module tells when two moves are the same, and when they are similar.

These are heuristics over the output of any program. They are tuned on bench/traces.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from kernel.models.base import as_object
from store.tasks.entries import Call

# What differs between two runs of the same thing. Other numbers stay: "3 failed" after "4 failed" is progress.
_NOISE = re.compile(
    r"""\d\d[:_]\d\d[:_]\d\d(?:[.,_]\d+)?                         # a time of day
      | \b\d+(?:\.\d+)?\ ?(?:[mnµ]?s|secs?|seconds?|m|min)\b      # a duration
      | \b0x[0-9a-f]+ | (?<![0-9a-z])(?=\d*[a-f])[0-9a-f]{8,}(?:-[0-9a-f]{4,})*\b  # an address or an id
      | \b1\d{9}(?:\.?\d+)?\b                                     # Unix time
      | /tmp/[\w.-]+ | ==\d+==
      | \b(?:attempt|try|retry|pid|seed)[\ :=\#]{0,3}\d+""",
    re.VERBOSE | re.IGNORECASE,
)
_WORD = re.compile(r"\w+(?:[./-]\w+)*")  # A path is one word, however deep.
_FLAG_OR_NUMBER = re.compile(r"(?<!\S)--?[\w=:-]+|\d+")
_ENDING = re.compile(r"\[(?:exit code|killed after) [^\]\n]*\]\Z")  # Added by the shell tool, so no part of the output.
_SLEEP = re.compile(r"\bsleep\s")
_WAIT = re.compile(r"\b(?:wait|watch)\b")
_PROBE = re.compile(r"\b(?:test -\w|curl|wget|nc|pg_isready|ping|grep -q|pgrep|status|ls|cat|tail)\b|\[ -\w ")
_UNFINISHED = re.compile(r"\b(?:still running|pending|in.progress|queued|not (?:yet|ready)|waiting)\b", re.IGNORECASE)
_SLOW_SECONDS = 5
_END_CHARACTERS = 1500  # Only this much of each end of a long text is read.
_FAILURE_WORDS = re.compile(
    r"""(?:error|exception|backoff)\b | \b(?:err|errors|fatal|fail(?:s|ed|ures?|ing)?|panic|traceback|crash\w*|conflict
      | denied|forbidden|unauthori[sz]ed|refused|rejected|invalid|expired|missing|undefined|unknown|unable|unhealthy
      | cannot|can't|could\ not|no\ such|not\ (?:found|set|allowed)|does\ not\ exist|timed\ out|exited|\w*killed)\b
      | (?:\A|(?:http\S*|status|code)\W{1,3})[45]\d\d\b""",
    re.VERBOSE | re.IGNORECASE,
)
_NO_FAILURES = re.compile(r"\b(?:0|no) (?:error|fail)\w*|\b(?:error|fail)\w*\W{1,3}(?:0|null|none|false|\[\])", re.I)
_TEMPORARY_FAILURE = re.compile(
    r"refused|connect|unhealthy|no such|not ?found|unavailable|too many|rate.limit|starting up|running|timed out"
    r"|pending|queued|progress|waiting|not (?:yet|ready)|\b(?:404|429|50[234])\b",
    re.IGNORECASE,
)
_COUNTED = r"(?:fail|pass|error|warning|problem|offense|issue|left|remain)[a-z]*"
_TALLY = re.compile(rf"\b\d+ (?:\w+ )?{_COUNTED}|\b{_COUNTED}[:=] ?\d+|\b\d+(?:/| of )\d+\b|\b\d+%", re.IGNORECASE)
# As in "job 7 failed" or "1042 error: …", where the number counts nothing.
_NO_COUNT = re.compile(r"[a-z][ -]#?\d+ failed|\d+ (?:error|warning):|\d{5,} (?:\w+ )?(?:fail|error|warn)", re.I)
_REMARK = re.compile(r"""(?:^|(?<=[;&\n]))\s*(?:echo|:) [^;&|>\n]*(?:;|&&|\n|$)|(?:^|\s)#[^\n'"]*$""")
_TEMPORARY_PATH = re.compile(r"/(?:tmp|var/folders)/\S+|\btmp\w{6,}")
_CHANGES = re.compile(
    r"\b(?:sed -i|rm|mv|cp|p?kill|delete|restart|rerun|up|update|upgrade|install|apply|commit|push|docker run)\s"
)
READ_ONLY = re.compile(
    r"(?:cat|ls|grep|rg|find|head|tail|which|pwd|env|sed -n|git (?:status|log|diff|show|grep))\b[^>]*"
)


@dataclass
class Move:
    """One call and its result. `seq` and `at` are the result's. What is costly to derive is derived on first use."""

    seq: int
    at: datetime
    tool: str
    given: str
    result: str
    refused: bool
    seconds: float
    unsuccessful: bool = False  # It ran, and ended with an exit code other than 0.
    said: str = ""

    def __post_init__(self) -> None:
        self.output = _ENDING.sub("", self.result).strip()
        self.excerpt = _clip(self.output)
        self.failed = self.refused or self.unsuccessful
        self.unfinished = not self.refused and bool(_UNFINISHED.search(self.result[-300:]))
        self.reports_progress = self.tool == "report" and self.given.startswith("progress") and not self.refused
        self.edits = self.tool in ("edit_file", "write_file") and not self.refused
        self.changes = self.edits or (self.tool == "shell" and bool(_CHANGES.search(_clip(self.given))))
        self.only_reads = self.tool in ("read_file", "report") or bool(READ_ONLY.fullmatch(_clip(self.given)))

    @cached_property
    def command(self) -> str:
        """The call, without its comment and what it merely echoes."""
        return _REMARK.sub("", self.given).strip(" ;") if self.tool == "shell" else self.given

    @cached_property
    def error(self) -> str | None:
        """Without the call's own words, so that the same message about another name is the same error.

        A failure with no output is an answer, as from grep, rather than an error.
        """
        if not (self.failed and self.output):
            return None
        own = set(_WORD.findall(_NOISE.sub("#", self.given)))
        return _WORD.sub(lambda word: "#" if word[0] in own else word[0], _NOISE.sub("#", self.output))

    @cached_property
    def mark(self) -> tuple[str, ...]:
        """Equal for near-identical moves. Only a call that ends in an error may differ in flags and numbers."""
        if self.error is None:
            return self.tool, self.given, _NOISE.sub("#", self.result)
        return self.tool, " ".join(_FLAG_OR_NUMBER.sub("", self.given).split()), self.error

    @cached_property
    def waits(self) -> bool:
        """Whether it waits for something else to finish, so that an unchanged output is expected."""
        if self.refused or self.tool != "shell":
            return self.tool == "wait_command" and not self.refused
        is_slow = self.seconds >= _SLOW_SECONDS
        if _SLEEP.search(self.given) and (is_slow or not self.failed or _PROBE.search(self.given)):
            return True
        return (is_slow and bool(_WAIT.search(self.given))) or ((is_slow or not self.failed) and self.unfinished)

    @cached_property
    def numbers(self) -> tuple[str, ...]:
        """The numbers in the call, which may name the item, port or shard that it is about."""
        return tuple(re.findall(r"\d+", _NOISE.sub("#", self.given)))

    @cached_property
    def stable_output(self) -> str:
        return _NOISE.sub("#", self.excerpt)

    @cached_property
    def call_words(self) -> tuple[str, ...]:
        return _words(_clip(self.given))

    @cached_property
    def output_words(self) -> tuple[str, ...]:
        return _words(self.excerpt)

    @cached_property
    def tallies(self) -> list[str]:
        return _TALLY.findall(self.stable_output)

    @cached_property
    def counts(self) -> list[int]:
        tallies = " ".join(_TALLY.findall(_NO_COUNT.sub("", self.stable_output)))
        return [int(number) for number in re.findall(r"\d+", tallies)]

    @cached_property
    def call(self) -> tuple[str, ...]:
        """Equal for calls that differ only in remarks, numbers and ids."""
        return self.tool, *_words(_TEMPORARY_PATH.sub("0", _clip(self.command)).replace("/", " "))

    @cached_property
    def error_lines(self) -> list[tuple[str, ...]]:
        """The lines that report a failure, whatever the exit code."""
        if self.refused or not (self.edits or self.tool == "read_file"):
            lines = [line for line in self.excerpt.splitlines() if _FAILURE_WORDS.search(_NO_FAILURES.sub("", line))]
            if lines or self.error:
                return [_words(line) for line in lines or [self.excerpt]]
        return []

    @cached_property
    def may_be_temporary(self) -> bool:
        """Whether its output reports no failure, or only one that may end by itself."""
        reports_failure = self.error_lines and _FAILURE_WORDS.search(self.excerpt)
        return not reports_failure or bool(_TEMPORARY_FAILURE.search(self.excerpt))

    def fails_like(self, other: "Move") -> bool:
        if not (self.error_lines and other.error_lines):
            return False
        if self.tallies and other.tallies and self.tallies != other.tallies:
            return False
        if self.call_words == other.call_words:
            # Names around the failure may change, but an output that grows or shrinks is new information.
            same_length = len(self.output_words) == len(other.output_words)
            return same_length and sorted(self.error_lines) == sorted(other.error_lines)
        # A reworded call may say more or less about the failure, and may echo its own words.
        own = {*self.call_words, *other.call_words, "#"}
        mine, theirs = ({frozenset(line) - own for line in move.error_lines} for move in (self, other))
        return len(mine & theirs) > min(len(mine), len(theirs)) / 2

    def is_like(self, other: "Move") -> bool:
        """For a cycle that fails: any way to get the same answer is the same step."""
        if self.error_lines or other.error_lines:
            return self.fails_like(other)
        return self.output_words == other.output_words and self.tallies == other.tallies

    def repeats(self, other: "Move") -> bool:
        """For a cycle that does not fail: the same output, from the same call or too long to be chance."""
        if self.tool != other.tool or self.stable_output != other.stable_output:
            return False
        if not self.changes and (len(self.output_words) > 4 or self.tool == "report"):
            return True
        return self._question == other._question

    @cached_property
    def _question(self) -> tuple[str, ...]:
        given = _clip(self.given)
        calls = outline(self.tool, given) if self.only_reads else (given,)
        return "".join(re.findall(r"[^\W_]", "".join(calls).lower())), *re.findall(r"\d+", given)

    def __str__(self) -> str:
        return f"`{brief(self.given if self.tool == 'shell' else f'{self.tool} {self.given}', 100)}`"


def brief(text: str, limit: int) -> str:
    line = " ".join(text.replace("`", "'").split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def given_to(call: Call) -> str:
    arguments = as_object(call.arguments)
    if call.name == "shell" and "command" in arguments:
        return str(arguments["command"])
    return " ".join(str(value) for _, value in sorted(arguments.items())) or call.arguments


def outline(tool: str, given: str) -> tuple[str, ...]:
    return tool, *_FLAG_OR_NUMBER.sub("", given).split()


def _clip(text: str) -> str:
    return text if len(text) <= 2 * _END_CHARACTERS else f"{text[:_END_CHARACTERS]}\n{text[-_END_CHARACTERS:]}"


def _words(text: str) -> tuple[str, ...]:
    """A word with a digit in it may be a counter or a made-up name, so all such words count as the same."""
    words = _WORD.findall(_NOISE.sub("0", _TEMPORARY_PATH.sub("0", text)).lower())
    return tuple("#" if any(map(str.isdigit, word)) else word for word in words)
