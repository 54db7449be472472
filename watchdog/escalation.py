"""Decides which remedy is due, and applies it: a nudge, then a restart, then escalation to a person.

The Worker's session is locked while a remedy is applied, so two Watchdogs cannot both apply it.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import structlog

from config.settings import Settings
from kernel.spill import clip
from memory.inline import quoted
from store import workspaces
from store.database import Tx
from store.tasks import inbox, patrols, sessions
from store.tasks.patrols import Action, RecordedVerdict, Verdict
from watchdog import signals
from watchdog.history import WorkerStatus, status_of
from watchdog.moves import Move, brief
from watchdog.signals import Signal
from work.tasks import lifecycle

log = structlog.get_logger()

_MOST_NUDGES = 3  # From each judge.
_MOST_RESTARTS = 2
_MOVES_TO_RECOVER = 6
_SLOW_MOVES_TO_RECOVER = 3
_ONE_PATROL = 1.2  # Intervals. A loop that has outlasted its nudge for longer gets no restart.
_FAILED_RESUMES = 3
_TIMES = {1: "once", 2: "twice"}
_NUDGE = (
    "From the Watchdog: you seem not to be advancing. {reason}\n"
    "If that is what the task needs, go on. Otherwise find the cause and try another way, or report what blocks you."
)


def by_code(status: WorkerStatus) -> Verdict | None:
    """A loop that continues after a remedy gets the next stronger one."""
    counters = status.counters
    if counters.crashes >= _FAILED_RESUMES and not status.count("restart"):
        reason = f"Its run died {counters.crashes} times in a row at one step."
        return Verdict("code", "restart", reason, counters.log_end)
    # The model's nudges are ignored here, or a model that always nudges would protect a loop.
    last = _latest_remedy(status, "code")
    moves = status.history.after(last.landed if last else 0)
    if not moves:
        return None
    signal = _loop_since(status, last, moves) if last else signals.in_moves(moves)
    if not (signal or last):
        signal = signals.in_counters(counters, status.should_write, status.spent)
    if signal and (action := _next_remedy(status, signal, last)):
        return Verdict("code", action, signal.text, moves[-1].seq)
    return None


def _loop_since(status: WorkerStatus, last: RecordedVerdict, moves: Sequence[Move]) -> Signal | None:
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
    if last is None or (not _is_the_same(status, signal, last) and status.count("nudge", "code") < _MOST_NUDGES):
        return "nudge"
    if not signal.firm:
        return None
    # With half of its steps gone, a fresh start would only end at the limit, with nothing said of the loop.
    is_half_spent = status.counters.steps * 2 > status.step_limit
    is_late = is_half_spent or _seconds_since(status, last) > status.interval * _ONE_PATROL
    return "escalate" if status.count("restart") or is_late else "restart"


def _is_the_same(status: WorkerStatus, signal: Signal, last: RecordedVerdict) -> bool:
    then = [move for move in status.history.moves if move.seq <= last.judged][-8:] or status.history.moves[:8]
    return bool(_traits(then) & _traits(signal.moves))


def _traits(moves: Sequence[Move]) -> set[object]:
    """What a move has in common with its repeats: its error, or its call with how that ended."""
    return {trait for move in moves for trait in (move.error or move.mark, (move.call, move.failed))}


def _latest_remedy(status: WorkerStatus, judge: str) -> RecordedVerdict | None:
    """A restart counts whichever judge gave it."""
    return next((r for r in reversed(status.remedies) if r.judge == judge or r.action == "restart"), None)


def is_ready_for_model(status: WorkerStatus) -> bool:
    """Whether the model has something to judge: finished moves, and enough of them to show what its remedy did."""
    last = _latest_remedy(status, "model")
    moves = status.history.after(max(last.landed if last else 0, status.history.rebuilt_at))
    return len(moves) >= (3 if last else 1) and not status.counters.stale


def _why_void(status: WorkerStatus, verdict: Verdict) -> str | None:
    """Why the model's remedy no longer applies, now that it has arrived. It still applies if the loop has continued."""
    if status.counters.instructed_after >= verdict.judged:
        return "a person has instructed it since"
    if status.history.moved_on_from(verdict.judged):
        return "it has done something new since"
    restarted = any(remedy.action == "restart" and remedy.landed >= verdict.judged for remedy in status.remedies)
    if verdict.action == "restart" and restarted:
        return "it has been restarted since"
    if verdict.action == "nudge" and status.count("nudge", "model") >= _MOST_NUDGES:
        return f"it has had {_MOST_NUDGES} nudges"
    return None


def seconds_to_spare(status: WorkerStatus) -> float:
    """For a Worker in a loop, how long it takes to use a third of the steps that it has left."""
    moves = status.history.moves[-10:]
    signal = signals.in_moves(status.history.moves)
    if not (signal and signal.firm):
        return math.inf
    pace = (moves[-1].at - moves[0].at).total_seconds() / (len(moves) - 1)
    return pace * max(status.step_limit - status.counters.steps, 1) / 3


def from_code(tx: Tx, worker_id: str, settings: Settings) -> None:
    """Reads the signals again under the lock, so that the remedy rests on the log as it stands."""
    if _lock_if_active(tx, worker_id):
        status = status_of(tx, worker_id, settings)
        if verdict := by_code(status):
            _apply(tx, worker_id, status, verdict, None)


def from_model(tx: Tx, worker_id: str, settings: Settings, verdict: Verdict) -> None:
    is_active, void = _lock_if_active(tx, worker_id), None
    status = status_of(tx, worker_id, settings)
    if verdict.action != "fine":
        void = _why_void(status, verdict) if is_active else "it is no longer at work"
    if not void and verdict.action == "restart" and status.count("restart") >= _MOST_RESTARTS:
        verdict = replace(verdict, action="escalate")
    _apply(tx, worker_id, status, verdict, void)


def _lock_if_active(tx: Tx, worker_id: str) -> bool:
    return sessions.lock(tx, worker_id).state in ("ready", "running") and not workspaces.is_paused(tx)


def _apply(tx: Tx, worker_id: str, status: WorkerStatus, verdict: Verdict, void: str | None) -> None:
    verdict = replace(verdict, reason=tx.redact(verdict.reason))
    if not patrols.record(tx, worker_id, verdict, status.counters.log_end, void) or verdict.action == "fine":
        return
    log.info("a Worker is not advancing", worker=worker_id, judge=verdict.judge, action=verdict.action, void=void)
    if void:
        return
    match verdict.action:
        case "nudge":
            inbox.post(tx, worker_id, _NUDGE.format(reason=quoted(verdict.reason)), sender=inbox.WATCHDOG)
        case "restart":
            sessions.mark_stale(tx, worker_id)
            note = _hand_over(status, verdict, patrols.messages(tx, worker_id, 8))
            inbox.post(tx, worker_id, note, sender=inbox.WATCHDOG)
            sessions.set_state(tx, worker_id, "ready")
        case "escalate":
            lifecycle.stop(tx, worker_id, tx.redact(_stop_message(status, verdict)))


def _hand_over(status: WorkerStatus, verdict: Verdict, messages: Sequence[str]) -> str:
    parts = [
        f"From the Watchdog: this is a hand-over note. An earlier attempt at this task was not advancing, so you start with "
        f"a fresh context. {verdict.reason}",
        "Its files and commits are still in your folder: look at them first. Its background commands have ended. "
        "Take another way, or report what blocks you.",
        _tried(status, "It had tried:", 8),
        "\n- ".join(["It had also been told:", *(clip(text, 600) for text in messages)]) if messages else "",
    ]
    return quoted("\n\n".join(filter(None, parts)))


def _stop_message(status: WorkerStatus, verdict: Verdict) -> str:
    counts = {"nudged": status.count("nudge"), "restarted": status.count("restart")}
    given = " and ".join(f"{verb} it {_TIMES.get(count, f'{count} times')}" for verb, count in counts.items() if count)
    parts = [
        f"The Watchdog found that it was not advancing. {verdict.reason}",
        _tried(status, "What was tried:", 4),
        (f"The Watchdog had {given}. " if given else "") + "The work so far is kept; tell me how to go on.",
    ]
    return "\n\n".join(filter(None, parts))


def _tried(status: WorkerStatus, heading: str, limit: int) -> str:
    moves = [] if status.counters.stale else status.history.after(status.history.rebuilt_at)
    keys = [(move.call, move.output_words, move.failed) for move in moves]
    counts = Counter(keys)
    latest = sorted(dict(zip(keys, moves, strict=True)).items(), key=lambda item: item[1].seq)[-limit:]
    return "\n- ".join([heading, *(_tried_line(move, counts[key]) for key, move in latest)]) if latest else ""


def _tried_line(move: Move, count: int) -> str:
    ending = f": failed with `{brief(' '.join(move.result.splitlines()[-2:]), 160)}`" if move.failed else ""
    return f"{move}, {_TIMES.get(count, f'{count} times')}{ending}"
