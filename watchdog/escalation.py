"""Decides which remedy is due: a nudge, then a restart, then escalation to a person. It changes nothing itself."""

from collections.abc import Sequence
from dataclasses import replace

from store.tasks.patrols import Action, RecordedVerdict, Verdict
from watchdog import signals
from watchdog.history import WorkerStatus
from watchdog.moves import Move
from watchdog.signals import Signal

MOST_NUDGES = 3  # From each judge.
MOST_RESTARTS = 2
_MOVES_TO_RECOVER = 6
_SLOW_MOVES_TO_RECOVER = 3
_ONE_PATROL = 1.2  # Intervals. A loop that has outlasted its nudge for longer gets no restart.
_FAILED_RESUMES = 3


def by_code(status: WorkerStatus) -> Verdict | None:
    """A loop that continues after a remedy gets the next stronger one."""
    counters = status.counters
    if counters.crashes >= _FAILED_RESUMES and not status.count("restart"):
        return Verdict(
            "code", "restart", f"Its run died {counters.crashes} times in a row at one step.", counters.log_end
        )
    # The model's nudges are ignored here, or a model that always nudges would protect a loop.
    last = next((r for r in reversed(status.remedies) if r.judge == "code" or r.action == "restart"), None)
    moves = status.history.after(last.landed if last else 0)
    if not moves:
        return None
    signal = _since(status, last, moves) if last else signals.in_moves(moves)
    if not (signal or last):
        signal = signals.in_counters(counters, status.should_write, status.spent)
    if signal and (action := _next_remedy(status, signal, last)):
        return Verdict("code", action, signal.text, moves[-1].seq)
    return None


def _since(status: WorkerStatus, last: RecordedVerdict, moves: Sequence[Move]) -> Signal | None:
    """A loop that began before the remedy need only go on: for six moves, or for three where those fill a patrol."""
    is_slow = len(moves) >= _SLOW_MOVES_TO_RECOVER and _seconds_since(status, last) >= status.interval / 2
    if len(moves) < _MOVES_TO_RECOVER and not is_slow:
        return None
    whole = signals.in_moves(status.history.moves)
    if whole and whole.firm and len(moves) >= min(len(whole.moves) + 1, _MOVES_TO_RECOVER):
        return whole
    return signals.in_moves(moves) if len(moves) >= _MOVES_TO_RECOVER else None


def _seconds_since(status: WorkerStatus, last: RecordedVerdict) -> float:
    """Until the latest move."""
    return (status.history.moves[-1].at - last.at).total_seconds() if last.at else 0


def _next_remedy(status: WorkerStatus, signal: Signal, last: RecordedVerdict | None) -> Action | None:
    if last is None or (not _is_the_same(status, signal, last) and _nudges(status, "code") < MOST_NUDGES):
        return "nudge"
    if not signal.firm:
        return None
    # With half of its steps gone, a fresh start would only end at the limit, with nothing said of the loop.
    is_late = (
        status.counters.steps * 2 > status.step_limit or _seconds_since(status, last) > status.interval * _ONE_PATROL
    )
    return "escalate" if status.count("restart") or is_late else "restart"


def _is_the_same(status: WorkerStatus, signal: Signal, last: RecordedVerdict) -> bool:
    then = [move for move in status.history.moves if move.seq <= last.judged][-8:] or status.history.moves[:8]
    return bool(_traits(then) & _traits(signal.moves))


def _traits(moves: Sequence[Move]) -> set[object]:
    """What a move has in common with its repeats: its error, or its call with how that ended."""
    return {trait for move in moves for trait in (move.error or move.mark, (move.call, move.failed))}


def _nudges(status: WorkerStatus, judge: str) -> int:
    return sum(remedy.action == "nudge" and remedy.judge == judge for remedy in status.remedies)


def is_ready_for_model(status: WorkerStatus) -> bool:
    """Whether the model has something to judge: finished moves, and enough of them to show what its remedy did."""
    last = next((r for r in reversed(status.remedies) if r.judge == "model" or r.action == "restart"), None)
    moves = status.history.after(max(last.landed if last else 0, status.history.rebuilt_at))
    return len(moves) >= (3 if last else 1) and not status.counters.stale


def capped(status: WorkerStatus, verdict: Verdict) -> Verdict:
    if verdict.action == "restart" and status.count("restart") >= MOST_RESTARTS:
        return replace(verdict, action="escalate")
    return verdict


def why_void(status: WorkerStatus, verdict: Verdict) -> str | None:
    """Why the model's remedy no longer applies, now that it has arrived. It still applies if the loop has continued."""
    if status.counters.instructed_after >= verdict.judged:
        return "a person has instructed it since"
    if status.history.moved_on_from(verdict.judged):
        return "it has done something new since"
    if verdict.action == "restart" and any(
        r.action == "restart" and r.landed >= verdict.judged for r in status.remedies
    ):
        return "it has been restarted since"
    if verdict.action == "nudge" and _nudges(status, "model") >= MOST_NUDGES:
        return f"it has had {MOST_NUDGES} nudges"
    return None


def seconds_to_spare(status: WorkerStatus) -> float | None:
    """For a Worker in a loop, how long it takes to use a third of the steps that it has left."""
    moves = status.history.moves[-10:]
    signal = signals.in_moves(status.history.moves)
    if not (signal and signal.firm):
        return None
    pace = (moves[-1].at - moves[0].at).total_seconds() / (len(moves) - 1)
    return pace * max(status.step_limit - status.counters.steps, 1) / 3
