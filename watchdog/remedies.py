"""Applies a verdict. The Worker's session is locked throughout, so two Watchdogs cannot both apply it."""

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
from store.tasks.patrols import Verdict
from watchdog import escalation
from watchdog.history import WorkerStatus, status_of
from watchdog.moves import Move, brief
from work.tasks import lifecycle

log = structlog.get_logger()

_TIMES = {1: "once", 2: "twice"}


def from_code(tx: Tx, worker_id: str, settings: Settings) -> None:
    """Reads the signals again under the lock, so that the remedy rests on the log as it stands."""
    if _lock_if_active(tx, worker_id):
        status = status_of(tx, worker_id, settings)
        if verdict := escalation.by_code(status):
            _apply(tx, worker_id, status, verdict, None)


def from_model(tx: Tx, worker_id: str, settings: Settings, verdict: Verdict) -> None:
    is_active = _lock_if_active(tx, worker_id)
    status = status_of(tx, worker_id, settings)
    void = None
    if verdict.action != "fine":
        void = escalation.why_void(status, verdict) if is_active else "it is no longer at work"
    _apply(tx, worker_id, status, verdict if void else escalation.capped(status, verdict), void)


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
            inbox.post(tx, worker_id, _nudge(verdict), sender=inbox.WATCHDOG)
        case "restart":
            sessions.mark_stale(tx, worker_id)
            note = _hand_over(status, verdict, patrols.messages(tx, worker_id, 8))
            inbox.post(tx, worker_id, note, sender=inbox.WATCHDOG)
            sessions.set_state(tx, worker_id, "ready")
        case "escalate":
            lifecycle.stop(tx, worker_id, tx.redact(_stop_message(status, verdict)))


def _nudge(verdict: Verdict) -> str:
    return (
        f"From the Watchdog: you seem not to be advancing. {quoted(verdict.reason)}\n"
        "If that is what the task needs, go on. Otherwise find the cause and try another way, "
        "or report what blocks you."
    )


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
    return "\n- ".join([heading, *(_line(move, counts[key]) for key, move in latest)]) if latest else ""


def _line(move: Move, count: int) -> str:
    ending = f": failed with `{brief(' '.join(move.result.splitlines()[-2:]), 160)}`" if move.failed else ""
    return f"{move}, {_TIMES.get(count, f'{count} times')}{ending}"
