"""Which remedy is due: nudge, restart, escalate. It reads a chart, and touches nothing."""

from collections.abc import Sequence
from dataclasses import replace

from store.tasks.patrols import Action, Ruling, Verdict
from watchdog import signals
from watchdog.chart import Chart
from watchdog.likeness import Gist
from watchdog.signals import Signal
from watchdog.trail import Move

MOST_NUDGES = 3  # From each judge.
MOST_RESTARTS = 2
_MOVES_TO_MEND = 6
_SLOW_MOVES_TO_MEND = 3
_ONE_PATROL = 1.2  # Intervals. A loop that has outlasted its nudge for longer gets no restart.
_FAILED_RESUMES = 3


def by_code(chart: Chart) -> Verdict | None:
    """A loop climbs one rung each time that it outlasts a remedy."""
    vitals = chart.vitals
    if vitals.crashes >= _FAILED_RESUMES and not chart.count("restart"):
        return Verdict("code", "restart", f"Its run died {vitals.crashes} times in a row at one step.", vitals.log_end)
    # The model's nudges buy no time, or a model that always nudges would shield a loop.
    last = next((r for r in reversed(chart.remedies) if r.judge == "code" or r.action == "restart"), None)
    moves = chart.trail.after(last.landed if last else 0)
    if not moves:
        return None
    signal = _since(chart, last, moves) if last else signals.in_moves(moves)
    if not (signal or last):
        signal = signals.in_vitals(vitals, chart.should_write, chart.spent)
    if signal and (action := _rung(chart, signal, last)):
        return Verdict("code", action, signal.text, moves[-1].seq)
    return None


def _since(chart: Chart, last: Ruling, moves: Sequence[Move]) -> Signal | None:
    """A loop that began before the remedy need only go on: for six moves, or for three where those fill a patrol."""
    is_slow = len(moves) >= _SLOW_MOVES_TO_MEND and _seconds_since(chart, last) >= chart.interval / 2
    if len(moves) < _MOVES_TO_MEND and not is_slow:
        return None
    whole = signals.in_moves(chart.trail.moves)
    if whole and whole.firm and len(moves) >= min(len(whole.moves) + 1, _MOVES_TO_MEND):
        return whole
    return signals.in_moves(moves) if len(moves) >= _MOVES_TO_MEND else None


def _seconds_since(chart: Chart, last: Ruling) -> float:
    """Until the latest move."""
    return (chart.trail.moves[-1].at - last.at).total_seconds() if last.at else 0


def _rung(chart: Chart, signal: Signal, last: Ruling | None) -> Action | None:
    if last is None or (not _is_the_same(chart, signal, last) and _nudges(chart, "code") < MOST_NUDGES):
        return "nudge"
    if not signal.firm:
        return None
    # With half of its steps gone, a fresh start would only end at the limit, with nothing said of the loop.
    is_late = chart.vitals.steps * 2 > chart.allowance or _seconds_since(chart, last) > chart.interval * _ONE_PATROL
    return "escalate" if chart.count("restart") or is_late else "restart"


def _is_the_same(chart: Chart, signal: Signal, last: Ruling) -> bool:
    then = [move for move in chart.trail.moves if move.seq <= last.judged][-8:] or chart.trail.moves[:8]
    return bool(_traits(then) & _traits(signal.moves))


def _traits(moves: Sequence[Move]) -> set[object]:
    """What a move has in common with its repeats: its error, or its call with how that ended."""
    return {trait for move in moves for trait in (move.error or move.mark, (Gist(move).call, move.failed))}


def _nudges(chart: Chart, judge: str) -> int:
    return sum(remedy.action == "nudge" and remedy.judge == judge for remedy in chart.remedies)


def is_ripe(chart: Chart) -> bool:
    """Whether the model has something to judge: finished moves, and enough of them to show what its remedy did."""
    last = next((r for r in reversed(chart.remedies) if r.judge == "model" or r.action == "restart"), None)
    moves = chart.trail.after(max(last.landed if last else 0, chart.trail.rebuilt_at))
    return len(moves) >= (3 if last else 1) and not chart.vitals.stale


def capped(chart: Chart, verdict: Verdict) -> Verdict:
    if verdict.action == "restart" and chart.count("restart") >= MOST_RESTARTS:
        return replace(verdict, action="escalate")
    return verdict


def objection(chart: Chart, verdict: Verdict) -> str | None:
    """Why the model's remedy, which took time to come, is void. More of the same does not void it."""
    if chart.vitals.instructed_after >= verdict.judged:
        return "a person has instructed it since"
    if chart.trail.moved_on_from(verdict.judged):
        return "it has done something new since"
    if verdict.action == "restart" and any(
        r.action == "restart" and r.landed >= verdict.judged for r in chart.remedies
    ):
        return "it has been restarted since"
    if verdict.action == "nudge" and _nudges(chart, "model") >= MOST_NUDGES:
        return f"it has had {MOST_NUDGES} nudges"
    return None


def seconds_to_spare(chart: Chart) -> float | None:
    """For a Worker in a loop, how long it takes to use a third of the steps that it has left."""
    moves = chart.trail.moves[-10:]
    signal = signals.in_moves(chart.trail.moves)
    if not (signal and signal.firm):
        return None
    pace = (moves[-1].at - moves[0].at).total_seconds() / (len(moves) - 1)
    return pace * max(chart.allowance - chart.vitals.steps, 1) / 3
