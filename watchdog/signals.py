"""Signs that a Worker is not advancing, which code finds without a model."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from store.tasks.patrols import Counters
from watchdog.moves import READ_ONLY, Move, brief

_LONGEST_PERIOD = 4
_FAILING_MOVES = 4
_FAILING_SECONDS = 90  # Three rounds are enough where they take this long.
_HARMLESS_MOVES = 6
# Running a passing test a dozen times can be the task itself.
_HARMLESS_CEILING = 20
_WAITING_ROUNDS = 30
_SAME_ERRORS = 8
_STALE_MOVES = 10
_UNCHANGED_STEPS = 40
_ALIKE_WINDOW = 36
_ALIKE_PERIOD = 8
_ALIKE_MOVES = 6
_ALIKE_SECONDS = 55  # Slow rounds count sooner, since one more would delay the nudge by a whole patrol.
_FEWEST_ROUNDS = 3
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
_NUMBER = re.compile(r"\b\d+(?:\.\d+)?\b")
_WRITES = re.compile(r">>?\s*(?!&|/dev/|/tmp/|~/)[^\s>]")
# These act on something new each time, though the call stays the same.
_ADVANCES = re.compile(r"\bgit (?:bisect|rebase|cherry-pick|am|stash|checkout)\b")


@dataclass(frozen=True)
class Signal:
    """A firm signal is proof enough for a restart or a stop. Any other is worth a nudge at most."""

    text: str
    firm: bool = False
    moves: Sequence[Move] = ()


def in_moves(moves: Sequence[Move]) -> Signal | None:
    """The strongest sign that the history ends in a loop."""
    recent = moves[-_ALIKE_WINDOW:]
    found = [*_cycles(moves), *_same_error(moves), *_repetitions(recent), *_nothing_new(moves)]
    return max(found, key=lambda signal: signal.firm, default=None) or next(_similar_cycles(recent), None)


def in_counters(counters: Counters, should_write: bool, spent: float) -> Signal | None:
    """`spent` is the share of the task's budget."""
    steps = counters.unchanged_steps if should_write else 0
    if steps >= _UNCHANGED_STEPS:
        return Signal(f"No file has changed in {steps} steps.")
    if spent >= 0.5 and steps >= _UNCHANGED_STEPS // 2:
        return Signal(f"{spent:.0%} of the budget is spent, and no file has changed in {steps} steps.")
    return None


def _cycles(moves: Sequence[Move]) -> Iterator[Signal]:
    for period in range(1, _LONGEST_PERIOD + 1):
        pairs = zip(reversed(moves), reversed(moves[:-period]), strict=False)
        length = period + sum(1 for _ in takewhile(lambda pair: pair[0].mark == pair[1].mark, pairs))
        cycle, rounds = moves[-period:], length // period
        if rounds < 3:
            continue
        what = ", then ".join(map(str, cycle))
        if any(move.waits for move in cycle):
            if rounds >= _WAITING_ROUNDS:
                yield Signal(f"{what} has been polled {rounds} times with no change.", moves=cycle)
        elif any(move.failed for move in cycle):
            if length >= _FAILING_MOVES or sum(move.seconds for move in moves[-length:]) >= _FAILING_SECONDS:
                # It may be going through numbered items, or polling without a pause.
                excused = any(
                    move.unfinished or move.numbers != earlier.numbers
                    for move, earlier in zip(cycle, moves[-2 * period :], strict=False)
                )
                text = f"{what} ran {rounds} times in a row, and failed the same way each time."
                yield Signal(text, not excused, cycle)
        elif length >= _HARMLESS_MOVES:
            text = f"{what} ran {rounds} times in a row, with the same result each time."
            # Fresh ids or timings may be what the task is about.
            verbatim = len({move.result for move in moves[-length:]}) <= period
            yield Signal(text, verbatim and length >= _HARMLESS_CEILING, cycle)


def _same_error(moves: Sequence[Move]) -> Iterator[Signal]:
    """Different calls may get the same error, as in a survey. Calls that were all refused did nothing."""
    last = moves[-_SAME_ERRORS:]
    if len(last) == _SAME_ERRORS and last[-1].error and all(m.error == last[-1].error and not m.waits for m in last):
        text = f"{_SAME_ERRORS} calls in a row ended in the same error: {brief(last[-1].output, 160)}"
        yield Signal(text, all(move.refused for move in last), last)


def _nothing_new(moves: Sequence[Move]) -> Iterator[Signal]:
    """For a loop with no fixed order, or with a longer period."""
    last, seen = moves[-_STALE_MOVES:], {move.mark for move in moves[:-_STALE_MOVES]}
    if seen and all(move.mark in seen and not move.waits for move in last):
        yield Signal(f"Each of the last {_STALE_MOVES} calls had been made before, with the same result.", moves=last)


def _repetitions(moves: Sequence[Move]) -> Iterator[Signal]:
    """The same few calls to no effect, whatever times, ids or counters vary in them."""
    if run := _futile_run(moves) or _idle_run(moves):
        steps = {move.call: move for move in run}.values()
        failure = next((move for move in reversed(run) if move.error_lines), None)
        outcome = f"failure: {brief(failure.excerpt, 160)}" if failure else "result."
        what = " and ".join(map(str, steps))
        yield Signal(f"The last {len(run)} calls repeated {what}, with the same {outcome}", True, list(steps))


def _similar_cycles(moves: Sequence[Move]) -> Iterator[Signal]:
    """Cycles whose steps are reworded, or have reads of other things between them."""
    actions = [move for move in moves if move.error_lines or not move.only_reads]
    for view in (moves, actions) if actions and actions[-1] in moves[-3:] else (moves,):
        for period in range(1, min(_ALIKE_PERIOD, len(view) // 2) + 1):
            failure = next((move for move in view[-period:] if move.error_lines), None)
            if not failure and view is actions:
                continue
            alike = Move.is_like if failure else Move.repeats
            pairs = zip(reversed(view), reversed(view[:-period]), strict=False)
            rounds = 1 + len([*takewhile(bool, (alike(*pair) for pair in pairs))]) // period
            run = view[-rounds * period :]
            if rounds > 1 and _is_futile([run[step::period] for step in range(period)], failure is not None):
                cycle = run[-period:]
                outcome = f"failure: {brief(failure.excerpt, 160)}" if failure else "result."
                what = ", then ".join(map(str, cycle))
                yield Signal(f"{what}, or the like, ran {rounds} times with the same {outcome}", False, cycle)


def _is_futile(steps: Sequence[Sequence[Move]], failing: bool) -> bool:
    """Each of `steps` is one step of a cycle, as it went in each round."""
    latest, rounds = [step[-1] for step in steps], len(steps[0])
    # A bare sleep takes its meaning from the check that goes with it.
    checks = [move for move in latest if move.excerpt] or latest
    waits = any(move.waits for move in latest) and not any(move.changes and not move.waits for move in latest)
    if (waits and all(move.may_be_temporary for move in checks)) or any(map(_counts_down, steps)):
        return False
    varied = [step[-1] for step in steps if len({move.call_words for move in step}) > 1]
    if any(move.edits for move in varied):
        fewest = 4  # A few fixes that fail are ordinary work.
    elif not failing or varied or waits or (len(steps) > 1 and len({move.call_words for move in latest}) == 1):
        fewest = 3  # The last case is one call whose answers fall into a pattern by chance.
    else:
        fewest = 2
    pace = (steps[-1][-1].at - steps[-1][-2].at).total_seconds()
    many = rounds >= 3 and rounds * len(steps) >= _ALIKE_MOVES
    return rounds >= fewest and (many or (rounds - 1) * pace > _ALIKE_SECONDS)


def _futile_run(moves: Sequence[Move]) -> Sequence[Move]:
    """The latest moves, if each has been made three times or more, one of them fails, and none shows anything new."""
    moves = [move for move in moves if not move.reports_progress]
    for size in _FAILING_WINDOWS:
        run = moves[-size:]
        is_slow = bool(run) and (run[-1].at - run[0].at).total_seconds() >= _SLOW_SECONDS
        if (len(run) >= _FEWEST_QUICK_MOVES or is_slow) and _keeps_failing(run):
            return run
    return ()


def _idle_run(moves: Sequence[Move]) -> Sequence[Move]:
    """The latest moves, if they only read the same things, and nothing differs but times and random values."""
    run = moves[-_IDLE_MOVES:]
    steps = _steps(run) if len(run) == _IDLE_MOVES else []
    return run if steps and all(map(_is_idle, steps)) else ()


def _steps(run: Sequence[Move]) -> list[list[Move]]:
    """The rounds of each call, in whatever order they came. Empty if a call is rare, or waits for something."""
    steps = defaultdict(list)
    for move in run:
        steps[move.call].append(move)
    is_waiting = any(move.unfinished or (move.waits and (move.may_be_temporary or not move.failed)) for move in run)
    return [] if is_waiting or any(len(rounds) < _FEWEST_ROUNDS for rounds in steps.values()) else list(steps.values())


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
    elif _counts_down(rounds):
        return False
    answers = [set(move.output_words) - {"#"} for move in rounds]
    return all(len(answer - set.intersection(*answers)) <= stray_words for answer in answers)


def _counts_down(moves: Sequence[Move]) -> bool:
    """Whether some number in the answers to one step falls every time."""
    columns = zip(*(map(float, _NUMBER.findall(move.stable_output)) for move in moves), strict=False)
    return any(all(a > b for a, b in pairwise(column)) for column in columns)


def _has_a_trend(counts: Sequence[int]) -> bool:
    """A count that keeps turning up and down is noise. One that starts anew for the next stage turns twice."""
    rises = [after > before for before, after in pairwise(counts) if after != before]
    turns = sum(a != b for a, b in pairwise(rises))
    return bool(rises) and (turns < _TURNS_OF_NOISE or turns * 3 < len(rises))


def _is_idle(rounds: Sequence[Move]) -> bool:
    command = rounds[0].command
    parts = [part.strip() for part in re.split(r"[;\n]|&&", command) if part.strip()]
    only_reads = rounds[0].only_reads or all(_FRESH_VALUE.match(part) or READ_ONLY.fullmatch(part) for part in parts)
    if not only_reads or any(move.command != command for move in rounds):
        return False
    answers = [move.excerpt.splitlines() for move in rounds]
    most = len(_FRESH_VALUE.findall(rounds[0].given))
    return all(len(a) == len(b) and sum(map(str.__ne__, a, b)) <= most for a, b in pairwise(answers))
