"""Signs, read with no model, that a Worker is not advancing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from store.patrols import Vitals
from watchdog.trail import Move, brief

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


@dataclass(frozen=True)
class Signal:
    """A firm signal is proof enough for a restart or a stop. Any other is worth a nudge at most."""

    text: str
    firm: bool = False
    moves: Sequence[Move] = ()


def in_moves(moves: Sequence[Move]) -> Signal | None:
    """The strongest sign that the trail ends in a loop."""
    found = [*_cycles(moves), *_same_error(moves), *_nothing_new(moves)]
    return max(found, key=lambda signal: signal.firm, default=None)


def in_vitals(vitals: Vitals, should_write: bool, spent: float) -> Signal | None:
    """`spent` is the share of the task's budget."""
    if should_write and vitals.unchanged_steps >= _UNCHANGED_STEPS:
        return Signal(f"No file has changed in {vitals.unchanged_steps} steps.")
    if should_write and spent >= 0.5 and vitals.unchanged_steps >= _UNCHANGED_STEPS // 2:
        return Signal(f"{spent:.0%} of the budget is spent, and no file has changed in {vitals.unchanged_steps} steps.")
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
                yield Signal(f"{what} ran {rounds} times in a row, and failed the same way each time.", True, cycle)
        elif length >= _HARMLESS_MOVES:
            text = f"{what} ran {rounds} times in a row, with the same result each time."
            yield Signal(text, length >= _HARMLESS_CEILING, cycle)


def _same_error(moves: Sequence[Move]) -> Iterator[Signal]:
    """Different calls may well earn the same error, as in a survey. Calls that were all refused did nothing."""
    last = moves[-_SAME_ERRORS:]
    if len(last) == _SAME_ERRORS and last[-1].error and all(m.error == last[-1].error and not m.waits for m in last):
        text = f"{_SAME_ERRORS} calls in a row ended in the same error: {brief(last[-1].output, 160)}"
        yield Signal(text, all(move.refused for move in last), last)


def _nothing_new(moves: Sequence[Move]) -> Iterator[Signal]:
    """For a loop with no fixed order, or with a longer period."""
    last, seen = moves[-_STALE_MOVES:], {move.mark for move in moves[:-_STALE_MOVES]}
    if seen and all(move.mark in seen and not move.waits for move in last):
        yield Signal(f"Each of the last {_STALE_MOVES} calls had been made before, with the same result.", moves=last)
