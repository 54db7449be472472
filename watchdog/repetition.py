"""Whether a Worker keeps making the same few calls to no effect, whatever times, ids or counters vary in them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from watchdog.moves import READ_ONLY, Move, counts_down

_ROUNDS = 3
_FAILING_WINDOWS = (4, 6, 9, 12, 18, 24, 36)
_FEWEST_QUICK_MOVES = 6
_SLOW_SECONDS = 60
_FEWEST_NUMBERED_MOVES = 12  # A few items in a row may well fail alike.
_IDLE_MOVES = 20
_TURNS_OF_NOISE = 3
_STRAY_WORDS = 4  # An id may be all letters.
_FRESH_VALUE = re.compile(
    r"\b(?:date|uuidgen|mktemp|openssl rand)\b|\$(?:RANDOM|SECONDS|\$)|/dev/u?random|/random/uuid"
)
_WRITES = re.compile(r">>?\s*(?!&|/dev/|/tmp/|~/)[^\s>]")
# These act on something new each time, though the call stays the same.
_ADVANCES = re.compile(r"\bgit (?:bisect|rebase|cherry-pick|am|stash|checkout)\b")


def futile_run(moves: Sequence[Move]) -> Sequence[Move]:
    """The latest moves, if each has been made three times or more, one of them fails, and none shows anything new."""
    moves = [move for move in moves if not _is_progress_report(move)]
    for size in _FAILING_WINDOWS:
        run = moves[-size:]
        is_slow = bool(run) and (run[-1].at - run[0].at).total_seconds() >= _SLOW_SECONDS
        if (len(run) >= _FEWEST_QUICK_MOVES or is_slow) and _keeps_failing(run):
            return run
    return ()


def idle_run(moves: Sequence[Move]) -> Sequence[Move]:
    """The latest moves, if they only read the same things, and nothing differs but times and random values."""
    run = moves[-_IDLE_MOVES:]
    steps = _steps(run) if len(run) == _IDLE_MOVES else []
    return run if steps and all(map(_idles, steps)) else ()


def _steps(run: Sequence[Move]) -> list[list[Move]]:
    """The rounds of each call, in whatever order they came. Empty if a call is rare, or waits for something."""
    steps = defaultdict(list)
    for move in run:
        steps[move.call].append(move)
    if any(len(rounds) < _ROUNDS for rounds in steps.values()) or any(map(_is_waiting, run)):
        return []
    return list(steps.values())


def _is_progress_report(move: Move) -> bool:
    return move.tool == "report" and move.given.startswith("progress") and not move.refused


def _is_waiting(move: Move) -> bool:
    return move.unfinished or (move.waits and (move.may_be_temporary or not move.failed))


def _keeps_failing(run: Sequence[Move]) -> bool:
    steps = _steps(run)
    if not any(rounds[0].error_lines for rounds in steps):
        return False
    acts = any(rounds[0].changes or _ADVANCES.search(rounds[0].command) for rounds in steps)
    for rounds in steps:
        if not _shows_nothing_new(rounds, 0 if acts else _STRAY_WORDS):
            return False
        # Where a call's numbers change, each round may be a new edit or a new item.
        if len({move.command for move in rounds}) > 1:
            works = rounds[0].changes or _WRITES.search(rounds[0].command) or not rounds[0].error_lines
            if len(run) < _FEWEST_NUMBERED_MOVES or (works and not rounds[0].refused):
                return False
    return True


def _shows_nothing_new(rounds: Sequence[Move], stray_words: int) -> bool:
    if len({(bool(move.error_lines), move.failed, len(move.counts)) for move in rounds}) > 1:
        return False
    if any(map(_has_a_trend, zip(*(move.counts for move in rounds), strict=True))):
        return False
    if _FRESH_VALUE.search(rounds[0].command):
        stray_words = _STRAY_WORDS
    elif counts_down(rounds):
        return False
    answers = [set(move.output_words) - {"#"} for move in rounds]
    return all(len(answer - set.intersection(*answers)) <= stray_words for answer in answers)


def _has_a_trend(counts: Sequence[int]) -> bool:
    """A count that keeps turning up and down is noise. One that starts anew for the next stage turns twice."""
    rises = [after > before for before, after in pairwise(counts) if after != before]
    turns = sum(a != b for a, b in pairwise(rises))
    return bool(rises) and (turns < _TURNS_OF_NOISE or turns * 3 < len(rises))


def _idles(rounds: Sequence[Move]) -> bool:
    command = rounds[0].command
    parts = [part.strip() for part in re.split(r"[;\n]|&&", command) if part.strip()]
    only_reads = rounds[0].only_reads or all(_FRESH_VALUE.match(part) or READ_ONLY.fullmatch(part) for part in parts)
    if not only_reads or any(move.command != command for move in rounds):
        return False
    answers = [move.excerpt.splitlines() for move in rounds]
    most = len(_FRESH_VALUE.findall(rounds[0].given))
    return all(len(a) == len(b) and sum(map(str.__ne__, a, b)) <= most for a, b in pairwise(answers))
