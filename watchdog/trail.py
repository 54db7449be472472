"""A Worker's log as a trail of moves, and what makes two moves the same."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from kernel.models.base import as_object
from store.tasks.entries import Call, Line, Reply, Result

# What differs between two runs of the same thing. Other numbers stay: "3 failed" after "4 failed" is progress.
NOISE = re.compile(
    r"""\d\d[:_]\d\d[:_]\d\d(?:[.,_]\d+)?                         # a time of day
      | \b\d+(?:\.\d+)?\ ?(?:[mnµ]?s|secs?|seconds?|m|min)\b      # a duration
      | \b0x[0-9a-f]+ | (?<![0-9a-z])(?=\d*[a-f])[0-9a-f]{8,}(?:-[0-9a-f]{4,})*\b  # an address or an id
      | \b1\d{9}(?:\.?\d+)?\b                                     # Unix time
      | /tmp/[\w.-]+ | ==\d+==
      | \b(?:attempt|try|retry|pid|seed)[\ :=\#]{0,3}\d+""",
    re.VERBOSE | re.IGNORECASE,
)
WORD = re.compile(r"\w+(?:[./-]\w+)*")  # A path is one word, however deep.
_FLAG_OR_NUMBER = re.compile(r"(?<!\S)--?[\w=:-]+|\d+")
_ENDING = re.compile(r"\[(?:exit code (-?\d+)|(killed after)[^\]\n]*)\]\Z")
_SLEEP = re.compile(r"\bsleep\s")
_WAIT = re.compile(r"\b(?:wait|watch)\b")
_PROBE = re.compile(r"\b(?:test -\w|curl|wget|nc|pg_isready|ping|grep -q|pgrep|status|ls|cat|tail)\b|\[ -\w ")
_UNFINISHED = re.compile(r"\b(?:still running|pending|in.progress|queued|not (?:yet|ready)|waiting)\b", re.IGNORECASE)
_PATIENT_SECONDS = 5


@dataclass(frozen=True)
class Move:
    """One call and its result. `seq` and `at` are the result's."""

    seq: int
    at: datetime
    tool: str
    given: str
    result: str
    refused: bool
    seconds: float
    said: str = ""

    @cached_property
    def output(self) -> str:
        return _ENDING.sub("", self.result).strip()

    @cached_property
    def failed(self) -> bool:
        ending = _ENDING.search(self.result)
        return self.refused or (ending is not None and ending[1] != "0")

    @cached_property
    def error(self) -> str | None:
        """Without the call's own words, so that the same complaint about another name is the same error.

        A failure with no output is an answer, as from grep, rather than an error.
        """
        if not (self.failed and self.output):
            return None
        own = set(WORD.findall(NOISE.sub("#", self.given)))
        return WORD.sub(lambda word: "#" if word[0] in own else word[0], NOISE.sub("#", self.output))

    @cached_property
    def mark(self) -> tuple[str, ...]:
        """Equal for near-identical moves. Only a call that ends in an error may differ in flags and numbers."""
        if self.error is None:
            return self.tool, self.given, NOISE.sub("#", self.result)
        return self.tool, " ".join(_FLAG_OR_NUMBER.sub("", self.given).split()), self.error

    @cached_property
    def waits(self) -> bool:
        """Whether it gives something else time to finish, so that the same answer again is no fault."""
        if self.refused:
            return False
        if self.tool == "wait_command":
            return True
        if self.tool != "shell":
            return False
        patient = self.seconds >= _PATIENT_SECONDS
        if _SLEEP.search(self.given) and (patient or not self.failed or _PROBE.search(self.given)):
            return True
        return (patient and bool(_WAIT.search(self.given))) or ((patient or not self.failed) and self.unfinished)

    @cached_property
    def unfinished(self) -> bool:
        return not self.refused and bool(_UNFINISHED.search(self.result[-300:]))

    @cached_property
    def numbers(self) -> tuple[str, ...]:
        """Those in the call, which may name the item, port or shard that it is about."""
        return tuple(re.findall(r"\d+", NOISE.sub("#", self.given)))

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


@dataclass(frozen=True)
class Trail:
    moves: Sequence[Move] = ()
    open_calls: Sequence[Call] = ()
    opened_at: int = 0  # The entry that made the open calls.
    rebuilt_at: int = 0  # What came before this entry has left the Worker's context, and may hold erased text.

    def after(self, seq: int) -> list[Move]:
        return [move for move in self.moves if move.seq > seq]

    def moved_on_from(self, seq: int) -> bool:
        """Whether it has done or begun anything since that entry that it had not done before."""
        before = [move for move in self.moves if move.seq <= seq]
        marks = {move.mark for move in before}
        begun = {outline(move.tool, move.given) for move in before}
        unseen = self.open_calls if self.opened_at > seq else ()
        return any(move.mark not in marks for move in self.after(seq)) or any(
            outline(call.name, given_to(call)) not in begun for call in unseen
        )


def outline(tool: str, given: str) -> tuple[str, ...]:
    return tool, *_FLAG_OR_NUMBER.sub("", given).split()


def trail_of(lines: Sequence[Line]) -> Trail:
    moves: list[Move] = []
    calls: dict[str, Call] = {}
    said, opened_at, rebuilt_at = "", 0, 0
    for index, line in enumerate(lines):
        entry = line.body
        if isinstance(entry, Reply):
            calls, said, opened_at = {call.id: call for call in entry.calls}, entry.text, line.seq
        elif isinstance(entry, Result) and (call := calls.pop(entry.call_id, None)):
            seconds = (line.at - lines[index - 1].at).total_seconds()
            moves.append(Move(line.seq, line.at, call.name, given_to(call), entry.text, entry.failed, seconds, said))
            said = ""
        elif entry.kind == "compaction" and entry.rebuilt:
            rebuilt_at = line.seq
    return Trail(moves, list(calls.values()), opened_at, rebuilt_at)
